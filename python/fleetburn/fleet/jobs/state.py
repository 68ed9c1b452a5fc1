"""Stores what the controller knows of each host's job in .jobs/, so it outlives the playbook."""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ...errors import FormatError
from ...model.earlier_probe import MOST_REPEATS_S
from ...model.finding import Finding
from ...model.progress import Progress
from ...store import codec
from ...store.run_folder import RunFolder, file_name
from ...system.files import write_atomically
from ..invocation import Invocation
from ..settings import Settings

Status = Literal["waiting", "preparing", "burning", "unreachable", "ended"]

_RECORD_EVERY_S = 600
_LONGEST_LEAD_S = 86400


@dataclass(frozen=True)
class JobState:
    """Describes one host's job. All times are Unix times on the controller's clock."""

    host: str
    run_id: str
    id: str
    settings: Settings
    address: str
    call_s: float = 0.0  # how long the host took to answer the first call
    status: Status = "waiting"  # "waiting" means that the job has not been started yet
    state_dir: str = ""  # as the host spells it
    boot_id: str = ""
    python: str = ""
    library: str = ""
    seen: bool = False  # the host has confirmed the job; a start may work without an answer
    starts_at: float = 0.0
    ends_at: float = 0.0
    silent_since: float = 0.0
    advanced_at: float = 0.0  # when an answer last showed that the supervisor was alive
    progress: Progress | None = None
    failures: tuple[Finding, ...] = ()
    # When an unfinished record was last fetched. That record is all we keep of a host that is lost.
    record_at: float | None = None
    failures_in_record: int = 0
    home: bool = False  # see `record_fetched`
    reported: bool = False
    # `collect` prints the command for a retest, and may itself lack some of the variables.
    started_with: Invocation = field(default_factory=Invocation)

    @property
    def record_fetched(self) -> bool:
        """Return True if the job is over, and the run's folder has all that it left."""
        return self.home

    @property
    def live(self) -> bool:
        return self.status not in ("waiting", "ended")

    def seconds_left(self, progress: Progress | None) -> float:
        """Return the host's own estimate, capped so that the wait for a lost host has an end."""
        duration_s = self.settings.plan.real_duration_s
        if progress is None:
            return duration_s
        return min(progress.real_seconds_left, duration_s + _LONGEST_LEAD_S)

    @property
    def overrun_s(self) -> float:
        """Return how long after `ends_at` the remaining application stages may still run."""
        done_s = self.progress.done_s if self.progress else 0.0
        stages = self.settings.plan.stages
        ends_s = itertools.accumulate(stage.duration_s for stage in stages)
        return sum(
            stage.overrun_s
            for stage, end_s in zip(stages, ends_s, strict=True)
            if done_s < end_s + 1  # while a stage overruns, progress stays at its planned end
        )

    @property
    def due_at(self) -> float:
        if fabric := self.settings.plan.fabric:
            # Its planned end is that of a healthy fleet, whose hosts all come to the rendezvous.
            return max(self.ends_at, self.starts_at + fabric.wait_s + fabric.longest_s)
        return self.ends_at + self.overrun_s + self._repeats_s

    @property
    def _repeats_s(self) -> float:
        """Return how long probes may be measured again, which no estimate of the end foresees."""
        plan = self.settings.plan
        if not any(stage.has_noisy_measures for stage in plan.stages):
            return 0.0
        return MOST_REPEATS_S / (plan.simulation.speed if plan.simulation else 1)

    def wants_record(self, now: float) -> bool:
        stale = self.record_at is None or now > self.record_at + _RECORD_EVERY_S
        return stale or len(self.failures) > self.failures_in_record


def status_from(progress: Progress | None) -> Status:
    return "burning" if progress and progress.phase != "preparing" else "preparing"


class JobStore:
    def __init__(self, folder: RunFolder, ids: Mapping[str, str] | None = None) -> None:
        """Limit the store to the jobs in `ids`, if given: a newer run may reuse the folder."""
        self.folder, self._ids = folder, ids

    def get(self, host: str) -> JobState | None:
        try:
            state = codec.loads(JobState, self._path(host).read_bytes())
        except (OSError, FormatError):  # the host itself still knows of its job
            return None
        return state if self._ids is None or self._ids.get(host) == state.id else None

    def of(self, hosts: Iterable[str]) -> list[JobState]:
        return [state for host in hosts if (state := self.get(host))]

    def put(self, state: JobState) -> None:
        self.folder.jobs.mkdir(exist_ok=True)
        saved = replace(state, settings=state.settings.without_secrets())
        write_atomically(self._path(state.host), codec.dumps(saved))

    def remove(self, host: str) -> None:
        self._path(host).unlink()

    def written_at(self, host: str) -> float:
        return self._path(host).stat().st_mtime

    @contextlib.contextmanager
    def locked(self, host: str) -> Iterator[None]:
        """Lock a host's state. Two playbooks may follow one run, such as `burnin` and `stop`."""
        self.folder.jobs.mkdir(exist_ok=True)
        with self._path(host).with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _path(self, host: str) -> Path:
        return self.folder.jobs / _state_file_name(host)


def stores_with(
    hosts: Collection[str], folders: Iterable[RunFolder]
) -> Iterator[tuple[JobStore, list[str]]]:
    """Yield each store that knows some of the hosts, with those. `hosts` may shrink meanwhile.

    This lists each folder, since a rotation leaves thousands that have only a few hosts each.
    """
    by_file = {_state_file_name(host): host for host in hosts}
    for folder in folders:
        if not hosts:
            return
        try:
            files = sorted(os.listdir(folder.jobs))  # noqa: PTH208 (only the names are needed)
        except OSError:
            continue
        if known := [by_file[file] for file in files if by_file.get(file) in hosts]:
            yield JobStore(folder), known


def _state_file_name(host: str) -> str:
    return f"{file_name(host)}.json"
