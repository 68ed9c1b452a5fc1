"""Fetches the source of LAMMPS or Kokkos, and unpacks only what the stages LMR and LMC need.

They use a fraction of LAMMPS's styles, which keeps the build short. The digest covers the unpacked
files and not the archive, so any packaging of this version will do.
"""

from __future__ import annotations

import hashlib
import http.client
import lzma
import re
import tarfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from ansible.module_utils.urls import open_url

from .programs import SetupError

INPUTS = ("bench/in.rhodo.scaled", "bench/data.rhodo", "examples/colloid/in.colloid")

_MAX_BYTES = 64 << 20  # four times what the largest set of files holds
_TIMEOUT_S = 60
_CPU_CODE = r"""
    src/(fmt/|STUBS/)?[\w-]+
  | src/MOLECULE/(atom_vec_full|bond_harmonic|angle_charmm|dihedral_charmm|improper_harmonic)
  | src/KSPACE/(pppm|pair_lj_charmm_coul_long|ewald_const|(fft3d|remap)(_wrap)?)
  | src/RIGID/(fix_shake|fix_rigid|fix_rigid_nh|rigid_const)
  | src/COLLOID/pair_colloid
  | src/OPENMP/(fix|fix_nh|fix_npt|pppm|pair_colloid|pair_lj_charmm_coul_long)_omp
  | src/OPENMP/(bond_harmonic|angle_charmm|dihedral_charmm|improper_harmonic)_omp
  | src/OPENMP/(thr_\w+|npair_\w+|(domain|fix_nh_sphere|fix_rigid_nh)_omp)
"""
_GPU_PACKAGE_CODE = r"""
    src/GPU/(fix|fix_nh|fix_npt|pppm|pair_colloid|pair_lj_charmm_coul_long)_gpu
  | src/GPU/gpu_extra
  | lib/gpu/geryon/\w+
  | lib/gpu/lal_(answer|atom|device|neighbor|base_atomic|base_charge|pppm|colloid|charmm_long)
        (_ext|_shared|_cpu|_gpu)?
"""
_KOKKOS_PACKAGE_CODE = r"""
    src/KOKKOS/(kokkos\w*|(fftdata|kissfft|transpose_helper)_kokkos)
  | src/KOKKOS/(atom|atom_map|atom_vec|atom_vec_(atomic|full|sphere)|comm|comm_tiled|domain)_kokkos
  | src/KOKKOS/(memory|modify|verlet|min|min_cg|min_linesearch|fix_minimize|group)_kokkos
  | src/KOKKOS/(neighbor|neigh_list|neigh_bond|nbin|npair|npair_(copy|halffull|skip|trim))_kokkos
  | src/KOKKOS/(fix_(nh|npt|shake|enforce2d|property_atom)|compute_temp|math_special)_kokkos
  | src/KOKKOS/(pair|pair_table|pair_lj_charmm_coul_long|pppm|fft3d|grid3d|remap|pack)_kokkos
  | src/KOKKOS/(bond_harmonic|angle_charmm|dihedral_charmm|improper_harmonic)_kokkos
"""
_BUILD_AND_INPUTS = rf"""
    cmake/(CMakeLists\.txt|(Modules|gpu|etc)(/\w[\w.-]*)+)
  | {"|".join(map(re.escape, INPUTS))}
"""


@dataclass(frozen=True)
class Source:
    title: str
    variable: str  # names another place to fetch it from
    default_url: str
    wanted: str  # a verbose regular expression for the paths to unpack
    digest: str


LAMMPS = Source(
    "LAMMPS 4Feb2025",
    "burnin_runtime_lammps_source",
    "https://github.com/lammps/lammps/archive/refs/tags/patch_4Feb2025.tar.gz",
    rf"({_CPU_CODE} | {_GPU_PACKAGE_CODE})\.(h|cpp|cu) | lib/gpu/\w+\.h | {_BUILD_AND_INPUTS}",
    "15f0de9b9f5a97ad3848bc4308b28beb1cfaa21e678e636f20fb89767002a858",
)
LAMMPS_FOR_KOKKOS = replace(
    LAMMPS,
    wanted=rf"({_CPU_CODE} | {_KOKKOS_PACKAGE_CODE})\.(h|cpp) | {_BUILD_AND_INPUTS}",
    digest="03e445c6361557f296c17c1f60a9bedfecb80473a56d39d18c35d5d6eb9b7e61",
)
# LAMMPS bundles this version, but Debian's archive of LAMMPS leaves it out.
KOKKOS = Source(
    "Kokkos 4.5.01",
    "burnin_runtime_kokkos_source",
    "https://github.com/kokkos/kokkos/archive/refs/tags/4.5.01.tar.gz",
    r"""
      (\w+/)?CMakeLists\.txt
    | (bin|cmake|tpls|(algorithms|containers|core|simd)/(src|cmake))(/\w[\w.+-]*)+
    """,
    "03b2993b6a03075c0f0821e0a6251e68f27c1b039f03fc5fae201fd6343ff2d7",
)
_UNREADABLE = (
    OSError,
    ValueError,
    EOFError,
    http.client.HTTPException,
    lzma.LZMAError,
    tarfile.TarError,
    zlib.error,
)


def unpack(source: Source, archive: str | None, folder: Path) -> None:
    """Unpack a tar archive from a URL or a path. Write nothing unless its digest matches."""
    archive = archive or source.default_url
    try:
        with _open(archive) as stream:
            files = _wanted_files(stream, re.compile(source.wanted, re.VERBOSE | re.ASCII))
    except _UNREADABLE as error:
        cause = _without_secrets(str(error))
        raise _error(source, archive, f"could not be read ({cause})") from None
    if digest_of(files) != source.digest:
        raise _error(source, archive, "holds another version, or a changed one")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def digest_of(files: dict[str, bytes]) -> str:
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _open(archive: str) -> IO[bytes]:
    if "://" in archive:
        response: IO[bytes] = open_url(archive, timeout=_TIMEOUT_S, decompress=False)
        return response
    return Path(archive).expanduser().open("rb")


def _wanted_files(stream: IO[bytes], wanted: re.Pattern[str]) -> dict[str, bytes]:
    files, room = {}, _MAX_BYTES
    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        for member in archive:
            name = "/".join(Path(member.name).parts[1:])  # each packaging has its own top folder
            if member.isfile() and wanted.fullmatch(name):
                room -= member.size
                if room < 0:
                    raise ValueError(f"its sources come to over {_MAX_BYTES >> 20} MiB")
                content = archive.extractfile(member)
                files[name] = content.read() if content else b""
    return files


def _error(source: Source, archive: str, why: str) -> SetupError:
    return SetupError(
        f"{_without_secrets(archive)} {why}; set {source.variable} to the URL or the path of a "
        f"tar archive of {source.title}"
    )


def _without_secrets(text: str) -> str:
    """Remove a URL's login and query, which the report must not show."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", text)
