"""What a rule says."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["info", "warn", "incomplete", "fail"]
Verdict = Literal["pass", "warn", "incomplete", "fail"]

# Worst first. A failure outranks "incomplete": it is known, whatever else did not run.
SEVERITIES: tuple[Severity, ...] = ("fail", "incomplete", "warn", "info")
VERDICTS: tuple[Verdict, ...] = ("fail", "incomplete", "warn", "pass")

CHECK_COOLING = "Check cooling: fans, airflow, inlet temperature and the heat sink's seating."
RESET_AND_RETEST = "Reset the GPU and retest. Return it if this repeats."
RESEAT = "Power-cycle the host, reseat the card and its power cables, and retest."
FIX_SOFTWARE = "Fix the software and run again. The hardware is not blamed."
REBOOT_AND_RETEST = "Reboot the host and retest. Return the GPU if this repeats."
RETURN_IT = "Return it, with the host's bundle."
WATCH = "Retest, and watch whether it repeats."
RUN_AGAIN = "Run the burn again."


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    gpu: int | None  # the index that nvidia-smi shows
    message: str
    advice: str = ""
    measured: float | None = None
    limit: float | None = None
    # The judge fills these in from `gpu`.
    uuid: str | None = None
    serial: str | None = None
    pci_address: str | None = None
    peer: int | None = None  # the GPU at the other end of a copy
    module: int | None = None  # the GPU's slot on its baseboard; from `gpu` too


HostFinding = tuple[str, Finding]
