"""Has a release burn simulated hosts, for runs with every kind of stage and every finding code."""

import contextlib
import hashlib
import json
import shutil

from support.commands import read_json, write_yaml

_AER = "pcieport {port}: PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)"
_SXID = "nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"
_PROGRAM = {
    "kind": "program",
    "name": "own",
    "duration": 10,
    "command": ["sh", "-c", "echo speed: $((100 - FLEETBURN_GPU / 2 * 15))"],
    "rate": r"speed: (\S+)",
    "unit": "jobs/s",
}
# The tests burn this again, so none of it may depend on the machine.
MODELLED_STAGES = [
    {"kind": "gemm", "duration": 35, "precision": "all"},
    {"kind": "compute", "duration": 10},
    {"kind": "memory", "duration": 6},
    {"kind": "pulse", "duration": 5},
    {"kind": "probe", "duration": 60},
    {"kind": "links", "duration": 8},
]
APPLICATION_STAGES = [
    {"kind": "GRU", "duration": 5, "edges": "10k"},
    {"kind": "GST", "duration": 5, "edges": "10k"},
    _PROGRAM,
]
_SHORT = [{"kind": "gemm", "duration": 20}]
_COPIES = [*_SHORT, {"kind": "memory", "duration": 6}, {"kind": "links", "duration": 12}]
_PROBES = [*_SHORT, {"kind": "probe", "duration": 30, "of": ["pairs", "launch"]}]


def fault(gpu, kind, **keys):
    return {"gpu": gpu, "kind": kind, **keys}


def reading(gpu, name, **values):
    return fault(gpu, "reading", name=name, **values)


def host(*faults, stages=_SHORT, options=(), **simulation):
    return {"gpus": 2, "speed": 30, "faults": list(faults), **simulation}, stages, options


_SICK_FLEET = {
    "healthy": host(stages=_COPIES, gpus=3),
    "slow": host(fault(0, "slow", factor=0.8), fault(1, "slow", factor=0.92), gpus=3),
    "bad-copies": host(
        fault(0, "slow", factor=0.5, stage="links-peer", peer=1),
        fault(2, "corrupt", stage="links-peer", peer=0),
        fault(1, "corrupt", stage="memory"),
        stages=_COPIES,
        gpus=3,
    ),
    "wrong": host(fault(0, "corrupt", how="nan"), fault(1, "corrupt", how="rounding"), gpus=3),
    "hot": host(
        fault(0, "clock_event", bits=0x20, share=0.5),
        fault(1, "clock_event", bits=0x80),
        reading(2, "core_c", after=90),
        gpus=3,
    ),
    "memory": host(
        reading(0, "ecc_uncorrected", before=1, after=2),
        reading(1, "ecc_corrected", after=3),
        reading(1, "inforom_corrupt", before=1),
        reading(2, "remap_pending", after=1),
        reading(2, "recovery_action", after=1),
        gpus=3,
    ),
    "links": host(
        reading(0, "pcie_width", after=8),
        reading(1, "nvlinks", before=12),
        reading(1, "nvlink_recoveries", after=5),
        fault(2, "log_line", line=_AER, count=500),
        gpus=3,
    ),
    "events": host(
        fault(0, "xid", code=48),
        fault(1, "xid", code=13, when="before"),
        fault(2, "log_line", line=_SXID),
        gpus=3,
    ),
    "dying": host(
        fault(0, "crash"), fault(1, "lost"), fault(2, "hang"), options=["--hang-timeout=8"], gpus=3
    ),
    "busy": host(reading(0, "busy", before=1), reading(1, "mig", before=1)),
    "odd": host(reading(0, "power_limit_w", before=500), vbios="96.00.01", kernel_log=False),
    "undeclared": host(
        options=["--expect-gpus=1", "--expect-model=H200", "--expect-driver=580", "--flip-bit=0"],
        driver="570.172.08",
    ),
    "disputed": host(fault(1, "corrupt", how="rounding"), model="a100"),
    "mixed": host(
        reading(0, "retirement_pending", after=1),
        reading(1, "core_c", before=None),
        stages=[{"kind": "gemm", "duration": 10, "precision": ["auto", "fp8"]}],
        model=["t4", "l40s", "rtx4090"],
        gpus=3,
    ),
    "applications": host(
        stages=[*APPLICATION_STAGES, {"kind": "LMR", "duration": 5}],
        options=["--lammps=/opt/no-lmp"],
        gpus=3,
    ),
}
# No simulated fault gives these, so each is added to the record of a host that did not burn.
_PROBLEMS = ("unreachable", "host_lost", "rebooted", "disk", "hidden", "driver", "no_gpu")


