"""Builds records of hosts that ran applications, by varying the record of a real H100."""

from dataclasses import replace

from fleetburn.model.record import StageResult, Stats, Trace, Workload
from fleetburn.stages.application.definition import ApplicationSpec
from fleetburn.stages.program.definition import ProgramSpec

from . import records

GMS, GST = ApplicationSpec(10, "gms", 40_000), ApplicationSpec(10, "gst", 110_000_000)
DCG = ApplicationSpec(10, "dcg")
OWN = ProgramSpec(10, "own", ("/opt/bench", "--name", "a b"), r"rate (\S+)", "images/s")
_UNITS = {"gms": "ns/day", "lmr": "steps/s", "lmc": "steps/s", "gru": "Gedges/s", "gst": "Gedges/s"}


def ran(spec, rate=100.0, used=97.0, noisy=False, library="Program 1", **fields):
    """Return a stage's spec and its result. `used` is the GPU's utilisation."""
    unit = spec.unit if isinstance(spec, ProgramSpec) else _UNITS.get(spec.code, "samples/s")
    workload = Workload(spec.stage_name(), library, unit, library, 0, 0, 0, noisy=noisy)
    stage = StageResult(
        workload,
        finished=True,
        loaded_s=spec.duration_s,
        checked=8,
        wrong=0,
        mismatches=(),
        rate=Trace(Stats(8, rate, rate, rate, 0), 1, (rate,) * 8),
        worst_sustained_rate=None,
        power_w=None,
        sm_clock_mhz=None,
        utilisation_percent=None if used is None else Stats(8, used, used, used, 0),
    )
    return spec, replace(stage, **fields)


def refused(spec, reason, **fields):
    nothing = {"loaded_s": 0, "checked": 0, "skipped": reason}
    spec, stage = ran(spec, used=None, library="", **(nothing | fields))
    return spec, replace(stage, rate=None)


def host(name, *gpus, **fields):
    """Return a record. Each GPU is given as a list of results of `ran` or `refused`."""
    cards = [replace(records.gpu(), stages=tuple(stage for _, stage in each)) for each in gpus]
    return records.host(name, cards, plan={"stages": tuple(spec for spec, _ in gpus[0])}, **fields)
