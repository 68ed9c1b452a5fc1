"""Defines what a program is given to run on: one GPU, its own CPUs and a scratch folder."""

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

_MAX_THREADS = 8  # more gain little, and a cap makes larger hosts comparable with each other
_START_S = 300.0  # every GPU's program may be reading its libraries from one cold disk


@dataclass(frozen=True)
class ProgramContext:
    gpu: Identity
    real: bool  # False on a simulated GPU, where the programs' CPU builds run tiny inputs
    cpus: CpuShare
    scratch: Path  # the host's workers share it
    programs: Programs
    hang_timeout_s: float
    inject_fault: Callable[[Array], None]  # may inject a fault into each result before its check

    @property
    def threads(self) -> int:
        """Return the number of threads to use, leaving one CPU for the driver's own."""
        return max(1, min(_MAX_THREADS, self.cpus.cores, len(self.cpus.own) - 1))

    @property
    def start_timeout_s(self) -> float:
        return max(_START_S, self.hang_timeout_s)

    @property
    def cpu_settings(self) -> str:
        """Describe the CPUs, so that a rate that depends on them is compared only with its like."""
        threads = f"{self.threads} threads" if self.threads > 1 else "1 thread"
        return f"{threads} of {self.cpus.model}"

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
    if found := shutil.which(os.path.expanduser(name)):  # noqa: PTH111 - it may be a bare name
        return str(Path(found).absolute())
    where = "is not an executable on this host" if "/" in name else "is not on this host's PATH"
    raise CannotRunError(f"{name} {where}; {advice}")


def file_digest(path: Path) -> str:
    """Return a short hash of an input file, so that only runs of equal inputs are compared."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    except OSError as error:
        raise CannotRunError(f"cannot read {path}: {error.strerror}") from None
    return digest.hexdigest()[:12]
