"""`fleetburn list`."""

import socket
import sys

from .. import codec
from ..commands import as_in_a_burn
from ..hardware import NO_GPU, HardwareError
from ..host.sensor_client import open_machine
from ..plan.applications import APPLICATIONS, PROGRAM_ABOUT
from ..plan.model import ApplicationSpec, Plan, total_seconds
from ..plan.profile import BUILT_IN, load_profile
from ..plan.stage_entries import STAGE_KINDS
from ..record import Identity, Problem
from ..report.wording import SIMULATED, clock_time, figure, reasons, table


def list_stages(as_json: bool) -> int:
    profiles = [load_profile(name) for name in BUILT_IN]
    applications = {code.upper(): each.about for code, each in APPLICATIONS.items()}
    stages = {**STAGE_KINDS, **applications, "program": PROGRAM_ABOUT}
    if as_json:
        print(codec.dumps({"stages": stages, "profiles": profiles}, indent=1))
        return 0
    rows = [("PROFILE", "LASTS", "STAGES", "PURPOSE")]
    for profile in profiles:
        lasts = clock_time(total_seconds(profile.stages))
        kinds = (
            s.code.upper() if isinstance(s, ApplicationSpec) else s.kind for s in profile.stages
        )
        rows.append((profile.name, lasts, ", ".join(dict.fromkeys(kinds)), profile.description))
    print(*table([("STAGE", "WHAT IT DOES"), *stages.items()]), "", *table(rows), sep="\n")
    return 0


def list_gpus(plan: Plan, as_json: bool) -> int:
    host = socket.gethostname()
    try:
        with open_machine(plan, host) as machine:
            gpus, problems = [gpu.identity for gpu in machine.gpus], machine.problems
    except HardwareError as error:
        gpus, problems = [], (error.problem,)
    if as_json:
        print(codec.dumps({"simulated": bool(plan.simulation), "gpus": gpus}, indent=1))
    elif gpus:
        print(*_table(gpus), *[SIMULATED] * bool(plan.simulation), sep="\n")
    if not gpus and not problems:
        problems = (NO_GPU,)
    wrong = [problem for problem in problems if problem.kind != "hidden" or not gpus]
    return min(map(explain, wrong), default=0)


def _table(gpus: list[Identity]) -> list[str]:
    rows = [
        (
            str(gpu.index),
            gpu.name,
            figure(gpu.memory_bytes and gpu.memory_bytes / 2**30),
            figure(gpu.default_power_limit_w),
            gpu.pci_address or "-",
            figure(gpu.module),
            gpu.serial or "-",
            gpu.uuid,
        )
        for gpu in gpus
    ]
    return table(
        [("GPU", "MODEL", "GIB", "WATTS", "PCI ADDRESS", "MODULE", "SERIAL", "UUID"), *rows]
    )


def explain(problem: Problem) -> int:
    """Say what is wrong and what to do, and return the exit status."""
    finding, status = as_in_a_burn(problem)
    print(f"fleetburn: {reasons([finding])[0]}. {finding.advice}", file=sys.stderr)
    return status
