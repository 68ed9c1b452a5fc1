"""Defines the commands and options of `fleetburn`, with their help texts."""

import argparse
from pathlib import Path

from .. import __version__


def _not_empty(text: str) -> str:
    """Refuse an empty value, which most likely comes from a shell variable that was never set."""
    if not text.strip():
        raise argparse.ArgumentTypeError("is empty")
    return text


def _folder(text: str) -> Path:
    try:
        return Path(_not_empty(text)).expanduser()
    except RuntimeError:
        raise argparse.ArgumentTypeError(f"{text} is in no known user's home") from None


def _full_path(text: str) -> str:
    return str(_folder(text).absolute())


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fleetburn",
        description="Burn in GPUs, and fail those that throttle, compute wrongly or run slow.",
        epilog="Exit status: 0 pass or warn, 1 fail, 2 wrong usage, 3 incomplete.",
    )
    parser.add_argument("--version", action="version", version=f"fleetburn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        # Abbreviations are off, since adding a flag could break scripts that use one.
        added = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        added.register("type", None, _not_empty)
        return added

    burn = command("burn", "burn this machine's GPUs and judge them")
    add = burn.add_argument
    add("duration", nargs="?", metavar="DURATION", help="total time, such as 90s, 10m or 1h30m")
    profiles = "quick (the default), acceptance, soak, node, upgrade, applications or a file"
    add("--profile", metavar="NAME|FILE", help=profiles)
    add("--stages", metavar="gemm,memory", help="run only these; see `fleetburn list --stages`")
    add("--precision", help="fp64, fp32, tf32, fp16, bf16, fp8 or int8, for every GEMM stage")
    add("--size", metavar="N", help="multiply matrices of N by N; a multiple of 256")
    add("--memory", metavar="50%|20GiB", help="GPU memory for a stage (default: all that is free)")
    add("--stop-temperature", metavar="C", help="stop and fail a GPU whose core gets this hot")
    disk = "the folder in which the stage disk writes its file"
    add("--disk-dir", metavar="DIR", type=_full_path, help=disk)
    add("--rack", metavar="NAME", help="the rack that this host is in, for comparing heat")
    add("--switch", metavar="NAME", help="the leaf switch that this host is on")
    shared = "only for tests: put N NCCL ranks on each GPU; such a run signs nothing off"
    add("--shared-gpu-ranks", metavar="N", help=shared)
    add("--repeat", metavar="RECORD", type=Path, help="run the plan in this record file again")
    add("--flip-bit", metavar="GPU", help="flip one bit in this GPU's results, to test the check")
    add("--output", metavar="DIR", type=Path, help="save here (default: fleetburn-runs/TIME)")
    add = burn.add_argument_group("where the applications are").add_argument
    add("--gromacs", metavar="FILE", help="GROMACS, built for CUDA (default: gmx on the PATH)")
    add("--lammps", metavar="FILE", help="LAMMPS, built for GPUs (default: lmp on the PATH)")
    add("--lammps-inputs", metavar="DIR", help="LAMMPS's source, for its bench/ and examples/")
    add("--pytorch", metavar="FILE", help="a Python that has PyTorch (default: fleetburn's own)")

    check = command("check", "check the health of this machine, without any load")
    add = check.add_argument
    since = "also judge earlier errors, unless a reset or a passing burn has cleared them"
    add("--since", metavar="boot|DURATION", help=since)
    busy = "read GPUs that have jobs or MIG on them, and open no CUDA context"
    add("--allow-busy", action="store_true", help=busy)
    add("--brief", action="store_true", help="print one line, which fits a drain reason")

    report = command("report", "judge a run's saved records again")
    report.add_argument("folder", metavar="DIR", type=Path, help="the run's folder")
    report.add_argument("--output", metavar="DIR", type=Path, help="write the report files here")

    signoff = command("signoff", "give one verdict for a delivery, from all of its runs")
    add = signoff.add_argument
    add("--profile", metavar="NAME|FILE", help="the profile that every host must have passed")
    add("--duration", metavar="TIME", help="scale that profile to this time")
    add("--expect-gpus", metavar="N", help="the minimum number of GPUs in each host")
    add("--fabric", action="store_true", help="every host must have passed a test of the fabric")
    add(
        "--output", metavar="DIR", type=_folder, help="save here (default: fleetburn-signoffs/TIME)"
    )

    history = command("history", "tell what a card, a host or a fleet has done in all of its runs")
    add = history.add_mutually_exclusive_group().add_argument
    add("--host", metavar="NAME", help="this host, and each card that it has had")
    add("--serial", metavar="SERIAL", help="the card with this serial number or UUID")
    history.add_argument(
        "--output", metavar="DIR", type=_folder, help="save a page with plots here"
    )

    bundle = command("bundle", "pack the evidence on each failed host of a run, for its vendor")
    add = bundle.add_argument
    add("folder", nargs="?", metavar="DIR", type=Path, help="the run's folder (default: latest)")
    add("--host", metavar="NAME", action="append", help="pack this host, whatever its verdict")
    add("--output", metavar="DIR", type=Path, help="save here (default: the run's bundles/)")
    timeout = "time limit for nvidia-bug-report.sh (default: 2m); 0 skips it"
    add("--bug-report-timeout", metavar="TIME", help=timeout)

    log = command("log", "explain the GPU errors in a saved kernel log")
    log.add_argument("file", metavar="FILE", help="from dmesg, journalctl or syslog; - is stdin")

    listing = command("list", "list this machine's GPUs")
    listing.add_argument("--stages", action="store_true", help="list stages and profiles instead")

    selftest = command("selftest", "inject faults into a GPU's memory, to see each one caught")
    selftest.add_argument("--gpu", metavar="N", help="its nvidia-smi index (default: the first)")

    for over_runs in (signoff, history):
        add = over_runs.add_argument
        add("folders", nargs="+", metavar="DIR", type=_folder, help="a run, or a folder of runs")
        add(
            "--index",
            metavar="FILE",
            type=_folder,
            help="the index (default: in ~/.cache/fleetburn)",
        )
    for testing in (burn, check):
        _add_host_options(testing)
    for judging in (burn, report, bundle):
        _add_judging_options(judging)
    for limited in (burn, check, report, bundle):
        limited.add_argument("--limits", metavar="FILE", help="override limits with this YAML file")
    for on_hardware in (burn, check, listing, selftest):
        add = on_hardware.add_argument
        add("--nvml-lib-path", metavar="FILE", help="load NVML from this file")
        add("--simulate", metavar="FILE", type=Path, help="simulate the host in this YAML file")
    for each in (burn, check, report, signoff, history, log, listing, selftest):
        each.add_argument("--json", action="store_true", help="print only JSON on standard output")
    return parser


def _add_judging_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    fleet = "also use this earlier run's hosts as peers; a burn retests a host that failed in it"
    add("--fleet", metavar="DIR", type=Path, help=fleet)
    add("--baseline", metavar="DIR", type=_folder, help="compare each GPU with itself in this run")
    add("--tolerance", metavar="PERCENT", help="fail a GPU this far below its peers (default: 10)")
    tolerate = "warn of a software thermal slowdown instead of failing"
    add("--tolerate-software-throttling", action="store_true", help=tolerate)


def _add_host_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--gpus", metavar="0,2", help="test only these GPUs, as nvidia-smi numbers them")
    add("--hang-timeout", metavar="TIME", help="fail a GPU that hangs this long (default: 30s)")
    allowed = "programs that may share a GPU, such as a desktop's compositor"
    add("--allow-processes", metavar="NAME,NAME", help=allowed)
    ports = "the RDMA ports that carry GPU traffic (default: those nearest to the GPUs)"
    add("--ports", metavar="NAME,NAME", help=ports)
    add = command.add_argument_group("what the host should have").add_argument
    add("--expect-gpus", metavar="N", help="the minimum number of GPUs")
    add("--expect-model", metavar="WORDS", help="words in the GPU's name, such as H100")
    add("--expect-vbios", metavar="VERSION")
    add("--expect-driver", metavar="VERSION", help="a branch such as 580, or a whole version")
    add("--expect-ecc", metavar="on|off")
    add("--expect-power-limit", metavar="WATTS")
    add("--expect-pcie-width", metavar="LANES", help="the minimum link width")
    add("--expect-pcie-generation", metavar="N", help="the minimum link generation")
    add("--expect-nvlinks", metavar="N", help="the minimum number of active NVLinks on each GPU")
    add("--expect-ports", metavar="N", help="the minimum number of active RDMA ports for the GPUs")
    add("--expect-port-rate", metavar="GBITS", help="their minimum line rate, such as 400")
    add("--expect-port-width", metavar="LANES", help="their minimum width, such as 4X")
    add("--expect-cpus", metavar="N", help="the minimum number of logical CPUs that are online")
    add("--expect-memory", metavar="SIZE", help="the host's installed memory, such as 2TiB")
    add("--expect-drives", metavar="N", help="the minimum number of NVMe drives")
    add("--expect-bios", metavar="VERSION")
    add("--expect-bmc-firmware", metavar="VERSION")
