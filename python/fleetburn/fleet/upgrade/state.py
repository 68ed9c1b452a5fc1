"""An upgrade's folder: upgrade.json, the baseline, and a run that holds each host's latest word."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ...errors import FormatError, UsageError
from ...model.limits import Limits
from ...model.record import Problem, Record
from ...store import codec
from ...store.run_folder import Baseline, RunFolder
from ...system.files import read_fact, read_start, write_atomically
from ..schedulers.slurm.settings import SlurmSettings

# A new field needs a default. Any other change, in the settings here too, needs a new format.
FORMAT = 1
STATE_NAME, TEXT_NAME = "upgrade.json", "upgrade.txt"
_MAX_BYTES = 64 * 2**20

Standing = Literal["upgraded", "failed", "unfinished", "untouched"]


@dataclass(frozen=True)
class Runtime:
    """What decides a burn's CUDA libraries."""

    cuda: int = 12
    python: str | None = None
    requirements: tuple[str, ...] = ()  # none, where fleetburn installs no CUDA library


@dataclass(frozen=True)
class Host:
    standing: Standing = "untouched"
    reason: str = ""
    previous: str | None = None  # the driver of its baseline. None: it has no good baseline
    previous_from: dict[str, str] = field(default_factory=dict)  # nvidia_driver's variables for it
    proved: str | None = None  # the driver with which it last passed
    touched: bool = False  # its driver may have changed, so its baseline is final
    canary: bool = False
    simulated: bool = False
    kind: str = ""  # its server and GPU models
    machine: str = ""
    settled: bool = True  # Slurm and the host have been told of its latest burn's verdict
    held_by: str | None = None  # the baseline's run, which left its Slurm node drained
    slurm: SlurmSettings = field(default_factory=SlurmSettings)
    # As they were for the baseline. Its record has the plan.
    runtime: Runtime = Runtime()
    options: tuple[str, ...] = ()  # of ansible-playbook, that give that plan and runtime

    @property
    def done(self) -> bool:
        return self.standing == "upgraded" and self.settled

    @property
    def warned(self) -> bool:
        return self.standing == "upgraded" and self.reason.startswith("warn")

    @property
    def went_wrong(self) -> bool:
        return self.standing in ("failed", "unfinished")


@dataclass(frozen=True)
class Upgrade:
    version: str
    limits: Limits
    hosts: dict[str, Host]
    format: int = FORMAT


class UpgradeFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.run = path, RunFolder(path)
        self.baseline = RunFolder(path / "before")
        self.burns = path / "burns"  # where each burn is followed, until it has its verdict
        self._state, self._owner = path / STATE_NAME, path / ".playbook"

    def load(self) -> Upgrade | None:
        if not self._state.exists():
            if self.run.hosts() or self.baseline.hosts():
                raise UsageError(
                    f"{self.path} holds a run, but no {STATE_NAME}; "
                    "give the upgrade a folder of its own with burnin_report_dir"
                )
            return None
        try:
            data = codec.expect(codec.parse_json(read_start(self._state, _MAX_BYTES)), dict)
            if data.get("format") != FORMAT:
                raise FormatError("this version of fleetburn does not know its format")
            return codec.from_data(Upgrade, data)
        except FormatError as error:
            raise UsageError(f"cannot read {self._state}: {error}") from None

    def save(self, upgrade: Upgrade, new_baselines: bool = False) -> None:
        write_atomically(self._state, codec.dumps(upgrade, indent=1))
        self.run.records.mkdir(exist_ok=True)
        baseline = Baseline.at(self.baseline.path) if new_baselines else self.run.baseline()
        self.run.rejoin(list(upgrade.hosts), upgrade.limits, baseline)

    def baseline_of(self, host: str) -> Record | None:
        record = self.baseline.record_of(host)
        return record if record.plan and record.gpus else None

    def note(self, name: str, host: Host) -> None:
        """The record of a host that has not burned on the new driver says why."""
        problem = Problem("not_run", f"{host.standing}: {host.reason}")
        record = Record(name, "finished", host.simulated, None, None, (), (problem,))
        if self.run.record_of(name) != record:
            self.run.save(record)

    def refuse_if_in_use(self) -> None:
        """Two playbooks would reboot two batches at once."""
        pid, _, scratch = read_fact(self._owner).partition(" ")
        if pid.isdecimal() and Path(scratch).is_dir() and _is_another_process(int(pid)):
            raise UsageError(
                f"the process {pid} is working on this upgrade; wait for it, or end it. "
                f"If it is no playbook, delete {self._owner}"
            )

    def claim(self, scratch: Path) -> None:
        """For this worker's playbook. Ansible deletes `scratch` when that ends in good order."""
        self.path.mkdir(parents=True, exist_ok=True)
        write_atomically(self._owner, f"{os.getppid()} {scratch}")


def _is_another_process(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except (OSError, OverflowError):
        return False
    return pid != os.getppid()
