"""`wrong_result`: any mismatch fails."""

from collections.abc import Iterator

from ..record import GpuRecord, Mismatch
from .finding import RESET_AND_RETEST, Finding
from .limits import Limits


def wrong_result(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    for stage in gpu.stages:
        wrong = stage.wrong or len(stage.mismatches)
        if wrong:
            message = f"{stage.workload.name}: {wrong} of {stage.checked} results wrong"
            if stage.mismatches:
                message += f"; {_describe(stage.mismatches[0])}"
            yield Finding(
                "wrong_result", "fail", gpu.identity.index, message, RESET_AND_RETEST, wrong, 0
            )


def _describe(mismatch: Mismatch) -> str:
    if not mismatch.examples:
        return f"result {mismatch.result} read wrongly once, and rightly the second time"
    first, last = mismatch.examples[0], mismatch.examples[-1]
    one = mismatch.elements == 1
    count = "1 element differs" if one else f"{mismatch.elements} elements differ"
    nans = f" ({mismatch.nans} NaN)" if mismatch.nans else ""
    bits = f"bit{'' if len(mismatch.bits) == 1 else 's'} {_ranges(mismatch.bits)}"
    until = "" if one else f", the last at row {last.row}, column {last.column}"
    return (
        f"in result {mismatch.result}, {count}{nans} in {bits}, {'' if one else 'the first '}"
        f"at row {first.row}, column {first.column} (ring offset {first.ring_offset:#x}: "
        f"{first.found} for {first.expected}){until}"
    )


def _ranges(numbers: tuple[int, ...]) -> str:
    """(0, 1, 2, 7) is "0-2, 7"."""
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=False))
