"""Who is to blame when NVML stops answering. One sick GPU can block it for all."""

from collections.abc import Iterator

from ...model.finding import REBOOT_AND_RETEST, Finding
from ...model.limits import Limits
from ...model.record import Record


def unanswered(record: Record, _: Limits) -> Iterator[Finding]:
    silent = [problem for problem in record.problems if problem.kind == "unanswered"]
    sick = {p.gpu for p in record.problems if p.kind in ("lost", "hang", "crash", "reset_required")}
    others = [problem for problem in silent if problem.gpu not in sick]
    # It is a GPU's own fault if NVML went on answering for a neighbour.
    answering = {gpu.identity.index for gpu in record.gpus} - {p.gpu for p in silent} - sick
    loaded = {gpu.identity.index for gpu in record.gpus if gpu.loaded_s}
    if any(problem.gpu in loaded for problem in others):
        answering &= loaded  # the others had left the run before
    if answering or (len(silent) == 1 and not sick):
        for problem in others:
            yield Finding("hang", "fail", problem.gpu, problem.detail, REBOOT_AND_RETEST)
        return
    if others and not sick:
        message = "NVML stopped answering for every GPU"
        yield Finding("hang", "fail", None, message, REBOOT_AND_RETEST)
    for problem in others:
        message = f"{problem.detail}, perhaps for another GPU's fault"
        yield Finding("not_read", "incomplete", problem.gpu, message, "Reboot the host and retest.")
