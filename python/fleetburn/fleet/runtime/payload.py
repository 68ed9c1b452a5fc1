"""Packs the archives that are sent to hosts, and lists the packages that hosts need."""

import functools
import importlib.util
import io
import zipfile
from collections.abc import Callable
from pathlib import Path

from ...system.files import write_atomically

_COLLECTION = Path(__file__).parents[4]
_CONTROLLER_ONLY = ("bundle", "cli", "fleet", "report", "selftest")


def library_archive(scratch: Path) -> Path:
    return _packed(scratch / "fleetburn.zip", _library_files)


def pip_archive(scratch: Path) -> Path | None:
    """Return an archive of the controller's own pip, if it has one."""
    spec = importlib.util.find_spec("pip")
    if not (spec and spec.origin):
        return None
    return _packed(scratch / "pip.zip", functools.partial(_files, Path(spec.origin).parent))


def requirements(*names: str) -> list[str]:
    """Return the lines of the named files in requirements/."""
    lines = (
        line.strip()
        for name in names
        for line in (_COLLECTION / f"requirements/{name}.txt").read_text("utf-8").splitlines()
    )
    return [line for line in lines if line and not line.startswith("#")]


def host_requirements(cuda: int | None, scipy: bool = False) -> list[str]:
    return requirements("numpy", *([f"cuda{cuda}"] if cuda else []), *(["scipy"] if scipy else []))


def nccl_requirements(cuda: int) -> list[str]:
    return requirements(f"nccl{cuda}")


def reading_requirements(cuda: int) -> list[str]:
    """List what a real host needs to read its GPUs without loading them: only NVML's bindings."""
    return [line for line in requirements(f"cuda{cuda}") if line.startswith("nvidia-ml-py")]


def pytorch_requirements(cuda: int) -> list[str]:
    """List PyTorch's own venv, which it needs for its other versions of NVIDIA's wheels."""
    return requirements("numpy", "pytorch", f"pytorch{cuda}")


def conda(*names: str) -> str:
    return "\n".join(requirements(*(f"conda/{name}" for name in names)))


def _library_files() -> dict[str, bytes]:
    files = _files(_COLLECTION / "python/fleetburn")
    needed = {name: files[name] for name in files if name.split("/")[1] not in _CONTROLLER_ONLY}
    return {"__main__.py": (_COLLECTION / "python/__main__.py").read_bytes(), **needed}


def _packed(path: Path, files: Callable[[], dict[str, bytes]]) -> Path:
    """Pack an archive once for the whole fleet. All forks of the playbook share `path`."""
    if not path.exists():
        write_atomically(path, _archive(files()))
    return path


def _files(package: Path) -> dict[str, bytes]:
    return {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in package.rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def _archive(files: dict[str, bytes]) -> bytes:
    """Zip reproducibly, so that a host can tell from the hash that it has these files."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return content.getvalue()
