"""Arguments, errors and exit statuses: 0 pass or warn, 1 fail, 2 wrong usage, 3 incomplete."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import __version__
from ..commands import exit_status, flag
from ..local_burn import burn_here
from ..plan import values
from ..plan.model import Plan
from ..plan.options import OPTIONS, make_plan
from ..report.folder import RunFolder
from ..report.text import summary
from ..report.write import report_json, write_reports
from ..verdict.limits import limit_changes
from ..verdict.outcome import Report
from .display import progress_display
from .listing import list_gpus, list_stages


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    return exit_status(lambda: options.command(options), lambda message: f"fleetburn: {message}")


def _limit_changes(options: argparse.Namespace) -> dict[str, Any]:
    tolerate = options.tolerate_software_throttling or None
    return limit_changes(options.limits, options.tolerance, tolerate, flag)


def _burn(options: argparse.Namespace) -> int:
    plan = make_plan({name: getattr(options, name) for name in OPTIONS}, flag)
    changes = _limit_changes(options)
    with progress_display(plan, sys.stderr if options.json else sys.stdout) as show:
        report, folder = burn_here(plan, options.output, changes, show)
    print(f"\nSaved in {folder.path}\n", file=sys.stderr if options.json else sys.stdout)
    return _print(report, options)


def _report(options: argparse.Namespace) -> int:
    changes = _limit_changes(options)
    report = RunFolder(options.folder).judge(changes)
    if options.output:
        write_reports(report, options.output)
    return _print(report, options)


def _list(options: argparse.Namespace) -> int:
    if options.stages:
        return list_stages(options.json)
    return list_gpus(_hardware_plan(options), options.json)


def _selftest(options: argparse.Namespace) -> int:
    from .selftest import run_selftest  # a burn starts sooner without NumPy

    gpu = values.named("--gpu", values.optional(values.gpu_index), options.gpu)
    return run_selftest(_hardware_plan(options), gpu, options.json)


def _hardware_plan(options: argparse.Namespace) -> Plan:
    return make_plan({"simulate": options.simulate, "nvml_lib_path": options.nvml_lib_path}, flag)


def _print(report: Report, options: argparse.Namespace) -> int:
    print(report_json(report).rstrip() if options.json else summary(report))
    return report.exit_status


def _given(text: str) -> str:
    """An empty value is most likely a shell variable that was never set."""
    if not text.strip():
        raise argparse.ArgumentTypeError("is empty")
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fleetburn",
        description="Burn in GPUs, and fail those that throttle, compute wrongly or run slow.",
        epilog="Exit status: 0 pass or warn, 1 fail, 2 wrong usage, 3 incomplete.",
    )
    parser.add_argument("--version", action="version", version=f"fleetburn {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        # No abbreviations: a new flag would break the scripts that use one.
        added = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        added.register("type", None, _given)
        return added

    burn = command("burn", "burn this machine's GPUs and judge them")
    burn.set_defaults(command=_burn)
    add = burn.add_argument
    add("duration", nargs="?", metavar="DURATION", help="90, 90s, 10m or 1h30m; scales the profile")
    add("--profile", metavar="NAME|FILE", help="quick (the default), acceptance, soak or a file")
    add("--stages", metavar="gemm,memory", help="only these stages of the profile")
    add("--precision", help="fp64, fp32, tf32, fp16, bf16, fp8 or int8, for every GEMM stage")
    add("--size", metavar="N", help="make products of N by N; a multiple of 256")
    add("--memory", metavar="50%|20GiB", help="what a stage may use (all that is free)")
    add("--gpus", metavar="0,2", help="only these, as nvidia-smi numbers them")
    add("--expect-gpus", metavar="N", help="fail if the host has fewer")
    add("--hang-timeout", metavar="TIME", help="fail a GPU that finishes nothing this long (30s)")
    add("--flip-bit", metavar="GPU", help="flip one bit in this GPU's results, to prove the check")
    add("--output", metavar="DIR", type=Path, help="the run's folder (fleetburn-runs/TIME)")

    report = command("report", "judge a run's saved records again")
    report.set_defaults(command=_report)
    report.add_argument("folder", metavar="DIR", type=Path, help="the run's folder")
    report.add_argument("--output", metavar="DIR", type=Path, help="write the reports here too")

    listing = command("list", "list this machine's GPUs")
    listing.set_defaults(command=_list)
    listing.add_argument("--stages", action="store_true", help="list stages and profiles instead")

    selftest = command("selftest", "plant faults in a GPU's memory, to prove that each is caught")
    selftest.set_defaults(command=_selftest)
    selftest.add_argument("--gpu", metavar="N", help="as nvidia-smi numbers it (the first)")

    for judging in (burn, report):
        judging.add_argument(
            "--tolerance", metavar="PERCENT", help="fail this far under peers (10)"
        )
        judging.add_argument("--limits", metavar="FILE", help="a YAML file of other limits")
        judging.add_argument(
            "--tolerate-software-throttling",
            action="store_true",
            help="only warn of a software thermal slowdown",
        )
    for on_hardware in (burn, listing, selftest):
        on_hardware.add_argument("--nvml-lib-path", metavar="FILE", help="load NVML from here")
        on_hardware.add_argument(
            "--simulate", metavar="FILE", type=Path, help="use this simulated host"
        )
    for each in (burn, report, listing, selftest):
        each.add_argument("--json", action="store_true", help="print only JSON on standard output")
    return parser
