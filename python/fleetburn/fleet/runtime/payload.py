"""What is shipped to hosts."""

import functools
import hashlib
import importlib.util
import io
import zipfile
from collections.abc import Callable
from pathlib import Path

from ansible import constants

from ...system.files import write_atomically

_COLLECTION = Path(__file__).parents[4]
# `python ARCHIVE job FOLDER` calls fleetburn.agent.commands.job.main.
_MAIN = (
    b"import importlib, sys\n"
    b'importlib.import_module("fleetburn.agent.commands." + sys.argv.pop(1)).main()\n'
)
_CONTROLLER_ONLY = ("bundle", "cli", "fleet", "report", "selftest")


def run_name() -> str:
    """The same in all the forks of one ansible-playbook, and in no other."""
    return hashlib.sha256(_run_folder().name.encode()).hexdigest()[:8]


def library_archive() -> Path:
    return _packed("fleetburn.zip", _library_files)


def pip_archive() -> Path | None:
    """The controller's own pip, if it has one."""
    spec = importlib.util.find_spec("pip")
    if not (spec and spec.origin):
        return None
    return _packed("pip.zip", functools.partial(_files, Path(spec.origin).parent))


def requirements(*names: str) -> list[str]:
    """The lines of these files in requirements/."""
    lines = (
        line.strip()
        for name in names
        for line in (_COLLECTION / f"requirements/{name}.txt").read_text("utf-8").splitlines()
    )
    return [line for line in lines if line and not line.startswith("#")]


def host_requirements(cuda: int | None, scipy: bool = False) -> list[str]:
    return requirements("numpy", *([f"cuda{cuda}"] if cuda else []), *["scipy"] * scipy)


def pytorch_requirements(cuda: int) -> list[str]:
    """For a venv of its own, since it needs other versions of NVIDIA's wheels."""
    return requirements("numpy", "pytorch", f"pytorch{cuda}")


def conda(name: str) -> str:
    return "\n".join(requirements(f"conda/{name}"))


def _run_folder() -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP)


def _library_files() -> dict[str, bytes]:
    files = _files(_COLLECTION / "python/fleetburn")
    needed = {
        name: data for name, data in files.items() if name.split("/")[1] not in _CONTROLLER_ONLY
    }
    poll = (_COLLECTION / "plugins/module_utils/job_files.py").read_bytes()
    return {"__main__.py": _MAIN, "fleetburn/agent/commands/poll.py": poll, **needed}


def _packed(name: str, files: Callable[[], dict[str, bytes]]) -> Path:
    """Packed once for the whole fleet."""
    path = _run_folder() / name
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
    """The same files always give the same bytes, so a host can tell that it has them."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return content.getvalue()
