"""Downloads the wheels of other machines into a folder, and the `wheels_*` variables for that.

pip would follow each package's dependencies as they are for this machine, so they are followed
here, and pip only fetches.
"""

import email.message
import importlib.util
import itertools
import platform
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from .....plugins.module_utils.host_python import PYTHON_VERSIONS
from .....plugins.module_utils.programs import last_words
from ...errors import UsageError
from ...parsing import values
from .. import paths
from . import payload
from .wheels import ARCHITECTURES, Target

_PREFIX = "wheels_"
_MACS = {"macos-arm64": "arm64", "macos-x86_64": "x86_64"}


@dataclass(frozen=True)
class Order:
    dir: str = "fleetburn-wheels"
    python: tuple[str, ...] = PYTHON_VERSIONS
    arch: tuple[str, ...] = ("x86_64",)
    cuda: tuple[str, ...] = ("12",)
    applications: bool = False
    controller: str = f"{'macos-' * (sys.platform == 'darwin')}{platform.machine()}"
    controller_python: str = f"{sys.version_info.major}.{sys.version_info.minor}"

    def parts(self) -> Iterator[tuple[str, Target, list[str]]]:
        """Whom each set of wheels is for, in words and as a machine, and its requirements."""
        for python, arch, cuda in itertools.product(self.python, self.arch, self.cuda):
            lines = payload.host_requirements(None if cuda == "none" else int(cuda))
            if self.applications:
                lines += payload.requirements("scipy", "rattler")
            hosts = "simulated hosts" if cuda == "none" else f"CUDA {cuda} hosts"
            yield hosts, Target(python, arch), [*lines, *payload.requirements("pip")]
            if self.applications and cuda != "none":
                lines = payload.pytorch_requirements(int(cuda))
                yield f"PyTorch on {hosts}", Target(python, arch), lines
        if self.controller != "none":
            target = Target(self.controller_python, self.controller)
            if self.controller in _MACS:
                target = Target(self.controller_python, _MACS[self.controller], glibc=None)
            yield "the controller", target, payload.requirements("controller")


def _python(value: Any) -> str:
    # YAML reads 3.10 as 3.1.
    return str(values.choice(PYTHON_VERSIONS)("3.10" if values.word(value) == "3.1" else value))


def _arch(value: Any) -> str:
    known = {"amd64": "x86_64", "arm64": "aarch64"}.get(values.word(value), value)
    return str(values.choice(ARCHITECTURES)(known))


_PARSERS: Mapping[str, values.Parser[Any]] = {
    "dir": paths.path,
    "python": values.several(_python),
    "arch": values.several(_arch),
    "cuda": values.several(values.choice(("12", "13", "none"))),
    "applications": values.boolean,
    "controller": values.choice((*ARCHITECTURES, *_MACS, "none")),
    "controller_python": _python,
}


def read_order(variables: Mapping[str, Any], template: Callable[[Any], Any]) -> Order:
    known, given = [_PREFIX + name for name in _PARSERS], {}
    for name in map(str, variables):
        if name in known and not values.is_unset(value := template(variables[name])):
            field = name.removeprefix(_PREFIX)
            given[field] = values.named(name, _PARSERS[field], value)
        elif name.lower().startswith(_PREFIX) and name not in known:
            hint = values.suggestion(name.lower(), known)
            raise UsageError(f"{name} is not a variable of fleetburn.gpu.wheels; {hint}")
    return Order(**given)


def gather(folder: Path, target: Target, lines: list[str]) -> set[Path]:
    """Returns the wheels of these requirements and of all that they need. Fetches those missing."""
    for path in folder.glob("*.whl"):
        if not zipfile.is_zipfile(path):  # cut short
            path.unlink()
    wheels: set[Path] = set()
    seen, wanted = set(), target.wanted(lines)
    while wanted:
        seen |= set(map(str, wanted))
        missing = [each for each in wanted if not _find(folder.iterdir(), target, each)]
        _download(folder, target, missing)
        further = []
        for requirement in wanted:
            # A pin that was met comes before a newer version that other machines need.
            wheel = _find(wheels, target, requirement)
            wheel = wheel or _find(folder.iterdir(), target, requirement)
            if not wheel:
                raise UsageError(f"pip gave no wheel of {requirement} for {target}")
            wheels.add(wheel)
            needs = _metadata(wheel).get_all("Requires-Dist", [])
            further += target.wanted(needs, requirement.extras)
        wanted = [each for each in further if str(each) not in seen]
    return wheels


def _find(files: Iterable[Path], target: Target, requirement: Requirement) -> Path | None:
    by_name = {path.name: path for path in files}
    for name in target.suitable(requirement, by_name):
        if target.python in SpecifierSet(_metadata(by_name[name]).get("Requires-Python", "")):
            return by_name[name]
    return None


def _metadata(wheel: Path) -> email.message.Message:
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return email.message_from_bytes(archive.read(min(names, key=lambda name: name.count("/"))))


def _download(folder: Path, target: Target, requirements: list[Requirement]) -> None:
    if not requirements:
        return
    if importlib.util.find_spec("pip") is None:
        raise UsageError(f"Ansible's Python has no pip; run `{sys.executable} -m ensurepip`")
    command = [
        *(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"),
        *("--no-input", "--quiet", "--disable-pip-version-check", f"--dest={folder}"),
        *("--implementation=cp", f"--python-version={target.python}", f"--abi={target.abi}"),
        *(f"--platform={name}" for name in target.platforms),
        *map(str, requirements),
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        raise UsageError(
            f"pip could not download the wheels for {target}; run this on a machine that reaches "
            f"a package index: {last_words(done)}"
        )
