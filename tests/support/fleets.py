"""Builds healthy fleets whose speeds vary, from the record of a real H100's whole profile."""

import functools
from dataclasses import replace

import numpy as np

from fleetburn.model.record import Stats
from fleetburn.store.records import read_record

from .commands import DATA

GPUS_A_HOST, SPREAD = 8, 0.02
_WINDOW_NOISE = 0.003  # how far the worst sustained rate lies under the mean, as on real cards


@functools.cache
def _real():
    return read_record(DATA / "format-2/h100-pass/records/localhost.json")


def speed_factors(seed, hosts, independent):
    """Return speed factors by host, GPU and stage. `independent` draws each stage separately."""
    stages, random = len(_real().stages), np.random.default_rng(seed)
    drawn = random.normal(1, SPREAD, (hosts, GPUS_A_HOST, stages if independent else 1))
    return np.broadcast_to(drawn, (hosts, GPUS_A_HOST, stages))


def record(name, host_factors):
    real = _real()
    gpus = tuple(_gpu(real.gpus[0], index, each) for index, each in enumerate(host_factors))
    stages = tuple(
        replace(spec, duration_s=spec.duration_s * GPUS_A_HOST) if spec.kind == "links" else spec
        for spec in real.stages
    )
    facts = replace(real.facts, gpu_count=GPUS_A_HOST)
    return replace(real, host=name, gpus=gpus, facts=facts, fitted_stages=stages)


def _gpu(real, index, gpu_factors):
    identity = replace(real.identity, index=index, pci_address=f"0000:{index:02x}:00.0")
    stages = tuple(
        _stage(s, float(speed)) for s, speed in zip(real.stages, gpu_factors, strict=True)
    )
    return replace(real, identity=identity, stages=stages)


def _stage(real, speed):
    if not real.rate:
        return real
    mean = real.rate.stats.mean * speed
    rate = replace(real.rate, stats=Stats(50, mean, mean, mean, 0))
    return replace(real, rate=rate, worst_sustained_rate=mean * (1 - _WINDOW_NOISE))
