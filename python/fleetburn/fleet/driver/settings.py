"""Parses and checks the `nvidia_driver_*` variables."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from ...errors import UsageError
from ...parsing import values
from ..variables import Parsers, Template, Variables, parsed, refuse_unknown

ModuleKind = Literal["open", "proprietary"]
Source = Literal["distribution", "nvidia"]

RESULT = "nvidia_driver_result"
OLDEST_BRANCH = 525  # the first branch that runs CUDA 12
_PREFIX = "nvidia_driver_"


@dataclass(frozen=True)
class DriverSettings:
    """Holds the role's variables. None leaves a choice to the role."""

    version: str | None = None
    source: Source | None = None
    mirror: str | None = None
    key: str | None = None
    modules: ModuleKind | None = None
    fabric_manager: bool | None = None
    cuda_toolkit: str | None = None  # "12.8", "12", or "auto" for the driver's own
    cudnn: bool = False
    reboot: Literal["never", "if needed", "always"] = "never"
    reboot_timeout: float = 1800
    image: bool | None = None

    def __post_init__(self) -> None:
        if self.mirror and self.source == "distribution" and not (self.cuda_toolkit or self.cudnn):
            raise UsageError(
                "nvidia_driver_mirror is a copy of NVIDIA's repository, but nvidia_driver_source "
                "is distribution, which uses the host's own repositories; unset one of them"
            )


def numbers(text: str) -> tuple[int, ...]:
    """Return the numbers in a driver, package or kernel version, as a key to sort by."""
    return tuple(int(digits) for digits in re.findall(r"[0-9]{1,18}", text))


def _version(value: Any) -> str:
    if isinstance(value, float):
        values.refuse(value, "text; quote it, or YAML reads 550.90 as 550.9")
    match = re.fullmatch(r"[rv]?([0-9]{3}(\.[0-9]{1,3}){0,2})", values.word(value))
    if not match:
        values.refuse(value, "a branch such as 580, or a version such as 580.95.05")
    if numbers(match[1])[0] < OLDEST_BRANCH:
        values.refuse(value, f"new enough; a burn needs branch {OLDEST_BRANCH} or newer")
    return match[1]


def _url(value: Any) -> str:
    url = values.any_text(value).strip()
    url = f"file://{url}" if url.startswith("/") else url
    if "@" in url:
        raise UsageError("a password in a URL would show in logs; set it in apt or dnf instead")
    if not re.fullmatch(r"(https?://|file:/)[\w.:/~%+$=-]{1,500}", url, re.ASCII):
        values.refuse(value, "an http, https or file URL, or a full path on the host")
    return re.sub("^file:/+", "file:///", url).rstrip("/")


def _toolkit(value: Any) -> str | None:
    if match := re.fullmatch(r"(1[2-9])(?:[.-]([0-9])(?:\.[0-9]+)?)?", values.word(value)):
        return ".".join(filter(None, match.groups()))
    try:
        return "auto" if values.word(value) == "auto" or values.boolean(value) else None
    except UsageError:
        values.refuse(value, "true, false or a CUDA release from 12.0 on, such as 12.8")


def _reboot(value: Any) -> str:
    if values.word(value) in ("always", "never"):
        return values.word(value)
    try:
        return "if needed" if values.boolean(value) else "never"
    except UsageError:
        values.refuse(value, "true, false or always")


def _or_auto(parse: values.Parser[Any]) -> values.Parser[Any]:
    return lambda value: None if values.word(value) == "auto" else parse(value)


_PARSERS: Parsers = {
    "version": _or_auto(_version),
    "source": _or_auto(values.choice(("auto", "distribution", "nvidia"))),
    "mirror": _url,
    "key": _url,
    "modules": _or_auto(values.choice(("auto", "open", "proprietary"))),
    "fabric_manager": _or_auto(values.boolean),
    "cuda_toolkit": _toolkit,
    "cudnn": values.boolean,
    "reboot": _reboot,
    "reboot_timeout": values.duration,
    "image": _or_auto(values.boolean),
}
VARIABLES = tuple(_PREFIX + name for name in _PARSERS)


def read_driver_settings(variables: Variables, template: Template) -> DriverSettings:
    refuse_unknown(variables, _PREFIX, VARIABLES, "the role nvidia_driver", (RESULT,))
    return DriverSettings(**parsed(variables, template, _PREFIX, _PARSERS))
