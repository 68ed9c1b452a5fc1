"""Builds records for the rules to judge, by varying the record of a real H100."""

import functools
from dataclasses import replace

from fleetburn.model.limits import Limits
from fleetburn.model.record import ClockEvent, Stats
from fleetburn.store.records import parse_record
from fleetburn.store.run_folder import RunFolder
from fleetburn.verdict.judge import judge

from .commands import DATA

RATE = 680.0


@functools.cache
def real_record():
    return parse_record((DATA / "format-1/h100-pass/records/localhost.json").read_bytes())


def gpu(share=1.0, worst=None, identity=None, stage=None, events=None, **fields):
    """Return a healthy GPU that runs at `share` of the known rate, with the given changes."""
    real = real_record().gpus[0]
    mean, first = RATE * share, real.stages[0]
    changes = {
        "rate": replace(first.rate, stats=Stats(50, mean, mean, mean, 0)),
        "worst_sustained_rate": RATE * (worst or share),
        **(stage or {}),
    }
    if events is not None:
        clock_events = tuple(ClockEvent(*event) for event in events)
        fields["telemetry"] = replace(real.telemetry, clock_events=clock_events)
    identity = replace(real.identity, **(identity or {}))
    return replace(real, identity=identity, stages=(replace(first, **changes),), **fields)


def health(**fields):
    return replace(real_record().gpus[0].before, **fields)


def in_slot(identity, name, index):
    address = f"0000:{index:02x}:00.0"
    return replace(identity, index=index, pci_address=address, uuid=f"GPU-{name}-{index}")


def host(name, gpus, facts=None, plan=None, **fields):
    real = real_record()
    numbered = tuple(replace(g, identity=in_slot(g.identity, name, n)) for n, g in enumerate(gpus))
    return replace(
        real,
        host=name,
        gpus=numbered,
        facts=replace(real.facts, **{"gpu_count": len(gpus), **(facts or {})}),
        plan=replace(real.plan, **(plan or {})),
        **fields,
    )


def in_stage(record, name, change):
    """Change the stage of that name on the record's only GPU."""
    (only,) = record.gpus
    stages = (change(each) if each.workload.name == name else each for each in only.stages)
    return replace(record, gpus=(replace(only, stages=tuple(stages)),))


def saved_run(path, *records):
    folder = RunFolder.begin(path, [record.host for record in records], Limits())
    for record in records:
        folder.save(record)
    return folder


def findings(*records, **limits):
    """Return {(host, gpu, code, severity)} for every finding that is not `info`."""
    return {
        (name, finding.gpu, finding.code, finding.severity)
        for name, judged in judge(records, Limits(**limits)).hosts.items()
        for finding in judged.findings
        if finding.severity != "info"
    }
