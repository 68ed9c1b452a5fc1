"""Like GPUs must round alike. This catches an error too small and too even for the CPU to see."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ..record import Ballot, GpuRecord, Record, StageResult
from .by_stage import StageFinding, one_for_each_gpu
from .finding import RESET_AND_RETEST, Finding, HostFinding
from .limits import Limits

_BREAK_THE_TIE = "Burn them again in one run with another GPU of this model, to see which is wrong."


def outvoted(records: Sequence[Record], _: Limits) -> Iterator[HostFinding]:
    votes: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for record in records:
        for *_rest, ballot, election in _ballots(record):
            votes[election][ballot.digest] += 1
    leaders = {election: counts.most_common(1)[0][1] for election, counts in votes.items()}
    totals = {election: counts.total() for election, counts in votes.items()}
    for record in records:
        found = []
        for gpu, stage, ballot, election in _ballots(record):
            own, total = votes[election][ballot.digest], totals[election]
            if 2 * own <= total:
                finding = _lost(gpu, stage, ballot, own, leaders[election], total)
                found.append(StageFinding(stage.workload, finding))
        yield from ((record.host, finding) for finding in one_for_each_gpu(found))


def _ballots(record: Record) -> Iterator[tuple[GpuRecord, StageResult, Ballot, Hashable]]:
    for gpu in record.gpus:
        card = (record.simulated, gpu.identity.name, gpu.identity.pci_id)
        for stage in gpu.stages:
            workload = stage.workload
            work = (workload.name, workload.settings, workload.library, workload.multiprocessors)
            # A stage with a wrong result fails already, and has no say.
            for ballot in () if stage.wrong else stage.ballots:
                yield gpu, stage, ballot, (card, work, ballot.question)


def _lost(
    gpu: GpuRecord, stage: StageResult, ballot: Ballot, own: int, most: int, total: int
) -> Finding:
    message = f"{stage.workload.name}: it computed the digest {ballot.digest} twice, and "
    if 2 * most > total:
        message += f"{most} of {total} like GPUs agree on another"
        return Finding("wrong_result", "fail", gpu.identity.index, message, RESET_AND_RETEST)
    message += f"{total - own} of {total} like GPUs did not; no answer has a majority"
    return Finding("disputed_result", "incomplete", gpu.identity.index, message, _BREAK_THE_TIE)
