"""Fetches LAMMPS's source, and unpacks only what its two inputs need.

Those are a fraction of LAMMPS's styles, which keeps the build short. The digest covers the unpacked
files and not the archive, so any packaging of this version will do.
"""

from __future__ import annotations

import hashlib
import http.client
import lzma
import re
import tarfile
import zlib
from pathlib import Path
from typing import IO

from ansible.module_utils.urls import open_url

from .programs import SetupError

VERSION = "4Feb2025"
DEFAULT_URL = f"https://github.com/lammps/lammps/archive/refs/tags/patch_{VERSION}.tar.gz"
DIGEST = "15f0de9b9f5a97ad3848bc4308b28beb1cfaa21e678e636f20fb89767002a858"
INPUTS = ("bench/in.rhodo.scaled", "bench/data.rhodo", "examples/colloid/in.colloid")

_MAX_BYTES = 64 << 20  # four times what those files hold
_TIMEOUT_S = 60
_CODE = r"""
    src/(fmt/|STUBS/)?[\w-]+
  | src/MOLECULE/(atom_vec_full|bond_harmonic|angle_charmm|dihedral_charmm|improper_harmonic)
  | src/KSPACE/(pppm|pair_lj_charmm_coul_long|ewald_const|(fft3d|remap)(_wrap)?)
  | src/RIGID/(fix_shake|fix_rigid|fix_rigid_nh|rigid_const)
  | src/COLLOID/pair_colloid
  | src/(GPU|OPENMP)/(fix|fix_nh|fix_npt|pppm|pair_colloid|pair_lj_charmm_coul_long)_(gpu|omp)
  | src/GPU/gpu_extra
  | src/OPENMP/(bond_harmonic|angle_charmm|dihedral_charmm|improper_harmonic)_omp
  | src/OPENMP/(thr_\w+|npair_\w+|(domain|fix_nh_sphere|fix_rigid_nh)_omp)
  | lib/gpu/geryon/\w+
  | lib/gpu/lal_(answer|atom|device|neighbor|base_atomic|base_charge|pppm|colloid|charmm_long)
        (_ext|_shared|_cpu|_gpu)?
"""
_WANTED = re.compile(
    rf"""
    ({_CODE})\.(h|cpp|cu)
  | lib/gpu/\w+\.h
  | cmake/(CMakeLists\.txt|(Modules|gpu|etc)(/\w[\w.-]*)+)
  | {"|".join(map(re.escape, INPUTS))}
    """,
    re.VERBOSE | re.ASCII,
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


def unpack(source: str, folder: Path) -> None:
    """Unpack a tar archive from a URL or a path. Write nothing unless its digest matches."""
    try:
        with _open(source) as stream:
            files = _wanted_files(stream)
    except _UNREADABLE as error:
        raise _error(source, f"could not be read ({error})") from None
    if digest_of(files) != DIGEST:
        raise _error(source, "holds another version, or a changed one")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def digest_of(files: dict[str, bytes]) -> str:
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _open(source: str) -> IO[bytes]:
    if "://" in source:
        response: IO[bytes] = open_url(source, timeout=_TIMEOUT_S, decompress=False)
        return response
    return Path(source).expanduser().open("rb")


def _wanted_files(stream: IO[bytes]) -> dict[str, bytes]:
    files, room = {}, _MAX_BYTES
    with tarfile.open(fileobj=stream, mode="r|*") as archive:
        for member in archive:
            name = "/".join(Path(member.name).parts[1:])  # each packaging has its own top folder
            if member.isfile() and _WANTED.fullmatch(name):
                room -= member.size
                if room < 0:
                    raise ValueError(f"its sources come to over {_MAX_BYTES >> 20} MiB")
                content = archive.extractfile(member)
                files[name] = content.read() if content else b""
    return files


def _error(source: str, why: str) -> SetupError:
    shown = re.sub(r"(?<=://)[^/]*@|\?.*", "", source)  # the report must not show a password
    return SetupError(
        f"{shown} {why}; set burnin_runtime_lammps_source to the URL or the path of a tar archive "
        f"of LAMMPS {VERSION}"
    )
