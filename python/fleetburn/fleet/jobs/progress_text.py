"""Formats the progress line and the failures that are printed during a burn."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ...model.finding import Finding
from ...report.wording import SIMULATED, clock_time, printable, reasons
from ..name_lists import some_of
from .state import JobState
from .timing import seconds_left

_LONGEST_LINE = 400


def progress_line(jobs: Sequence[JobState], now: float) -> str:
    groups: dict[str, list[str]] = {
        name: [] for name in ("starting", "running", "done", "failed", "incomplete", "unreachable")
    }
    for job in jobs:
        groups[_category(job)].append(job.host)
    counts = [
        f"{len(names)} {name}" + (f" ({some_of(names)})" if names and name == "unreachable" else "")
        for name, names in groups.items()
        if names or name in ("running", "failed", "unreachable")
    ]
    parts = [f"{clock_time(seconds_left(jobs, now))} left", f"hosts: {', '.join(counts)}"]
    parts += _slowest_and_hottest(jobs)
    if any(job.settings.plan.simulation for job in jobs):
        parts.append(SIMULATED.partition(":")[0])
    return printable("; ".join(parts))


def failure_lines(host: str, findings: Sequence[Finding]) -> list[str]:
    return [
        printable(f"[{severity}] {host}: {reason}")[:_LONGEST_LINE]
        for severity in ("fail", "incomplete")
        for reason in reasons(finding for finding in findings if finding.severity == severity)
    ]


def _category(job: JobState) -> str:
    severities = {finding.severity for finding in job.failures}
    if job.status == "unreachable" or any(f.code == "unreachable" for f in job.failures):
        return "unreachable"
    if severities:
        return "failed" if "fail" in severities else "incomplete"
    if job.status == "ended" or (job.progress and job.progress.phase == "ended"):
        return "done"
    return "running" if job.status == "burning" else "starting"


def _slowest_and_hottest(jobs: Sequence[JobState]) -> Iterable[str]:
    gpus = [
        (f"{job.host} GPU {gpu.index}", gpu)
        for job in jobs
        if job.progress and job.progress.phase == job.status == "burning"
        for gpu in job.progress.gpus
    ]
    # Hosts change stages at slightly different times, so compare within the commonest stage.
    stages = Counter(gpu.status for _, gpu in gpus if gpu.rate is not None and not gpu.stopped)
    for stage, _ in stages.most_common(1):
        rates = [
            (g.rate, g.unit, name) for name, g in gpus if g.status == stage and g.rate is not None
        ]
        yield "{}: slowest {:.1f} {} ({})".format(stage, *min(rates))
    if heat := [(gpu.core_c, name) for name, gpu in gpus if gpu.core_c is not None]:
        yield "hottest {:.0f} C ({})".format(*max(heat))
