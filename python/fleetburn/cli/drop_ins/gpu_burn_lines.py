"""The progress lines of the two gpu-burns, space for space, since scripts parse them."""

import sys
import time

from ...model.progress import GpuProgress
from ...report.wording import figure
from .engine import Card, giga

_SUMMARY_EVERY_PERCENT = 10
# The fork also marks idling and the power cap, which every healthy card shows.
_SLOWDOWNS = {
    0x8: "Hardware Slowdown (e.g. high temp)",
    0x20: "Software Thermal",
    0x40: "Hardware Thermal",
    0x80: "Hardware PowerBrake",
}


class _Rates:
    """Between two stages, a GPU keeps the rate that it last had."""

    def __init__(self) -> None:
        self._latest: dict[int, float] = {}

    def of(self, gpu: GpuProgress) -> float:
        if gpu.rate is not None:
            self._latest[gpu.index] = giga(gpu.rate, gpu.unit)
        return 0 if gpu.stopped else self._latest.get(gpu.index, 0)


class OriginalLines:
    closing = "done"

    def __init__(self) -> None:
        self._rates = _Rates()
        self._next_summary: float = _SUMMARY_EVERY_PERCENT

    def show(self, percent: float, gpus: list[GpuProgress]) -> None:
        done = (
            f"{-1 if gpu.stopped else gpu.produced} ({self._rates.of(gpu):.0f} Gflop/s) "
            for gpu in gpus
        )
        errors = (
            f"{gpu.wrong} {' (DIED!)' if gpu.stopped else ' (WARNING!)' * bool(gpu.wrong)}"
            for gpu in gpus
        )
        heat = ("-- " if gpu.core_c is None else f"{gpu.core_c:.0f} C " for gpu in gpus)
        line = (
            f"\r{percent:.1f}%  proc'd: {'- '.join(done)}  errors: {'- '.join(errors)}"
            f"  temps: {'- '.join(heat)}"
        )
        if percent > self._next_summary:
            self._next_summary = percent + _SUMMARY_EVERY_PERCENT
            line += f"\n\tSummary at:   {time.strftime('%a %b %d %H:%M:%S %Z %Y')}\n\n"
        print(line, end="", flush=True)


class ForkLines:
    closing = "Done."

    def __init__(self, cards: list[Card], mode: str, verbose: bool) -> None:
        self._numbers = {card.identity.index: card.number for card in cards}
        self._unit = "GB/s" if mode == "memory" else "Gflop/s"
        self._verbose, self._rates = verbose, _Rates()
        self._drawn = 0

    def show(self, percent: float, gpus: list[GpuProgress]) -> None:
        done = (f"{gpu.produced} ({self._rates.of(gpu):.0f} {self._unit})" for gpu in gpus)
        errors = " - ".join(str(gpu.wrong) for gpu in gpus)
        lines = [f"{percent:.1f}%  proc'd: {' - '.join(done)}  errors: {errors}"]
        if self._verbose:
            lines += map(self._details, gpus)
        else:
            lines[0] += "  " + " - ".join(
                f"{figure(gpu.core_c)}C {figure(gpu.power_w)}W{'!' * bool(_slowdowns(gpu))}"
                for gpu in gpus
            )
        if self._drawn and sys.stdout.isatty():
            print(f"\x1b[{self._drawn}A\x1b[J", end="")  # up, and clear what is below
        self._drawn = len(lines)
        print(*lines, sep="\n", flush=True)

    def _details(self, gpu: GpuProgress) -> str:
        throttle = f" [THROTTLE: {' '.join(_slowdowns(gpu))}]" if _slowdowns(gpu) else ""
        return (
            f"  GPU {self._numbers[gpu.index]}: {figure(gpu.core_c)}C, {figure(gpu.power_w)}W, "
            f"SM:{figure(gpu.sm_clock_mhz)}MHz, Mem:{figure(gpu.memory_clock_mhz)}MHz{throttle}"
        )


def _slowdowns(gpu: GpuProgress) -> list[str]:
    return [name for bit, name in _SLOWDOWNS.items() if (gpu.event_bits or 0) & bit]
