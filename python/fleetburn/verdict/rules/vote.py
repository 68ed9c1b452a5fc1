"""Like GPUs must round alike. This catches an error too small and too even for the CPU to see."""

import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

from ...model.finding import RESET_AND_RETEST, Finding, HostFinding
from ...model.record import Record, Workload
from ..by_stage import StageFinding, one_for_each_gpu

_BREAK_THE_TIE = "Burn them again in one run with another GPU of this model, to see which is wrong."
_ANSWER = operator.attrgetter("question", "digest")

# The card and its work, and all of a stage's ballots. Healthy GPUs fill in the same few papers.
_Paper = tuple[Hashable, tuple[tuple[str, str], ...]]
_Voter = tuple[int, int, Workload]  # a stage's position in its record, and its GPU
Votes = Mapping[_Paper, list[_Voter]]


def votes_of(record: Record) -> Votes:
    votes: dict[_Paper, list[_Voter]] = defaultdict(list)
    voters: dict[Hashable, list[_Voter]] = {}
    stages = ((gpu.identity, stage) for gpu in record.gpus for stage in gpu.stages)
    for position, (gpu, stage) in enumerate(stages):
        # A stage with a wrong result fails already, and has no say.
        if stage.ballots and not stage.wrong:
            workload, card = stage.workload, (record.simulated, gpu.name, gpu.pci_id)
            work = (workload.name, workload.settings, workload.library, workload.multiprocessors)
            same = card, work, id(stage.ballots)  # a record's file shares those that are equal
            if same not in voters:
                voters[same] = votes[(card, work), tuple(map(_ANSWER, stage.ballots))]
            voters[same].append((position, gpu.index, workload))
    return votes


def outvoted(hosts: Mapping[str, Votes]) -> Iterator[HostFinding]:
    papers = Counter[_Paper]()
    for votes in hosts.values():
        for paper, voters in votes.items():
            papers[paper] += len(voters)
    losses = _losses(papers)
    for host, votes in hosts.items() if losses else ():
        lost = {voter: paper for paper in votes if paper in losses for voter in votes[paper]}
        found = [
            StageFinding(workload, replace(loss, gpu=gpu, message=workload.name + loss.message))
            for (_, gpu, workload), paper in sorted(lost.items())
            for loss in losses[paper].values()
        ]
        yield from ((host, finding) for finding in one_for_each_gpu(found))


def _losses(papers: Counter[_Paper]) -> dict[_Paper, dict[str, Finding]]:
    """For each paper that has any, its first finding of each code."""
    elections: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for (work, answers), voters in papers.items():
        for question, digest in answers:
            elections[work, question][digest] += voters
    results = {key: (max(votes.values()), votes.total()) for key, votes in elections.items()}
    losses: dict[_Paper, dict[str, Finding]] = {}
    for work, answers in papers:
        own_losses: dict[str, Finding] = {}
        for question, digest in answers:
            own, (most, total) = elections[work, question][digest], results[work, question]
            if 2 * own <= total:
                finding = _lost(digest, own, most, total)
                own_losses.setdefault(finding.code, finding)
        if own_losses:
            losses[work, answers] = own_losses
    return losses


def _lost(digest: str, own: int, most: int, total: int) -> Finding:
    message = f": it computed the digest {digest} twice, and "
    if 2 * most > total:
        message += f"{most} of {total} like GPUs agree on another"
        return Finding("wrong_result", "fail", None, message, RESET_AND_RETEST)
    message += f"{total - own} of {total} like GPUs did not; no answer has a majority"
    return Finding("disputed_result", "incomplete", None, message, _BREAK_THE_TIE)
