"""Reads the description of a simulated host."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, get_args

from ..components import COMPONENTS
from ..errors import UsageError
from ..model import simulation as sim
from ..model.node.simulation import NodeFault
from ..parsing import values
from ..parsing.documents import fields, file_or_mapping, items, kind_of
from ..parsing.values import Parser
from .stage_entries import stage_word


def _gpu(value: Any) -> int | None:
    return None if values.word(value) == "all" else values.gpu_index(value)


def _level(value: Any) -> float | None:
    if values.word(value) in ("true", "false", "yes", "no"):
        return float(values.boolean(value))
    return values.optional(values.number(-1e15, 1e15))(value)


def _reading(gpu: int | None, name: sim.ReadingName, **given: Any) -> sim.ReadingFault:
    if "before" not in given and "after" not in given:
        raise UsageError("a reading needs before, after or both")
    if name != "margin_c" and any((given.get(when) or 0) < 0 for when in ("before", "after")):
        raise UsageError(f"{name} cannot be below 0")
    before = given.get("before")
    return sim.ReadingFault(gpu, name, before, given.get("after", before), "before" not in given)


_WHERE: dict[str, Parser[Any]] = {
    "stage": stage_word,
    "peer": values.gpu_index,
}
_WHEN: dict[str, Parser[Any]] = {"when": values.choice(get_args(sim.Moment))}
# For each kind of fault: what builds it, its own keys, and which of them are required.
_FAULTS: dict[str, tuple[Callable[..., sim.Fault], dict[str, Parser[Any]], list[str]]] = {
    "slow": (sim.Slow, {"factor": values.fraction(0, 10), **_WHERE}, ["factor"]),
    "spell": (
        sim.Spell,
        {"factor": values.fraction(0.01, 1), "duration": values.duration, "stage": stage_word},
        ["factor", "duration"],
    ),
    "corrupt": (sim.Corrupt, {"how": values.choice(get_args(sim.Corruption)), **_WHERE}, []),
    "clock_event": (
        sim.Throttle,
        {"bits": values.integer(1, 2**63), "share": values.fraction(0, 1)},
        ["bits"],
    ),
    "hang": (sim.Hang, {"library": values.choice(get_args(sim.Library)), **_WHEN}, []),
    "crash": (sim.Crash, {}, []),
    "lost": (sim.Lost, _WHEN, []),
    "xid": (sim.Xid, {"code": values.integer(1, 99999), **_WHEN}, ["code"]),
    "log_line": (
        sim.LogLine,
        {"line": values.any_text, "count": values.integer(1, 10**7), **_WHEN},
        ["line"],
    ),
    "reading": (
        _reading,
        {"name": values.choice(get_args(sim.ReadingName)), "before": _level, "after": _level},
        ["name"],
    ),
}


_MOST_NICS = 64
_GPUDIRECT: dict[str, Parser[Any]] = {"gpudirect": values.boolean}
# For each kind of a NIC's fault: its own keys, and which of them are required.
_NIC_FAULTS: dict[str, tuple[dict[str, Parser[Any]], list[str]]] = {
    "slow": ({"factor": values.fraction(0, 10), **_GPUDIRECT}, ["factor"]),
    "down": ({}, []),
    "flap": ({}, []),
    "errors": ({}, []),
    "corrupt": (_GPUDIRECT, []),
    "hang": (_GPUDIRECT, []),
    "degraded": ({"rate": values.number(1, 3200), "width": values.integer(1, 12)}, []),
}


def _nic(value: Any) -> int | None:
    return None if values.word(value) == "all" else values.integer(0, _MOST_NICS - 1)(value)


def _nic_fault(value: Any) -> sim.NicFault:
    parsers, required = _NIC_FAULTS[kind_of(value, _NIC_FAULTS)]
    keys = {"nic": _nic, "kind": values.word, **parsers}
    fault = sim.NicFault(**fields(value, keys, ["nic", *required]))
    if fault.kind == "degraded" and not (fault.rate or fault.width):
        raise UsageError("a degraded link needs rate, width or both")
    return fault


_LOADED = ("cpu", "memory", "disk")
_LOAD_FAULTS = {"slow": ("factor",), "corrupt": (), "hang": ()}
_NODE_FAULTS = {
    each.name: {**each.simulated_faults, **(_LOAD_FAULTS if each.name in _LOADED else {})}
    for each in COMPONENTS
}
_NODE_KEYS: dict[str, Parser[Any]] = {
    "factor": values.fraction(0, 10),
    "value": values.number(0, 1e15),
    "text": values.label,
}


def _node_fault(value: Mapping[Any, Any]) -> NodeFault:
    named = next(each for key, each in value.items() if values.word(key) == "part")
    part = values.choice(tuple(_NODE_FAULTS))
    kinds = _NODE_FAULTS[values.named("part", part, named)]
    required = kinds[kind_of(value, kinds)]
    keys = {"part": part, "kind": values.word, **_WHEN, **{k: _NODE_KEYS[k] for k in required}}
    return NodeFault(**fields(value, keys, required))


def _fault(value: Any) -> sim.Fault | sim.NicFault | NodeFault:
    given = {values.word(key) for key in value} if isinstance(value, Mapping) else set()
    if "part" in given:
        return _node_fault(value)
    if {"gpu", "nic"} <= given:
        raise UsageError("a fault has either a gpu or a nic, not both")
    if "nic" in given:
        return _nic_fault(value)
    if (kind := kind_of(value, _FAULTS | _NIC_FAULTS)) not in _FAULTS:
        raise UsageError(f"{kind} is a fault of a NIC, so it needs nic and no gpu")
    return _gpu_fault(value)


def _gpu_fault(value: Any) -> sim.Fault:
    build, parsers, required = _FAULTS[kind_of(value, _FAULTS)]
    keys = {"gpu": _gpu, "kind": values.word, "driver": values.version, **parsers}
    given = fields(value, keys, ["gpu", *required])
    driver = given.pop("driver", None)
    return replace(build(**given), driver=driver)


def _models(value: Any) -> Any:
    model = values.choice(get_args(sim.ModelName))
    return items(model)(value) if isinstance(value, list | tuple) else model(value)


def _kernel_log(value: Any) -> dict[str, bool]:
    """Return the fields of a `Simulation` that this key sets."""
    if values.word(value) == "real":
        return {"real_kernel_log": True}
    try:
        return {"kernel_log": values.boolean(value)}
    except UsageError:
        values.refuse(value, "true, false or real")


_KEYS: Mapping[str, Parser[Any]] = {
    "model": _models,
    "gpus": values.integer(0, values.MAX_GPUS),
    "speed": values.number(0.01, 1e6),
    "seed": values.integer(0, 2**63),
    "driver": values.version,
    "vbios": values.version,
    "kernel_log": _kernel_log,
    "serials": items(values.label),
    "nics": values.integer(0, _MOST_NICS),
    "switch": values.optional(values.label),
    "uplink": values.fraction(0, 1),
    "ports": values.choice(("simulated", "real")),
    "node": values.choice(("simulated", "real")),
    "faults": lambda value: () if values.is_unset(value) else items(_fault)(value),
}


def _check_nics(simulation: sim.Simulation) -> None:
    count = simulation.nics
    if simulation.real_ports and (count or simulation.nic_faults):
        raise UsageError(
            "with `ports: real` the NICs are the machine's, so leave out simulated ones"
        )
    for fault in simulation.nic_faults:
        if not count:
            raise UsageError("faults: the host has no NIC; give it some, as in `nics: 8`")
        if fault.nic is not None and fault.nic >= count:
            raise UsageError(f"faults: there is no NIC {fault.nic} among {count}, counted from 0")


def _simulation(document: Any) -> sim.Simulation:
    parsed = fields(document, _KEYS)
    if not parsed:
        raise UsageError("it is empty; give at least a model, or leave it unset to burn real GPUs")
    models = parsed.pop("model", "h100")
    if isinstance(models, str):
        models = (models,) * parsed.get("gpus", len(parsed.get("serials", ())) or 1)
    count = values.named("gpus", _KEYS["gpus"], parsed.pop("gpus", len(models)))
    if count != len(models):
        raise UsageError(f"gpus is {count}, but model lists {len(models)}")
    kernel_log = parsed.pop("kernel_log", {})
    faults, real_ports = parsed.pop("faults", ()), parsed.pop("ports", None) == "real"
    parsed["faults"] = tuple(each for each in faults if isinstance(each, sim.GpuFault))
    parsed["node_faults"] = tuple(each for each in faults if isinstance(each, NodeFault))
    parsed["real_node"] = parsed.pop("node", None) == "real"
    if parsed["real_node"] and parsed["node_faults"]:
        raise UsageError("with `node: real` the parts are the machine's, so leave out their faults")
    parsed["nic_faults"] = tuple(each for each in faults if isinstance(each, sim.NicFault))
    simulation = sim.Simulation(models, **parsed, **kernel_log, real_ports=real_ports)
    _check_nics(simulation)
    if simulation.serials and len(simulation.serials) != count:
        raise UsageError(f"gpus is {count}, but serials lists {len(simulation.serials)}")
    for fault in simulation.faults:
        for index in (fault.gpu, getattr(fault, "peer", None)):
            if index is not None and index >= count:
                raise UsageError(f"faults: there is no GPU {index} among {count}, counted from 0")
    return simulation


load_simulation = file_or_mapping(_simulation)
