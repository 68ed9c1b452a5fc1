"""What a program is given to run on: one GPU, CPUs of its own, and room for its files."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...backends.device import CannotRunError
from ...model.plan import Programs
from ...model.record import Identity, Workload
from ...model.stage import StageSpec
from ...numerics import Array
from ...system.cpus import CpuShare

_MOST_THREADS = 8  # more gain little, and hosts with more cores than that can be compared
_START_S = 300.0  # every GPU's program may be reading its libraries from one cold disk


@dataclass(frozen=True)
class ProgramContext:
    gpu: Identity
    real: bool  # a simulated GPU has the programs' CPU builds run tiny inputs
    cpus: CpuShare
    scratch: Path  # the host's workers share it
    programs: Programs
    hang_timeout_s: float
    tamper: Callable[[Array], None]  # is given each result before its check, to plant faults

    @property
    def threads(self) -> int:
        """One CPU is left for the driver's threads."""
        return max(1, min(_MOST_THREADS, self.cpus.cores, len(self.cpus.own) - 1))

    @property
    def start_timeout_s(self) -> float:
        return max(_START_S, self.hang_timeout_s)

    @property
    def cpu_settings(self) -> str:
        """A rate that depends on the CPU is compared only where that is alike."""
        return f"{self.threads} thread{'s' * (self.threads > 1)} of {self.cpus.model}"

    def environment(self, threads: int) -> dict[str, str]:
        return {
            **os.environ,
            "CUDA_VISIBLE_DEVICES": self.gpu.uuid if self.real else "",
            "FLEETBURN_GPU": str(self.gpu.index),
            "OMP_NUM_THREADS": str(threads),
            "OPENBLAS_NUM_THREADS": str(threads),
        }

    def new_folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True)

    def workload(self, spec: StageSpec, settings: str, library: str, noisy: bool) -> Workload:
        name, unit = spec.stage_name(), spec.rate_unit
        return Workload(name, settings, unit, library, 0, 0, 0, standard=False, noisy=noisy)


def find_program(name: str, advice: str) -> str:
    if found := shutil.which(os.path.expanduser(name)):  # noqa: PTH111 - it may be no path
        return str(Path(found).absolute())
    where = "is no program on this host" if "/" in name else "is not on this host's PATH"
    raise CannotRunError(f"{name} {where}; {advice}")


def digest_of(path: Path) -> str:
    """Only runs of equal inputs are compared."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    except OSError as error:
        raise CannotRunError(f"cannot read {path}: {error.strerror}") from None
    return digest.hexdigest()[:12]
