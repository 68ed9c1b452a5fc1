"""Builds fleets for the page by varying one record, with a hot rack, a weak slot and faults."""

from dataclasses import replace
from uuid import UUID

import numpy as np

from fleetburn.model.events import KernelEvent, KernelLog
from fleetburn.model.limits import Limits
from fleetburn.model.record import (
    ClockEvent,
    History,
    Problem,
    ReadingChange,
    Stats,
    record_of_problem,
)
from fleetburn.report.page.host_summary import summarise_host
from fleetburn.report.page.render import render
from fleetburn.verdict.judge import judge

WEAK_SLOT = 5
_USUAL_PEAK_C = 70
_XID = "NVRM: Xid (PCI:{}): 48, pid=4242, name=python, An uncorrectable double bit error (DBE)"


def write_page(folder, records, saved=(), change=lambda report: report, **limits):
    """Judge the records and write their page. `change` may alter the report in between."""
    limits, path = Limits(**limits), folder / "report.html"
    summaries = {record.host: summarise_host(record, limits) for record in (*records, *saved)}
    path.write_text(render(change(judge(records, limits, saved)), summaries), "utf-8")
    return path


def fleet(model, hosts):
    """Yield varied copies of `model`, a record of 8 GPUs. Larger fleets have more faults."""
    size = min(16, hosts // 4)
    first = size and hosts // 2 // size * size
    rack = range(first, first + size)
    faults = {2: slowing, 4: with_xid, 13: unreachable, 333: slowing, 710: with_xid, 901: rebooted}
    usual = _USUAL_PEAK_C - max(gpu.telemetry.core_c.stats.maximum for gpu in model.gpus)
    for number in range(hosts):
        hot = number in rack
        heat, speed = (usual + 10, 0.975) if hot else (usual, 1)
        record = varied(model, f"node{number + 1}", number, heat, speed)
        if hot and number == rack[1]:
            record = throttling(record)
        yield faults[number](record) if number in faults else record


def varied(model, name, seed, heat=0, speed=1.0):
    random = np.random.default_rng(seed)
    inlet = heat + random.normal(0, 0.8)
    gpus = []
    for gpu in model.gpus:
        weak = gpu.identity.index == WEAK_SLOT
        luck = speed * random.normal(0.97 if weak else 1, 0.006)
        uuid, serial = UUID(bytes=random.bytes(16)), random.integers(10**9, 10**10)
        identity = replace(gpu.identity, uuid=f"GPU-{uuid}", serial=f"SIM{serial}")
        gpu = _warmer(replace(gpu, identity=identity), inlet + 4 * weak + random.normal(), random)
        gpus.append(_scaled(gpu, luck, random))
    return replace(model, host=name, gpus=tuple(gpus))


def slowing(record, index=3, factor=0.8):
    """Slow one GPU down for the last 40% of the burn."""
    gpu = record.gpus[index]
    return _with_gpu(record, _scaled(gpu, factor, np.random.default_rng(0), _second(gpu, 0.6)))


def throttling(record, index=WEAK_SLOT):
    gpu = record.gpus[index]
    random, from_s, to_s = np.random.default_rng(0), _second(gpu, 0.3), _second(gpu, 0.42)
    gpu = _scaled(_warmer(gpu, 6, random, from_s, to_s), 0.86, random, from_s, to_s)
    event = ClockEvent(0x20, to_s - from_s, to_s - from_s, from_s, to_s)
    return _with_gpu(record, replace(gpu, telemetry=replace(gpu.telemetry, clock_events=(event,))))


def with_xid(record, index=1, line=_XID, code=48):
    gpu = record.gpus[index]
    at_s, address = _second(gpu, 0.55), gpu.identity.pci_address[:-2]
    event = KernelEvent("xid", code, address, None, 1, at_s, at_s, (line.format(address),))
    history = {**gpu.history, "ecc_uncorrected": History((ReadingChange(at_s + 1, 1),))}
    gpu = replace(gpu, history=history, after=replace(gpu.after, ecc_uncorrected=1))
    return replace(_with_gpu(record, gpu), kernel_log=KernelLog(events=(event,)))


def unreachable(record, detail="ssh: connect to host port 22: No route to host"):
    return record_of_problem(record.host, Problem("unreachable", detail), record.plan)


def rebooted(record):
    problem = Problem("rebooted", "the host restarted before the burn's end")
    return replace(record, state="running").with_problem(problem)


def with_bad_driver(record, number):
    """Return the host's next burn, with slower launches, which hurt small systems of atoms most.

    Some hosts also get a GPU with slow copies, a replaced GPU or a lost one.
    """
    if not record.gpus:
        return record
    random = np.random.default_rng(number)

    def factor(gpu, stage, measure):
        if stage.workload.name == "probe-pairs":
            return 1 - 0.33 * 20_000 / (20_000 + measure.size)
        if measure.name == "to-gpu-pageable" and gpu.identity.index == 1 and number % 7 == 0:
            return 1 - 0.6 * measure.size / (measure.size + 2**20)
        return 1.4 if measure.name.startswith("launch") else 1

    def changed(gpu, stage):
        medians = (
            each.median * factor(gpu, stage, each) * random.normal(1, 0.005)
            for each in stage.measures
        )
        both = zip(stage.measures, medians, strict=True)
        measures = (replace(old, median=new, best_sixth=new) for old, new in both)
        return replace(stage, measures=tuple(measures))

    gpus = [replace(g, stages=tuple(changed(g, each) for each in g.stages)) for g in record.gpus]
    if number % 100 == 1:
        gpus[0] = replace(gpus[0], identity=replace(gpus[0].identity, uuid=f"GPU-new-{number}"))
    if number % 100 == 3:
        gpus.pop()
    facts = replace(record.facts, driver="580.95.05", gpu_count=len(gpus))
    return replace(record, gpus=tuple(gpus), facts=facts, started_at=record.started_at + 3600)


def _second(gpu, share):
    trace = gpu.telemetry.core_c
    return round(share * trace.step_s * len(trace.values), 2)


def _with_gpu(record, new):
    gpus = (new if gpu.identity.index == new.identity.index else gpu for gpu in record.gpus)
    return replace(record, gpus=tuple(gpus))


def _warmer(gpu, degrees, random, *when):
    def change(values):
        return np.round(values + degrees + random.normal(0, 0.3, len(values)))

    telemetry = gpu.telemetry
    traces = {n: _changed(getattr(telemetry, n), change, *when) for n in ("core_c", "memory_c")}
    return replace(gpu, telemetry=replace(telemetry, **traces))


def _scaled(gpu, factor, random, *when):
    def change(values):
        return values * factor * random.normal(1, 0.002, len(values))

    def scaled(stage):
        if not stage.rate:
            return stage
        rate = _changed(stage.rate, change, *when)
        share = rate.stats.minimum / stage.rate.stats.minimum
        worst = stage.worst_sustained_rate and round(stage.worst_sustained_rate * share, 4)
        return replace(stage, rate=rate, worst_sustained_rate=worst)

    clock = _changed(gpu.telemetry.sm_clock_mhz, lambda values: np.round(change(values)), *when)
    telemetry = replace(gpu.telemetry, sm_clock_mhz=clock)
    return replace(gpu, stages=tuple(map(scaled, gpu.stages)), telemetry=telemetry)


def _changed(trace, change, from_s=0.0, to_s=np.inf):
    """Apply `change` to the trace's values between two times, and shift its statistics to match."""
    old = np.array(trace.values, dtype=float)
    at_s = (trace.first_step + np.arange(len(old))) * trace.step_s
    new = np.where((from_s <= at_s) & (at_s < to_s), change(old), old).round(2).tolist()
    before, after = ([v for v in values if v == v] for values in (old.tolist(), new))
    stats = trace.stats
    moved = Stats(
        stats.count,
        round(stats.mean * sum(after) / sum(before), 4),
        round(stats.minimum + min(after) - min(before), 4),
        round(stats.maximum + max(after) - max(before), 4),
        stats.deviation,
    )
    return replace(trace, stats=moved, values=tuple(v if v == v else None for v in new))