class RunMaker:
    def __init__(self, version, scratch, runs):
        self.version, self.scratch, self.runs = version, scratch, runs

    def make_all(self, limits):
        sick = self.burn("sick-fleet", _SICK_FLEET)
        self.add_problems(sick)
        self.burn("retest", {"slow": host(fault("all", "slow", factor=0.88))}, f"--fleet={sick}")
        limits = write_yaml(self.scratch / "limits.yml", limits)
        self.burn("own-limits", {"hot": _SICK_FLEET["hot"]}, f"--limits={limits}")

        driver = {"driver": "570.172.08"}
        before = {
            "node1": host(stages=MODELLED_STAGES, **driver),
            "node2": host(stages=_PROBES, **driver),
            "node3": host(**driver),
            "node4": host(**driver),
            "node5": host(**driver),
        }
        after = {
            "node1": host(
                fault(0, "slow", factor=0.94, stage="gemm-bf16"),
                fault(1, "slow", factor=0.6, stage="probe-launch"),
                fault(1, "corrupt", how="rounding", stage="gemm-fp16"),
                stages=MODELLED_STAGES,
                driver="580.95.05",
            ),
            "node2": host(fault(0, "slow", factor=1.2), stages=_PROBES, gpus=1, vbios="96.00.01"),
            "node3": host(gpus=3),
            "node4": host(),
            "node6": host(),
        }
        baseline = self.burn("baseline", before)
        regressions = self.burn("regressions", after, f"--baseline={baseline}")
        with _edited(regressions / "records/node4.json") as record:
            record["workloads"][0][3] = "NumPy 3"
        with _edited(regressions / "records/node2.json") as record:
            measure = record["gpus"][0]["stages"][-1][17][0]
            measure[5] *= 1.6  # the median is over its limit,
            measure[6] = measure[5] * 10  # but within its spread

    def burn(self, name, hosts, *options):
        """Burn each host alone, and put the records in the first one's folder."""
        run = self.runs / name
        for each, (simulation, stages, own_options) in hosts.items():
            output = self.scratch / name / each
            self.version.command(
                *("fleetburn", "burn", f"--output={output}", *options, *own_options),
                f"--simulate={write_yaml(self.scratch / 'host.yml', simulation)}",
                f"--profile={write_yaml(self.scratch / 'profile.yml', {'stages': stages})}",
                host=each,
            )
            if not run.exists():
                reports = ("report.*", "junit.xml", "gpus.csv", "failed-hosts.txt")
                shutil.copytree(output, run, ignore=shutil.ignore_patterns(*reports))
            shutil.copy(output / f"records/{each}.json", run / "records")
        _set_hosts(run, hosts)
        return run

    def add_problems(self, run):
        for kind in _PROBLEMS:
            path = shutil.copy(run / "records/busy.json", run / f"records/{kind}.json")
            with _edited(path) as record:
                problem = {"kind": kind, "detail": "as its host or its controller noted it"}
                record |= {"host": kind, "gpus": [], "problems": [problem]}
        path = shutil.copy(run / "records/disputed.json", run / "records/interrupted.json")
        with _edited(path) as record:
            record |= {"host": "interrupted", "state": "interrupted", "gpus": record["gpus"][:1]}
            record["gpus"][0]["stages"][0][1] = False  # not finished
            record["gpus"][0]["stages"][0][13], record["ballots"] = 0, [[]]  # it has no vote
        path = shutil.copy(run / "records/busy.json", run / "records/container.json")
        with _edited(path) as record:
            record |= {"host": "container", "facts": record["facts"] | {"hidden_gpus": 1}}
        _set_hosts(run, [*_SICK_FLEET, *_PROBLEMS, "interrupted", "container", "no-record"])


def _set_hosts(run, hosts):
    settings = read_json(run / "run.json") | {"hosts": list(hosts)}
    (run / "run.json").write_text(json.dumps(settings, indent=1))


@contextlib.contextmanager
def _edited(path):
    """Open a record of format 3 for changes, and save it with a new checksum."""
    record = read_json(path)
    yield record
    head = {key: record.pop(key) for key in ("format", "host", "checksum")}
    body = json.dumps(record, separators=(",", ":"))[1:]
    head["checksum"] = hashlib.sha256(body.encode()).hexdigest()
    path.write_text(f"{json.dumps(head, separators=(',', ':'))[:-1]},{body}")
