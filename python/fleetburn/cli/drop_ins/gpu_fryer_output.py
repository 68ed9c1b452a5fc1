"""Prints gpu-fryer's lines and JSON objects word for word, since scripts parse them."""

import json
import statistics
import sys
import time
from dataclasses import dataclass
from typing import Any

from ...model.finding import Finding
from ...model.progress import GpuProgress
from ...model.record import GpuRecord, Stats
from ...report.wording import SIMULATED, printable
from ...verdict.rules.thermal import counted_seconds
from .engine import BurnResult, CudaGpu, explanations, in_giga_units

_PROGRESS_EVERY_S = 0.9  # just under 1 s, so that a line comes once a second despite jitter
_NO_STATS = Stats(0, 0, 0, 0, 0)
# Maps NVML's clock event bits to their names in a progress line and in JSON.
_THROTTLES = {
    0x40: ("Thermal HW", "HW_THERMAL_SLOWDOWN"),
    0x20: ("Thermal SW", "SW_THERMAL_SLOWDOWN"),
    0x88: ("HW slowdown", "HW_SLOWDOWN"),
}
_REASONS = {
    "Throttling": "GPU is throttled. Check the throttling reasons and temperatures",
    "LowFlops": "GPU is not performing as expected. Check the flops values and temperatures",
    "ZeroFlops": "GPU reported 0 FLOPS, meaning it did not do any work. "
    "Check the GPU state for any XID errors and reset the GPU if needed",
}


@dataclass(frozen=True)
class FryerProblem:
    gpu_idx: int | None
    reason: str
    message: str = ""  # for a reason that the original does not have

    @classmethod
    def of(cls, number: int | None, finding: Finding, worked: bool) -> "FryerProblem":
        if finding.code in ("thermal_throttle", "hardware_slowdown"):
            return cls(number, "Throttling")
        if finding.code == "slow":
            return cls(number, "LowFlops" if worked else "ZeroFlops")
        return cls(number, finding.code.title().replace("_", ""), printable(finding.message))

    def __str__(self) -> str:
        subject = "Host" if self.gpu_idx is None else f"GPU {self.gpu_idx}"
        return f"  - {subject} - {self.message or _REASONS[self.reason]}"


def _rates(gpu: GpuRecord | None) -> list[Stats]:
    return [stage.rate.stats for stage in (gpu.stages if gpu else ()) if stage.rate] or [_NO_STATS]


def mean_flops(gpu: GpuRecord | None) -> float:
    means = [stage.best_rate or 0 for stage in (gpu.stages if gpu else ())]
    return 1e12 * statistics.fmean(means or [0])


