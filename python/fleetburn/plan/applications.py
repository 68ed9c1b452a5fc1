"""The real applications: what each is and needs, and its entry in a profile."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Literal

from ..errors import UsageError
from . import values
from .documents import fields, items
from .model import ApplicationSpec, Code, ProgramSpec, StageSpec

Need = Literal["gromacs", "lammps", "pytorch", "scipy"]

MOST_ATOMS = 20_000_000
MOST_EDGES = 1_000_000_000
_LONGEST_TEXT = 4096
_LONGEST_NAME = 40


@dataclass(frozen=True)
class Application:
    about: str
    needs: Need
    # The profile's keys for the size of a generated input, and for a file instead.
    size_key: str | None = None
    file_key: str | None = None
    size_range: tuple[int, int] = (0, 0)
    sizes: tuple[int | None, ...] = (None,)  # by default; each is a stage
    inputs: tuple[str, ...] = ()  # in LAMMPS's source: the script, then its data


def _search(about: str, edges: int) -> Application:
    return Application(about, "scipy", "edges", "graph", (1000, MOST_EDGES), (edges,))


APPLICATIONS: Mapping[Code, Application] = {
    "gms": Application(
        "GROMACS on boxes of water or your .tpr; its energies are checked on the CPU",
        "gromacs",
        "atoms",
        "tpr",
        (2000, MOST_ATOMS),
        (40_000, 300_000, 1_000_000),
    ),
    "lmr": Application(
        "LAMMPS on rhodopsin; its energies are checked on the CPU",
        "lammps",
        inputs=("bench/in.rhodo.scaled", "bench/data.rhodo"),
    ),
    "lmc": Application(
        "LAMMPS on colloids, likewise", "lammps", inputs=("examples/colloid/in.colloid",)
    ),
    "gru": _search("breadth-first search of a road network, checked by SciPy", 29_000_000),
    "gst": _search("breadth-first search of a social network, likewise", 110_000_000),
    "dcg": Application("PyTorch trains a DCGAN; replays must agree bit for bit", "pytorch"),
    "nst": Application("PyTorch trains a neural style transfer, likewise", "pytorch"),
    "rfl": Application("PyTorch trains a deep Q-network, likewise", "pytorch"),
    "spt": Application("PyTorch trains a spatial transformer, likewise", "pytorch"),
    "lgt": Application("PyTorch trains a translation model, likewise", "pytorch"),
}
PROGRAM_ABOUT = "a program of your own, from a profile that gives its arguments and its rate"
_NAME = re.compile(rf"({'|'.join(APPLICATIONS)})(-.+)?|program-.+", re.IGNORECASE)


def needs(stages: Iterable[StageSpec]) -> set[Need]:
    return {APPLICATIONS[each.code].needs for each in stages if isinstance(each, ApplicationSpec)}


def how_to_get(option: str) -> str:
    flag = option.replace("_", "-")
    return (
        "install it with burnin_runtime_applications=true, "
        f"or name your own with burnin_runtime_{option} or --{flag}"
    )


def is_application(spec: StageSpec) -> bool:
    return isinstance(spec, ApplicationSpec | ProgramSpec)


def starts_a_program(spec: StageSpec) -> bool:
    """The searches are the worker's own work."""
    return is_application(spec) and needs([spec]) != {"scipy"}


def application_name(spec: ApplicationSpec | ProgramSpec) -> str:
    """Rates with one name are averaged in reports, so each input has its own."""
    if isinstance(spec, ProgramSpec):
        return f"program-{spec.name}"
    code = spec.code.upper()
    if spec.file:
        stem = PurePosixPath(re.sub(r"(?i)\.gz$", "", spec.file)).stem
        return f"{code}-{re.sub(r'[^A-Za-z0-9_.]+', '-', stem)[:_LONGEST_NAME]}"
    if spec.scale is None or APPLICATIONS[spec.code].sizes == (spec.scale,):
        return code
    return f"{code}-{re.sub('000$', 'k', re.sub('000000$', 'M', str(spec.scale)))}"


def refuse_namesakes(stages: Iterable[StageSpec]) -> None:
    """Reports and expected_rates know a stage only by its name."""
    first: dict[str, StageSpec] = {}
    for stage in stages:
        if isinstance(stage, ApplicationSpec | ProgramSpec):
            name, work = application_name(stage), replace(stage, duration_s=0)
            if first.setdefault(name.lower(), work) != work:
                raise UsageError(
                    f"stages: two different ones are both called {name}; "
                    "rename a file or a program, or make them alike"
                )


def is_application_name(name: str) -> bool:
    """Whether some profile could have a stage of this name, in any letter case."""
    return bool(_NAME.fullmatch(name))


