"""The command line's grammar."""

import argparse
from pathlib import Path

from .. import __version__


def _given(text: str) -> str:
    """An empty value is most likely a shell variable that was never set."""
    if not text.strip():
        raise argparse.ArgumentTypeError("is empty")
    return text


def _folder(text: str) -> Path:
    return Path(_given(text))


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fleetburn",
        description="Burn in GPUs, and fail those that throttle, compute wrongly or run slow.",
        epilog="Exit status: 0 pass or warn, 1 fail, 2 wrong usage, 3 incomplete.",
    )
    parser.add_argument("--version", action="version", version=f"fleetburn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        # No abbreviations: a new flag would break the scripts that use one.
        added = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        added.register("type", None, _given)
        return added

    burn = command("burn", "burn this machine's GPUs and judge them")
    add = burn.add_argument
    add("duration", nargs="?", metavar="DURATION", help="90, 90s, 10m or 1h30m; scales the profile")
    profiles = "quick (the default), acceptance, soak, upgrade, applications or a file"
    add("--profile", metavar="NAME|FILE", help=profiles)
    add("--stages", metavar="gemm,memory", help="only these stages, or applications such as GMS")
    add("--precision", help="fp64, fp32, tf32, fp16, bf16, fp8 or int8, for every GEMM stage")
    add("--size", metavar="N", help="make products of N by N; a multiple of 256")
    add("--memory", metavar="50%|20GiB", help="what a stage may use (all that is free)")
    add("--stop-temperature", metavar="C", help="stop and fail a GPU whose core gets this hot")
    add("--repeat", metavar="RECORD", type=Path, help="run the plan of this record again")
    add("--flip-bit", metavar="GPU", help="flip one bit in this GPU's results, to prove the check")
    add("--output", metavar="DIR", type=Path, help="the run's folder (fleetburn-runs/TIME)")
    add = burn.add_argument_group("where the applications are").add_argument
    add("--gromacs", metavar="FILE", help="GROMACS, built for CUDA (gmx on the PATH)")
    add("--lammps", metavar="FILE", help="LAMMPS, with its GPU package (lmp on the PATH)")
    add("--lammps-inputs", metavar="DIR", help="LAMMPS's source, for its bench/ and examples/")
    add("--pytorch", metavar="FILE", help="a Python that has PyTorch (this one)")

    check = command("check", "look for what is wrong with this machine's GPUs, with no load")

    report = command("report", "judge a run's saved records again")
    report.add_argument("folder", metavar="DIR", type=Path, help="the run's folder")
    report.add_argument("--output", metavar="DIR", type=Path, help="write the reports here too")

    bundle = command("bundle", "pack the evidence on each failed host of a run, for its vendor")
    add = bundle.add_argument
    add("folder", nargs="?", metavar="DIR", type=Path, help="the run's folder (the latest)")
    add("--host", metavar="NAME", action="append", help="this host instead, whatever its verdict")
    add("--output", metavar="DIR", type=Path, help="write the archives here (DIR/bundles)")
    add("--bug-report-timeout", metavar="TIME", help="for nvidia-bug-report.sh (2m); 0 skips it")

    log = command("log", "explain what a saved kernel log says of GPUs")
    log.add_argument("file", metavar="FILE", help="from dmesg, journalctl or syslog; - is stdin")

    listing = command("list", "list this machine's GPUs")
    listing.add_argument("--stages", action="store_true", help="list stages and profiles instead")

    selftest = command("selftest", "plant faults in a GPU's memory, to prove that each is caught")
    selftest.add_argument("--gpu", metavar="N", help="as nvidia-smi numbers it (the first)")

    for testing in (burn, check):
        _add_host_options(testing)
    for retest in (burn, report, bundle):
        retest.add_argument(
            "--fleet",
            metavar="DIR",
            type=Path,
            help="compare with the hosts of this earlier run too",
        )
        retest.add_argument(
            "--baseline",
            metavar="DIR",
            type=_folder,
            help="compare each GPU with itself in this earlier run",
        )
    for judging in (burn, report, bundle):
        judging.add_argument(
            "--tolerance", metavar="PERCENT", help="fail this far under peers (10)"
        )
        judging.add_argument(
            "--tolerate-software-throttling",
            action="store_true",
            help="only warn of a software thermal slowdown",
        )
    for limited in (burn, check, report, bundle):
        limited.add_argument("--limits", metavar="FILE", help="a YAML file of other limits")
    for on_hardware in (burn, check, listing, selftest):
        on_hardware.add_argument("--nvml-lib-path", metavar="FILE", help="load NVML from here")
        on_hardware.add_argument(
            "--simulate", metavar="FILE", type=Path, help="use this simulated host"
        )
    for each in (burn, check, report, log, listing, selftest):
        each.add_argument("--json", action="store_true", help="print only JSON on standard output")
    return parser


def _add_host_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--gpus", metavar="0,2", help="only these, as nvidia-smi numbers them")
    add("--hang-timeout", metavar="TIME", help="fail a GPU that is silent for this long (30s)")
    add = command.add_argument_group("what the host should have").add_argument
    add("--expect-gpus", metavar="N", help="fail if it has fewer")
    add("--expect-model", metavar="WORDS", help="of the name that nvidia-smi shows, such as H100")
    add("--expect-vbios", metavar="VERSION")
    add("--expect-driver", metavar="VERSION", help="a branch such as 580, or a whole version")
    add("--expect-ecc", metavar="on|off")
    add("--expect-power-limit", metavar="WATTS")
    add("--expect-pcie-width", metavar="LANES", help="at least")
    add("--expect-pcie-generation", metavar="N", help="at least")
    add("--expect-nvlinks", metavar="N", help="that are up on each GPU, at least")
