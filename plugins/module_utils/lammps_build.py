"""Builds LAMMPS's GPU package. conda-forge's CUDA builds use Kokkos, which has no colloids."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .programs import run_or_fail

OPTIONS = {
    **{f"PKG_{name}": "ON" for name in ("GPU", "OPENMP", "MOLECULE", "KSPACE", "RIGID", "COLLOID")},
    **{f"WITH_{name}": "OFF" for name in ("JPEG", "PNG", "GZIP", "FFMPEG")},
    "CMAKE_BUILD_TYPE": "Release",
    "BUILD_MPI": "OFF",
    "BUILD_OMP": "ON",
    "DOWNLOAD_POTENTIALS": "OFF",
    "FFT": "FFTW3",
    "FFT_FFTW_THREADS": "ON",
    "GPU_API": "cuda",
    "GPU_PREC": "mixed",
    # Compile for each major compute capability. The minor ones run that code too.
    "CUDA_BUILD_MULTIARCH": "OFF",
    "GPU_ARCH": "all-major",
    # lmp must find its libraries beside it, and never the toolchain's stub of the driver.
    "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
    "CMAKE_INSTALL_RPATH": "$ORIGIN/../lib",
    "CMAKE_EXE_LINKER_FLAGS": "-s",
}
_LIBRARIES = "libfftw3.so.3 libfftw3_omp.so.3 libgomp.so.1 libstdc++.so.6 libgcc_s.so.1"
_MAX_JOBS = 32  # a compiler takes up to half a gigabyte


def build(source: Path, toolchain: Path, folder: Path) -> None:
    """Build bin/lmp and lib/ in the folder. They need only glibc and the driver to run."""
    work, cuda = toolchain / "build", toolchain / "targets/x86_64-linux"
    compiler = toolchain / "bin/x86_64-conda-linux-gnu-g++"
    options = {
        **OPTIONS,
        "CMAKE_PREFIX_PATH": toolchain,
        "CMAKE_CXX_COMPILER": compiler,
        "CUDA_HOST_COMPILER": compiler,
        "CUDA_NVCC_EXECUTABLE": toolchain / "bin/nvcc",
        "CUDA_CUDA_LIBRARY": cuda / "lib/stubs/libcuda.so",
        "CUDA_TOOLKIT_ROOT_DIR": cuda,
        "CUDA_TOOLKIT_ROOT_DIR_INTERNAL": cuda,  # or CMake forgets the two above, and searches
    }
    settings = [f"-D{name}={value}" for name, value in options.items()]
    jobs = min(len(os.sched_getaffinity(0)), _MAX_JOBS)
    _step(toolchain, "cmake", "-G", "Ninja", "-S", source / "cmake", "-B", work, *settings)
    _step(toolchain, "ninja", "--quiet", "-C", work, f"-j{jobs}", "lmp")
    for part in ("bin", "lib"):
        (folder / part).mkdir()
    shutil.copy(work / "lmp", folder / "bin")
    for name in _LIBRARIES.split():
        shutil.copy(toolchain / "lib" / name, folder / "lib")


def _step(toolchain: Path, *command: str | Path) -> None:
    """Run a build tool in an empty environment, since the login's may name other compilers."""
    bare = ["env", "-i", f"PATH={toolchain}/bin:/usr/bin:/bin", f"TMPDIR={toolchain}"]
    # It runs under `nice`, since the host may still be running others' jobs.
    run_or_fail(f"{command[0]} failed", "nice", *bare, *command)