class FryerOutput:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._cards: list[CudaGpu] = []
        self._produced: dict[int, int] = {}
        self._next_at = 0.0

    def error(self, message: str) -> str:
        return json.dumps({"message": message}) if self._as_json else f"Error: {message}"

    def begin(
        self, cards: list[CudaGpu], formats: list[str], share: float, simulated: bool
    ) -> None:
        self._cards = cards
        if simulated:
            self._emit([SIMULATED], "simulated", message=SIMULATED)
        gpus = [_detected(card) for card in cards]
        lines = ['Detected GPU #{index}: "{name}" ({uuid})'.format(**gpu) for gpu in gpus]
        self._emit(lines, "detected_gpus", detected_gpus=gpus)

        used = {name: name in formats for name in ("fp32", "bf16", "fp8")}
        memory = [
            {"gpu_idx": card.number, "memory_mb": int(card.free_bytes * share / 2**20)}
            for card in cards
        ]
        lines = [f"Using precision(s): {' '.join(n.upper() if used[n] else '' for n in used)}"]
        lines += ["GPU #{gpu_idx}: Using {memory_mb} MB".format(**each) for each in memory]
        self._emit(lines, "feature_detection", **used, gpu_memory_used=memory)

    def progress(self, _: float, gpus: list[GpuProgress]) -> None:
        if time.monotonic() < self._next_at or all(gpu.rate is None for gpu in gpus):
            return
        self._next_at = time.monotonic() + _PROGRESS_EVERY_S
        numbers = {card.identity.index: card.number for card in self._cards}
        entries, cells = [], []
        for gpu in gpus:
            products = gpu.produced - self._produced.get(gpu.index, 0)
            self._produced[gpu.index] = gpu.produced
            rate, celsius = in_giga_units(gpu.rate, gpu.unit), round(gpu.core_c or 0)
            active = (names for bits, names in _THROTTLES.items() if (gpu.event_bits or 0) & bits)
            words, name = next(active, ("None", None))
            cells.append((f"{products} ({rate:.0f} Gflops/s)", f"{celsius}°C", words))
            entries.append(
                {
                    "gpu_idx": numbers[gpu.index],
                    "nops": products,
                    "flops": round(rate * 1e9),
                    "temp_celsius": celsius,
                    "throttle_reason": name,
                }
            )
        rates, heat, throttles = (" - ".join(column) for column in zip(*cells, strict=True))
        line = f"{rates} | Temperatures: {heat} | Throttling: {throttles}"
        self._emit([line], "progress", gpus=entries)

    def end(self, result: BurnResult, problems: list[FryerProblem]) -> None:
        summaries = [
            _summary(card, result.records.get(card.identity.index)) for card in self._cards
        ]
        lines = [line for lines, _ in summaries for line in lines]
        self._emit(lines, "results", gpus=[entry for _, entry in summaries])
        for line in explanations(result.host):
            print(json.dumps({"message": line}) if self._as_json else line, file=sys.stderr)
        lines = ["Some GPUs are not healthy. Reasons:", *map(str, problems)]
        listed = [{"gpu_idx": each.gpu_idx, "reason": each.reason} for each in problems]
        self._emit(lines if problems else ["All GPUs seem healthy"], "problems", problems=listed)
        if problems:
            print(self.error("Some GPUs are not healthy"), file=sys.stderr)

    def _emit(self, lines: list[str], kind: str, **fields: Any) -> None:
        if self._as_json:
            lines = [json.dumps({"type": kind, **fields}, separators=(",", ":"))]
        print(*map(printable, lines), sep="\n", flush=True)


def _detected(card: CudaGpu) -> dict[str, Any]:
    gpu = card.identity
    return {"index": card.number, "name": gpu.name, "uuid": gpu.uuid.removeprefix("GPU-")}


def _summary(card: CudaGpu, gpu: GpuRecord | None) -> tuple[list[str], dict[str, Any]]:
    rates, mean = _rates(gpu), mean_flops(gpu)
    low, high = 1e12 * min(r.minimum for r in rates), 1e12 * max(r.maximum for r in rates)
    deviation = 1e12 * max(rate.deviation for rate in rates)
    heat = gpu.telemetry.core_c.stats if gpu and gpu.telemetry.core_c else _NO_STATS
    events = (gpu.telemetry.clock_events if gpu else None) or ()
    # The original counts samples, one a second, so these are whole seconds.
    thermal_hw, thermal_sw, hardware = (
        round(sum(counted_seconds(event) for event in events if event.bit & bits))
        for bits in _THROTTLES
    )
    lines = [
        f"GPU #{card.number}: {mean / 1e9:6.0f} Gflops/s (min: {low / 1e9:.2f}, "
        f"max: {high / 1e9:.2f}, dev: {deviation / 1e9:.2f})",
        f"         Temperature: {heat.mean:.2f}°C "
        f"(min: {heat.minimum:.2f}, max: {heat.maximum:.2f})",
        f"         Throttling HW: {json.dumps(hardware > 0)}, "
        f"Thermal SW: {json.dumps(thermal_sw > 0)}, Thermal HW: {json.dumps(thermal_hw > 0)}",
    ]
    totals = {
        "gpu_idx": card.number,
        "flops_max": round(high),
        "flops_min": round(low),
        "temp_max": round(heat.maximum),
        "temp_min": round(heat.minimum),
        "throttling_hw": hardware,
        "throttling_thermal_sw": thermal_sw,
        "throttling_thermal_hw": thermal_hw,
    }
    return lines, {"burn_result": totals, "flops_avg": mean}