def application_entry(code: Code, value: Any) -> tuple[ApplicationSpec, ...]:
    """Several sizes share the entry's duration."""
    application = APPLICATIONS[code]
    size_key, file_key = application.size_key, application.file_key
    parsers = dict(_SHARED_KEYS)
    if size_key and file_key:
        parsers[size_key] = _sizes(*application.size_range)
        parsers[file_key] = _host_file
    given = fields(value, parsers, ["duration"])
    file = given.get(file_key or "")
    if file and size_key in given:
        raise UsageError(f"give {size_key} or {file_key}, not both")
    sizes = (None,) if file else given.get(size_key or "", application.sizes)
    share_s = given["duration"] / len(sizes)
    return tuple(ApplicationSpec(share_s, code, size, file, given.get("noisy")) for size in sizes)


def program_entry(value: Any) -> tuple[ProgramSpec]:
    parsers = {
        **_SHARED_KEYS,
        "name": _name,
        "command": _command,
        "rate": _rate_pattern,
        "unit": _unit,
        "expect": _pattern,
        "fail_on": _pattern,
        "timeout": values.duration,
    }
    given = fields(value, parsers, ["duration", "name", "command", "rate", "unit"])
    del given["kind"]
    timeout_s = given.pop("timeout", ProgramSpec.timeout_s)
    return (ProgramSpec(given.pop("duration"), timeout_s=timeout_s, **given),)


_SHARED_KEYS: Mapping[str, values.Parser[Any]] = {
    "kind": values.word,
    "duration": values.duration,
    "noisy": values.boolean,
}


def _sizes(low: int, high: int) -> values.Parser[tuple[int, ...]]:
    def size(value: Any) -> int:
        """40000, 40k or 1.5M."""
        match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([kmg]?)", values.word(value))
        count = float(match[1]) * 1000 ** " kmg".index(match[2] or " ") if match else 0
        if not low <= count <= high:
            values.refuse(value, f"a number from {low} to {high}; write it like 40000 or 40k")
        return round(count)

    def sizes(value: Any) -> tuple[int, ...]:
        if isinstance(value, str) and re.search(r"[0-9],[0-9]{3}\b", value):
            raise UsageError("write a number without separators, and a list like [40k, 300k]")
        return values.several(size)(value)

    return sizes


def _text(value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= _LONGEST_TEXT or "\0" in value:
        values.refuse(value, f"text of 1 to {_LONGEST_TEXT} characters; quote it")
    return str(value)


def _host_file(value: Any) -> str:
    """A profile may be read on another machine than the one that burns."""
    path = _text(value).strip()
    if not path.startswith(("/", "~")):
        values.refuse(value, "a whole path on the host; start it with / or ~")
    return path


def _name(value: Any) -> str:
    if not re.fullmatch(rf"[a-z0-9][a-z0-9_.-]{{0,{_LONGEST_NAME - 1}}}", values.word(value)):
        values.refuse(value, f"a name of up to {_LONGEST_NAME} letters, digits and hyphens")
    return values.word(value)


def _unit(value: Any) -> str:
    unit = _text(value).strip()
    if not (unit.isprintable() and 0 < len(unit) <= _LONGEST_NAME):
        values.refuse(value, f"a unit of up to {_LONGEST_NAME} characters, such as images/s")
    return unit


def _command(value: Any) -> tuple[str, ...]:
    """A list of arguments, or a line that is split as a shell would. No shell runs it."""
    if isinstance(value, str):
        try:
            value = shlex.split(_text(value))
        except ValueError as error:
            raise UsageError(str(error).lower()) from None
        if operator := next((each for each in value if re.fullmatch(r"[|&;]+|2?>.*", each)), None):
            raise UsageError(f"no shell runs it, so {operator} would be an argument; use sh -c")
    command = items(_argument)(value)
    if not command or not command[0]:
        raise UsageError("name the program")
    if "/" in command[0] and not command[0].startswith(("/", "~")):
        values.refuse(command[0], "a whole path on the host, or a name on its PATH")
    return command


def _argument(value: Any) -> str:
    """YAML has changed what was written if it made anything else of it, such as 1.10 or `on`."""
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    return "" if value == "" else _text(value)


def _pattern(value: Any) -> str:
    pattern = _text(value).rstrip("\r\n")
    try:
        if re.search(pattern, ""):
            values.refuse(value, "a pattern that needs some text to match")
    except (re.error, RecursionError, OverflowError) as error:
        values.refuse(value, f"a regular expression ({error})")
    return pattern


def _rate_pattern(value: Any) -> str:
    pattern = _pattern(value)
    if re.compile(pattern).groups != 1:
        values.refuse(value, r"a pattern with one group, around the number: 'speed: (\S+)'")
    return pattern
