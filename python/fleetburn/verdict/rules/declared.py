"""`not_as_declared`: a GPU against what the operator declared. Links have their own rules."""

from collections.abc import Iterator

from ...model.driver_versions import is_release
from ...model.finding import FIX_SOFTWARE, Finding
from ...model.limits import Limits
from ...model.plan import Expected
from ...model.record import GpuRecord, Record
from ...plan.expectations import model_words
from ..readings import link_states, moments

_ADVICE = "Change the card or its settings, or correct what was declared."
_WATTS_APART = 0.5


def as_declared(record: Record, _: Limits) -> Iterator[Finding]:
    expected = record.expected
    if record.facts and expected.driver and not is_release(record.facts.driver, expected.driver):
        message = f"the driver is {record.facts.driver}, and {expected.driver} was declared"
        yield Finding("driver", "incomplete", None, message, FIX_SOFTWARE)
    for gpu in record.gpus:
        for what, found, declared in _differences(gpu, expected):
            message = f"its {what} is {found}, and {declared} was declared"
            yield Finding("not_as_declared", "fail", gpu.identity.index, message, _ADVICE)
        if gpu.after and (unread := _unread(gpu, expected)):
            message = f"declared, but could not be read: {', '.join(unread)}"
            advice = "Declare only what this card can tell."
            yield Finding("not_read", "incomplete", gpu.identity.index, message, advice)


def _differences(gpu: GpuRecord, expected: Expected) -> Iterator[tuple[str, str, str]]:
    name, vbios = gpu.identity.name, gpu.identity.vbios
    if expected.model and not model_words(expected.model) <= model_words(name):
        yield "model", name, expected.model
    if expected.vbios and vbios and vbios.lower() != expected.vbios.lower():
        yield "VBIOS", vbios, expected.vbios
    # A card that has no ECC has it off.
    modes = moments(gpu, "ecc_mode") or [0] * (gpu.before.unread.get("ecc_mode") == "unsupported")
    if expected.ecc is not None and any(bool(mode) != expected.ecc for mode in modes):
        yield ("ECC", "off", "on") if expected.ecc else ("ECC", "on", "off")
    if watts := expected.power_limit:
        for found in moments(gpu, "power_limit_w"):
            if abs(found - watts) > _WATTS_APART:
                yield "power limit", f"{found:g} W", f"{watts:g} W"
                break


def _unread(gpu: GpuRecord, expected: Expected) -> list[str]:
    def link_is_unread(name: str) -> bool:
        # Programs may load a GPU for long without our ever seeing it at work.
        was_due = gpu.under_load is not None or any(
            s.cpu_wait_percent is not None for s in gpu.stages
        )
        return was_due and not link_states(gpu, name)

    no_ecc = gpu.before.unread.get("ecc_mode") == "unsupported"
    gaps = {
        "VBIOS": expected.vbios and gpu.identity.vbios is None,
        "ECC mode": expected.ecc is not None and not moments(gpu, "ecc_mode") and not no_ecc,
        "power limit": expected.power_limit and not moments(gpu, "power_limit_w"),
        "PCIe width": expected.pcie_width and link_is_unread("pcie_width"),
        "PCIe generation": expected.pcie_generation and link_is_unread("pcie_generation"),
        "NVLinks": expected.nvlinks and link_is_unread("nvlinks_up"),
    }
    return [name for name, is_gap in gaps.items() if is_gap]
