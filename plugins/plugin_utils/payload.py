"""What is shipped to hosts."""

import base64
import importlib.util
import io
import zipfile
from pathlib import Path

_COLLECTION = Path(__file__).parents[2]
# `python ARCHIVE job FOLDER` calls fleetburn.host.job.main.
_MAIN = (
    b'import importlib, sys\nimportlib.import_module("fleetburn.host." + sys.argv.pop(1)).main()\n'
)
_CONTROLLER_ONLY = ("bundle", "cli", "drop_ins", "report", "selftest")


def library_archive() -> str:
    files = _files(_COLLECTION / "python/fleetburn")
    needed = {
        name: data for name, data in files.items() if name.split("/")[1] not in _CONTROLLER_ONLY
    }
    return _archive({"__main__.py": _MAIN, **needed})


def pip_archive() -> str | None:
    """The controller's own pip, if it has one."""
    spec = importlib.util.find_spec("pip")
    return _archive(_files(Path(spec.origin).parent)) if spec and spec.origin else None


def requirements(cuda: int | None) -> list[str]:
    names = ["numpy", *([f"cuda{cuda}"] if cuda else [])]
    lines = (
        line.strip()
        for name in names
        for line in (_COLLECTION / f"requirements/{name}.txt").read_text("utf-8").splitlines()
    )
    return [line for line in lines if line and not line.startswith("#")]


def _files(package: Path) -> dict[str, bytes]:
    return {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in package.rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def _archive(files: dict[str, bytes]) -> str:
    """The same files always give the same bytes, so a host can tell that it has them."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return base64.b64encode(content.getvalue()).decode()
