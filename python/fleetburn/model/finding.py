"""Defines a finding, and the advice and phrases that several rules share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Severity = Literal["info", "warn", "incomplete", "fail"]
Verdict = Literal["pass", "warn", "incomplete", "fail"]

# Worst first. "fail" outranks "incomplete", since a fault stands whatever else did not run.
SEVERITIES: tuple[Severity, ...] = ("fail", "incomplete", "warn", "info")
VERDICTS: tuple[Verdict, ...] = ("fail", "incomplete", "warn", "pass")

CHECK_COOLING = "Check cooling: fans, airflow, inlet temperature and the heat sink's seating."
RESET_AND_RETEST = "Reset the GPU and retest. If this repeats, return the GPU to the vendor."
RESEAT = "Power-cycle the host, reseat the card and its power cables, and retest."
FIX_SOFTWARE = "Fix the software and run again. This does not count against the hardware."
REBOOT_AND_RETEST = "Reboot the host and retest. If this repeats, return the GPU to the vendor."
RETURN_IT = "Return the GPU to the vendor, with this host's evidence bundle."
WATCH = "Retest to see whether this happens again."
RUN_AGAIN = "Run the burn again."
REMOVE_THE_CAUSE = "Remove the cause and run again."


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    gpu: int | None  # the index that nvidia-smi shows
    message: str
    advice: str = ""
    measured: float | None = None
    limit: float | None = None
    # The judge looks up uuid, serial, pci_address and module from `gpu`.
    uuid: str | None = None
    serial: str | None = None
    pci_address: str | None = None
    peer: int | None = None  # the GPU at the other end of a copy
    module: int | None = None  # the GPU's slot on its baseboard


HostFinding = tuple[str, Finding]  # the host's name, and a finding about it


def limit_text(severity: Severity, limit: str) -> str:
    return f"the {'failure' if severity == 'fail' else 'warning'} limit is {limit}"


def first_few(names: Sequence[str], most: int = 6) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown
