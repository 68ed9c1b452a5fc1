"""Defines the stage type `application`: the ten workloads of the Cactus suite, and an LLM."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, ClassVar, Literal, cast

from ...errors import UsageError
from ...model.record import Measure, Workload
from ...model.simulation import SimulatedCard
from ...model.stage import MODERN_CAPABILITY, ToleranceClass
from ...parsing import values
from ...parsing.documents import fields
from ..external.definition import LONGEST_NAME, SHARED_KEYS, ExternalSpec, bounded_text
from ..gemm.definition import GemmSpec
from .share import share_measures

Code = Literal["gms", "lmr", "lmc", "gru", "gst", "dcg", "nst", "rfl", "spt", "lgt", "llm"]
Requirement = Literal["gromacs", "lammps", "pytorch", "scipy"]

MAX_ATOMS = 20_000_000
MAX_EDGES = 1_000_000_000
SEARCH_KERNEL = f"{__package__}.search:search"
KOKKOS = "Kokkos"  # in the settings of a LAMMPS stage that used that package


@dataclass(frozen=True)
class Application:
    about: str
    requirement: Requirement
    unit: str
    simulated_rate: float  # on an H100, whatever the input's size
    # A profile gives the size of a generated input, or a file instead, under these keys.
    size_key: str | None = None
    file_key: str | None = None
    size_range: tuple[int, int] = (0, 0)
    sizes: tuple[int | None, ...] = (None,)  # the default sizes; each becomes a stage
    inputs: tuple[str, ...] = ()  # paths in LAMMPS's source: the script, then its data
    needs_bf16: bool = False
    simulated_share: float | None = None  # of the bare BF16 rate, if it reports one


def _lammps(system: str, rate: float, *inputs: str) -> Application:
    about = f"LAMMPS on {system}; its energies are checked on the CPU"
    return Application(about, "lammps", "steps/s", rate, inputs=inputs)


def _search(graph: str, rate: float, edges: int) -> Application:
    about, sizes = f"breadth-first search of {graph}, checked by SciPy", (1000, MAX_EDGES)
    return Application(about, "scipy", "Gedges/s", rate, "edges", "graph", sizes, (edges,))


def _training(model: str, rate: float) -> Application:
    about = f"PyTorch trains {model}; replays must agree bit for bit"
    return Application(about, "pytorch", "samples/s", rate)


APPLICATIONS: Mapping[Code, Application] = {
    "gms": Application(
        "GROMACS on boxes of water or your .tpr; its energies are checked on the CPU",
        "gromacs",
        "ns/day",
        simulated_rate=150,
        size_key="atoms",
        file_key="tpr",
        size_range=(2000, MAX_ATOMS),
        sizes=(40_000, 300_000, 1_000_000),
    ),
    "lmr": _lammps("rhodopsin", 100, "bench/in.rhodo.scaled", "bench/data.rhodo"),
    "lmc": _lammps("colloids", 200, "examples/colloid/in.colloid"),
    "gru": _search("a road network", 1, 29_000_000),
    "gst": _search("a social network", 100, 110_000_000),
    "dcg": _training("a DCGAN", 50_000),
    "nst": _training("a neural style transfer", 200),
    "rfl": _training("a deep Q-network", 300_000),
    "spt": _training("a spatial transformer", 300_000),
    "lgt": _training("a translation model", 10_000),
    "llm": Application(
        "PyTorch trains a transformer in BF16; replays must agree bit for bit",
        "pytorch",
        "tokens/s",
        simulated_rate=220_000,
        needs_bf16=True,
        simulated_share=0.5,
    ),
}


@dataclass(frozen=True)
class ApplicationSpec(ExternalSpec):
    code: Code
    scale: int | None = None  # the atoms or edges of a generated input
    file: str | None = None  # or else the path of the operator's input, on the host
    noisy: bool | None = None  # whether its rate gets the wider limits; None is its default
    kind: Literal["application"] = "application"

    default_profile = "applications"
    kernels = ("count", "digest", SEARCH_KERNEL)
    overrun_s = 120  # to make its input and its reference
    measure_notes: ClassVar = {
        "LLM": "The training's FLOP/s as a share of the rate of bare BF16 products, and that rate. "
        "More is better."
    }

    @classmethod
    def catalog(cls) -> Mapping[str, str]:
        return {code.upper(): each.about for code, each in APPLICATIONS.items()}

    @classmethod
    def from_profile(cls, kind: str, entry: Any) -> tuple["ApplicationSpec", ...]:
        code = cast(Code, kind)
        application = APPLICATIONS[code]
        size_key, file_key = application.size_key, application.file_key
        parsers = dict(SHARED_KEYS)
        if size_key and file_key:
            parsers[size_key] = _sizes(*application.size_range)
            parsers[file_key] = _host_file
        given = fields(entry, parsers, ["duration"])
        file = given.get(file_key or "")
        if file and size_key in given:
            raise UsageError(f"give {size_key} or {file_key}, not both")
        sizes = (None,) if file else given.get(size_key or "", application.sizes)
        share_s = given["duration"] / len(sizes)
        return tuple(cls(share_s, code, size, file, given.get("noisy")) for size in sizes)

    @classmethod
    def has_name(cls, name: str) -> bool:
        return bool(re.fullmatch(rf"({'|'.join(APPLICATIONS)})(-.+)?", name, re.IGNORECASE))

    @classmethod
    def selectors(cls) -> tuple[str, ...]:
        return ("applications", *APPLICATIONS)

    @classmethod
    def rate_names(cls, declared: Collection[str]) -> list[str]:
        # An application with several sizes has a stage for each, and none named by its code alone.
        for code, application in APPLICATIONS.items():
            if len(application.sizes) > 1 and code in declared:
                raise UsageError(f"{code} has a rate for each input; name one, such as {code}-40k")
        bare = [code for code, each in APPLICATIONS.items() if len(each.sizes) == 1]
        return [*bare, *super().rate_names(declared)]

    @classmethod
    def left_out(cls, planned: Collection[str]) -> str | None:
        codes = {cls.profile_kind_of(name).upper() for name in planned}
        missing = [code for code in cls.catalog() if code not in codes]
        if len(missing) == len(APPLICATIONS):
            return "applications: GROMACS, LAMMPS, searches of graphs and PyTorch's trainings"
        return f"the applications {', '.join(missing)}" if missing else None

    @property
    def application(self) -> Application:
        return APPLICATIONS[self.code]

    @property
    def profile_kind(self) -> str:
        return self.code.upper()

    def stage_name(self, capability: int = MODERN_CAPABILITY) -> str:
        """Give each input a name of its own, since reports average the rates that share one."""
        code = self.profile_kind
        if self.file:
            stem = PurePosixPath(re.sub(r"(?i)\.gz$", "", self.file)).stem
            return f"{code}-{re.sub(r'[^A-Za-z0-9_.]+', '-', stem)[:LONGEST_NAME]}"
        if self.scale is None or self.application.sizes == (self.scale,):
            return code
        return f"{code}-{re.sub('000$', 'k', re.sub('000000$', 'M', str(self.scale)))}"

    def skip_reason(self, capability: int | None, gpus: int) -> str | None:
        if not self.application.needs_bf16:
            return None
        return GemmSpec(self.duration_s, "bf16").skip_reason(capability, gpus)

    @property
    def starts_program(self) -> bool:
        return self.requirement != "scipy"  # the searches run the worker's own kernels

    @property
    def requirement(self) -> Requirement:
        return self.application.requirement

    @property
    def source_inputs(self) -> tuple[str, ...]:
        return self.application.inputs

    @property
    def input_file(self) -> str | None:
        return self.file

    @property
    def rate_unit(self) -> str:
        return self.application.unit

    @classmethod
    def tolerance_class(cls, workload: Workload) -> ToleranceClass:
        is_lammps = workload.name in ("LMR", "LMC")
        if workload.noisy and is_lammps and KOKKOS not in workload.settings:
            return ToleranceClass.CPU_PACED  # its GPU package idles the GPU for most of a step
        return super().tolerance_class(workload)

    @classmethod
    def selftest_stages(cls, duration_s: float) -> tuple["ApplicationSpec", ...]:
        return cls(duration_s, "gru", 1_000_000), cls(duration_s, "gst", 1_000_000)

    def simulated_rate(self, card: SimulatedCard) -> float:
        return self.application.simulated_rate * card.fp32_tflops / 52

    def simulated_measures(self, card: SimulatedCard, speed: float) -> tuple[Measure, ...]:
        share, bare = self.application.simulated_share, 1e12 * card.fp16_tflops * speed
        return share_measures([share * bare], [bare]) if share else ()


def how_to_get(option: str) -> str:
    flag = option.replace("_", "-")
    return (
        "install it with burnin_runtime_applications=true, "
        f"or name your own with burnin_runtime_{option} or --{flag}"
    )


def _sizes(low: int, high: int) -> values.Parser[tuple[int, ...]]:
    def size(value: Any) -> int:
        """Parse 40000, 40k or 1.5M."""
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


def _host_file(value: Any) -> str:
    """Refuse a relative path, since the profile may be read on the controller, not the host."""
    path = bounded_text(value).strip()
    if not path.startswith(("/", "~")):
        values.refuse(value, "a whole path on the host; start it with / or ~")
    return path
