"""One card with one library must answer one question with the same bits, under any driver."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ...model.finding import Finding
from ...model.record import GpuRecord, Record, Workload
from ..by_stage import StageFinding
from .pairs import Pair

_ADVICE = "Retest with the baseline's driver. If it still differs, reset the GPU and retest."


def compare_digests(record: Record, pair: Pair) -> tuple[int, list[StageFinding]]:
    """How many had to be equal, and those that were not."""
    if record.fleetburn != pair.record.fleetburn:
        return 0, []  # its kernels may have changed
    before, after = _answers(pair.then), _answers(pair.now)
    common, found = [key for key in after if key in before], []
    for key in common:
        (old, _), (new, workload) = before[key], after[key]
        if old != new:
            message = (
                f"{workload.name}: it computed the digest {new} twice, and in the baseline "
                f"{old}, from the same operands with the same library"
            )
            finding = Finding("wrong_result", "fail", pair.now.identity.index, message, _ADVICE)
            found.append(StageFinding(workload, finding))
    return len(common), found


def unmatched_digests(record: Record, pairs: Sequence[Pair]) -> Iterator[Finding]:
    """Of stages that have digests in both runs. Other settings or libraries have their finding."""
    stages: dict[str, dict[str, None]] = defaultdict(dict)  # by the reason
    for pair in pairs:
        before = _questions(pair.then)
        for work, (library, questions) in _questions(pair.now).items():
            if work not in before:
                continue
            old_library, old_questions = before[work]
            if record.fleetburn != pair.record.fleetburn:
                stages["fleetburn's version differs"][work[0]] = None
            elif not (library and old_library):
                stages["a record names no library"][work[0]] = None
            elif library == old_library and questions.isdisjoint(old_questions):
                stages["the operands or the algorithm differ"][work[0]] = None
    for reason, names in stages.items():
        message = f"digests not compared, since {reason}: {', '.join(names)}"
        yield Finding("not_compared", "info", None, message)


def _questions(gpu: GpuRecord) -> dict[tuple[str, str], tuple[str, set[str]]]:
    """With the library, by the stage's name and settings."""
    found: dict[tuple[str, str], tuple[str, set[str]]] = {}
    for stage in gpu.stages:
        if stage.ballots and not stage.wrong:
            w = stage.workload
            _, questions = found.setdefault((w.name, w.settings), (w.library, set()))
            questions.update(each.question for each in stage.ballots)
    return found


def _answers(gpu: GpuRecord) -> dict[Hashable, tuple[str, Workload]]:
    answers: dict[Hashable, tuple[str, Workload]] = {}
    for stage in gpu.stages:
        w = stage.workload
        if w.library and not stage.wrong:  # two unknown libraries need not be the same
            work = w.name, w.settings, w.library, w.multiprocessors
            answers.update({(work, each.question): (each.digest, w) for each in stage.ballots})
    return answers
