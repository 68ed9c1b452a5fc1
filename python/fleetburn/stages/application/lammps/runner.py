"""Chooses how LAMMPS uses the GPU, from the packages that it was built with."""

from ....backends.device import CannotRunError
from ...base import Stage
from ...external.context import ProgramContext
from ..definition import ApplicationSpec, how_to_get
from .gpu_package import GpuPackageStage
from .kokkos import KokkosStage
from .program import Lammps


def lammps_stage(spec: ApplicationSpec, context: ProgramContext) -> Stage:
    lammps = Lammps.find(context)
    # With both, the GPU package comes first, since that is what a site's baselines ran.
    if lammps.has_gpu_package or not context.real:
        return GpuPackageStage(spec, context, lammps)
    if lammps.has_usable_kokkos:
        return KokkosStage(spec, context, lammps)
    raise CannotRunError(
        f"{lammps.path} has neither LAMMPS's GPU package nor a recent Kokkos for CUDA in "
        f"double precision, and would run on the CPU; {how_to_get('lammps')}"
    )
