"""Builds LAMMPS with its GPU package, or with Kokkos for one architecture of GPU."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .programs import run_or_fail

_PACKAGES = ("OPENMP", "MOLECULE", "KSPACE", "RIGID", "COLLOID")
_COMMON_OPTIONS = {
    **{f"PKG_{name}": "ON" for name in _PACKAGES},
    **{f"WITH_{name}": "OFF" for name in ("JPEG", "PNG", "GZIP", "FFMPEG")},
    "CMAKE_BUILD_TYPE": "Release",
    "BUILD_MPI": "OFF",
    "BUILD_OMP": "ON",
    "DOWNLOAD_POTENTIALS": "OFF",
    "FFT": "FFTW3",
    "FFT_FFTW_THREADS": "ON",
}
# lmp must find its libraries beside it, and never the toolchain's stub of the driver.
_LINKER_OPTIONS = {
    "CMAKE_BUILD_WITH_INSTALL_RPATH": "ON",
    "CMAKE_INSTALL_RPATH": "$ORIGIN/../lib",
    "CMAKE_EXE_LINKER_FLAGS": "-s",
}
GPU_PACKAGE_OPTIONS = {
    "PKG_GPU": "ON",
    **_COMMON_OPTIONS,
    "GPU_API": "cuda",
    "GPU_PREC": "mixed",
    # Compile for each major compute capability. The minor ones run that code too.
    "CUDA_BUILD_MULTIARCH": "OFF",
    "GPU_ARCH": "all-major",
    **_LINKER_OPTIONS,
}
_LIBRARIES = "libfftw3.so.3 libfftw3_omp.so.3 libgomp.so.1 libstdc++.so.6 libgcc_s.so.1"
_KOKKOS_LIBRARIES = "libcudart.so.12 libcufft.so.11"
_CUDA, _COMPILER = "targets/x86_64-linux", "bin/x86_64-conda-linux-gnu-g++"
_MAX_JOBS = 32  # each compiler takes up to half a gigabyte, or more for Kokkos


def kokkos_options(architecture: str) -> dict[str, str]:
    return {
        "PKG_KOKKOS": "ON",
        **_COMMON_OPTIONS,
        "Kokkos_ENABLE_CUDA": "ON",
        f"Kokkos_ARCH_{architecture.upper()}": "ON",
        "Kokkos_ENABLE_LIBDL": "OFF",  # only profilers need it, and CMake would look on the host
        "FFT_KOKKOS": "CUFFT",
        **_LINKER_OPTIONS,
    }


def build_gpu_package(source: Path, toolchain: Path, folder: Path) -> None:
    options = {
        **GPU_PACKAGE_OPTIONS,
        "CMAKE_CXX_COMPILER": toolchain / _COMPILER,
        "CUDA_HOST_COMPILER": toolchain / _COMPILER,
        "CUDA_NVCC_EXECUTABLE": toolchain / "bin/nvcc",
        "CUDA_CUDA_LIBRARY": toolchain / _CUDA / "lib/stubs/libcuda.so",
        "CUDA_TOOLKIT_ROOT_DIR": toolchain / _CUDA,
        # Without this, CMake forgets the two above, and searches.
        "CUDA_TOOLKIT_ROOT_DIR_INTERNAL": toolchain / _CUDA,
    }
    _build(source, toolchain, folder, options, _LIBRARIES)


def build_kokkos(source: Path, toolchain: Path, folder: Path, architecture: str) -> None:
    wrapper = source / "lib/kokkos/bin/nvcc_wrapper"
    wrapper.chmod(0o700)
    options = {**kokkos_options(architecture), "CMAKE_CXX_COMPILER": wrapper}
    _build(source, toolchain, folder, options, f"{_LIBRARIES} {_KOKKOS_LIBRARIES}")


def _build(
    source: Path, toolchain: Path, folder: Path, options: dict[str, object], libraries: str
) -> None:
    """Build bin/lmp and lib/ in the folder. They need only glibc and the driver to run."""
    work = toolchain / "build"
    settings = [f"-D{name}={value}" for name, value in options.items()]
    settings.append(f"-DCMAKE_PREFIX_PATH={toolchain}")
    jobs = min(len(os.sched_getaffinity(0)), _MAX_JOBS)
    _step(toolchain, "cmake", "-G", "Ninja", "-S", source / "cmake", "-B", work, *settings)
    _step(toolchain, "ninja", "--quiet", "-C", work, f"-j{jobs}", "lmp")
    for part in ("bin", "lib"):
        (folder / part).mkdir()
    shutil.copy(work / "lmp", folder / "bin")
    for name in libraries.split():
        shutil.copy(toolchain / "lib" / name, folder / "lib")


def _step(toolchain: Path, *command: str | Path) -> None:
    """Run a build tool in an empty environment, since the login's may name other compilers."""
    bare = ["env", "-i", f"PATH={toolchain}/bin:/usr/bin:/bin", f"TMPDIR={toolchain}"]
    bare.append(f"NVCC_WRAPPER_DEFAULT_COMPILER={toolchain / _COMPILER}")  # for Kokkos
    # It runs under `nice`, since the host may still be running others' jobs.
    run_or_fail(f"{command[0]} failed", "nice", *bare, *command)
