"""Every stage type is defined by a subclass of `StageSpec`.

Other code asks a definition what it needs to know, and never tests a stage's class or the spelling
of its name. Definitions use only the standard library, because the controller imports them too.
"""

import importlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from ..parsing import values
from ..parsing.documents import fields
from .collectives import Operation
from .memory_amount import ALL_FREE

if TYPE_CHECKING:
    from .limits import Limits
    from .rated_gpu import RatedGpu
    from .record import Measure, Workload
    from .simulation import SimulatedCard

# One result is about a GPU, all GPUs of a host together, the host itself, or several hosts.
Scope = Literal["gpu", "host_gpus", "host", "hosts"]
MODERN_CAPABILITY = 90  # names a stage whose name depends on the GPU, before any GPU is known
COMMON_KEYS: Mapping[str, values.Parser[Any]] = {"kind": values.word, "duration": values.duration}


class ToleranceClass(IntEnum):
    """Says why a rate varies on healthy GPUs, and so which of `Limits.by_tolerance_class` hold."""

    STEADY = 0
    COPY = 1  # depends on the host's memory
    NOISY = 2  # depends on the host's CPUs
    CPU_PACED = 3  # the CPU sets the rate, and the GPU is mostly idle


class Ceiling(NamedTuple):
    """The hardware could do at most `rate`. A stage fails or warns below these shares of it."""

    rate: float
    of: str  # what sets it, such as "its clock"
    fail_percent: float = 0  # this is the physical floor
    warn_percent: float = 0


class Clocks(NamedTuple):
    """Gives a stage's SM clock in MHz."""

    rated: float
    expected: float  # the rated clock, less what the power limit explains
    measured: float | None


class Collective(NamedTuple):
    """Describes what all ranks of a group do, again and again, for a share of a stage's time."""

    operation: Operation
    message_bytes: int
    beside_gemm: bool = False


class _HasKind:
    kind: str  # outside the dataclass, where it would come before the fields of every subclass


@dataclass(frozen=True)
class StageSpec(_HasKind):
    """An instance is one stage of a plan, with at most one rate. A subclass defines a stage type.

    A subclass is a frozen dataclass whose last field is `kind: Literal["name"] = "name"`. Records
    store its fields. The module `runner` beside it has the `Factory` that builds the load.
    """

    duration_s: float

    about: ClassVar[str] = ""  # one line for `fleetburn list`
    scope: ClassVar[Scope] = "gpu"
    profile_keys: ClassVar[Mapping[str, values.Parser[Any]]] = {}  # besides kind and duration
    # A profile may list several values of this field. Each becomes a stage named KIND-VALUE.
    variant_key: ClassVar[str | None] = None
    variants: ClassVar[tuple[str, ...]] = ()
    keys_a_retest_may_change: ClassVar[tuple[str, ...]] = ()  # they do not alter the work
    default_profile: ClassVar[str] = "quick"  # where `--stages` finds it if no profile is named
    kernels: ClassVar[tuple[str, ...]] = ()  # compiled ahead; see backends/nvidia/compiler.py
    # The report page explains a stage's `measures` with these, by the stage's name.
    measure_notes: ClassVar[Mapping[str, str]] = {}
    is_copy: ClassVar[bool] = False  # its rate is a link's, and is compared by route
    # An application prepares its input on the CPU, and is `not_run` if it is skipped.
    is_application: ClassVar[bool] = False
    # The fields of `Identity` that its physical floor needs. Without them, a finding says so.
    floor_needs: ClassVar[tuple[str, ...]] = ()
    samples_instant_power: ClassVar[bool] = False
    # It shares the seed of the stage before it, so that adding it leaves the later ones their data.
    shares_seed: ClassVar[bool] = False
    needs_idle_cpu: ClassVar[bool] = False  # no other stage may be prepared while it runs

    # Profiles and names

    @classmethod
    def subtypes(cls) -> tuple[type["StageSpec"], ...]:
        """Return every stage type. The codec chooses among them by `kind`."""
        from .stage_types import stage_types

        return stage_types()

    @classmethod
    def catalog(cls) -> Mapping[str, str]:
        """Return each word that a profile may give as `kind`, with what it does."""
        return {cls.kind: cls.about}

    @classmethod
    def from_profile(cls, kind: str, entry: Any) -> tuple["StageSpec", ...]:
        """Parse one entry of a profile. Its variants share its duration."""
        parsers = {**COMMON_KEYS, **cls.profile_keys}
        if cls.variant_key:
            parsers[cls.variant_key] = cls._parse_variants
        given = fields(entry, parsers, ["duration"])
        duration_s = given.pop("duration")
        if not cls.variant_key:
            return (cls(duration_s, **given),)
        variants = given.pop(cls.variant_key, cls.default_variants())
        share_s = duration_s / len(variants)
        return tuple(cls(share_s, **given, **{cls.variant_key: each}) for each in variants)

    @classmethod
    def _parse_variants(cls, listed: Any) -> tuple[Any, ...]:
        is_all = values.word(listed) == "all"
        return cls.variants if is_all else values.several(cls.parse_variant)(listed)

    @classmethod
    def parse_variant(cls, value: Any) -> Any:
        return values.choice(cls.variants)(value)

    @classmethod
    def default_variants(cls) -> tuple[Any, ...]:
        return cls.variants

    @classmethod
    def each_variant(cls, duration_s: float = 1) -> tuple["StageSpec", ...]:
        """Return a stage for each name that does not depend on the operator's input."""
        if not cls.variant_key:
            return (cls(duration_s),)
        return tuple(cls(duration_s, **{cls.variant_key: each}) for each in cls.variants)

    @classmethod
    def has_name(cls, name: str) -> bool:
        """Return True if a stage of this type could have that name."""
        return cls.profile_kind_of(name) == cls.kind

    @staticmethod
    def profile_kind_of(name: str) -> str:
        """Return the first part of a stage's name, which all of its variants and inputs share."""
        return name.partition("-")[0]

    @classmethod
    def selectors(cls) -> tuple[str, ...]:
        """Return the words with which `--stages` selects several stages of this type."""
        return (cls.kind,)

    @classmethod
    def rate_names(cls, declared: Collection[str]) -> list[str]:
        """Return the names that `expected_rates` may have. `declared` are those that it has."""
        return [spec.stage_name() for spec in cls.each_variant() if spec.rate_unit]

    @classmethod
    def left_out(cls, planned: Collection[str]) -> str | None:
        """Say what a run with the stages of these names did not test."""
        if not any(map(cls.has_name, planned)):
            return f"{cls.kind}: {cls.about}"
        names = (spec.stage_name() for spec in cls.each_variant())
        return ", ".join(name for name in names if name not in planned) or None

    @property
    def profile_kind(self) -> str:
        """Return its key in `catalog`."""
        return self.kind

    def stage_name(self, capability: int = MODERN_CAPABILITY) -> str:
        """Return the name under which records and reports know it."""
        variant = f"-{getattr(self, self.variant_key)}" if self.variant_key else ""
        return f"{self.kind}{variant}"

    def selected_by(self, capability: int = MODERN_CAPABILITY) -> set[str]:
        """Return each word, in lower case, with which a user may select this stage."""
        name = self.stage_name(capability).lower()
        return {self.selectors()[0], name, self.profile_kind_of(name)}

    def when_selected(self) -> "StageSpec":
        """Return what the stage becomes if any word of `--stages` selects it."""
        return self

    def when_named(self) -> "StageSpec":
        """Return what the stage becomes if `--stages` gives its whole name."""
        return self

    def changed_settings(self) -> dict[str, object]:
        """Return the keys of its profile entry that change its work, and are not the default."""
        defaults = vars(type(self))
        return {
            key: value
            for key, value in vars(self).items()
            if key in self.profile_keys and key not in self.keys_a_retest_may_change
            if value != defaults.get(key, value)
        }

    def covers(self, other: "StageSpec", capability: int) -> bool:
        """Return True if it does the work of `other`, or does that work over all free memory."""
        ignored = ("duration_s", self.variant_key, *self.keys_a_retest_may_change)
        return self.stage_name(capability) == other.stage_name(capability) and all(
            key in ignored or value in (getattr(other, key), ALL_FREE)
            for key, value in vars(self).items()
        )

    # Running

    def skip_reason(self, capability: int | None, gpus: int) -> str | None:
        """Say why such a GPU, in a run of so many, cannot run this stage."""
        return None

    @property
    def refuses_unfit_gpu(self) -> bool:
        """Return True if a `skip_reason` refuses the whole run, because the user asked for it."""
        return False

    @property
    def is_essential(self) -> bool:
        """Return True if a GPU whose worker turns out to be unable to run it may not pass."""
        return False

    def turns(self, gpus: int) -> int:
        """Return the number of GPUs that share its duration by running it one after another."""
        return 1

    @property
    def has_noisy_measures(self) -> bool:
        """Return True if other work on the server can spoil them. A loss is then measured again."""
        return False

    def for_gpus(self, gpus: int) -> tuple["StageSpec", ...]:
        """Return the stages that it becomes in a run of so many GPUs."""
        return (self,)

    def sharing_gpus(self, ranks: int) -> "StageSpec":
        """Return what it becomes in a test that puts so many ranks on each GPU."""
        return self

    def has_ranks(self, gpus: int) -> bool:
        """Return True if, in a run of so many GPUs, NCCL ranks run it instead of its runner."""
        return self.scope == "host_gpus" and not self.skip_reason(None, gpus)

    def collectives(self, largest_bytes: int) -> tuple[Collective, ...]:
        """Return the work of its ranks."""
        return ()

    @property
    def host_loads(self) -> tuple["StageSpec", ...]:
        """Return the stages of the scope `host` that run at once in it. See stages/host_load.py."""
        return (self,) if self.scope == "host" else ()

    @property
    def peer_hop(self) -> int | None:
        """Return how many places on, among the run's GPUs, the GPU is that it copies to."""
        return None

    @property
    def starts_program(self) -> bool:
        """Return True if another process uses the GPU. Its runner then has `program_stage`."""
        return False

    @property
    def operator_command(self) -> tuple[str, ...]:
        """Return the operator's own command, whose results fleetburn never sees, if it runs one."""
        return ()

    @property
    def requirement(self) -> str | None:
        """Name the program or package that a host needs for it, beyond the usual runtime."""
        return None

    @property
    def source_inputs(self) -> tuple[str, ...]:
        """Return the files that it reads from the source code of its `requirement`."""
        return ()

    @property
    def input_file(self) -> str | None:
        """Return the path, on the host, of an input that the operator supplies."""
        return None

    @property
    def overrun_s(self) -> float:
        """Return how much longer than its duration it may take."""
        return 0.0

    def runner(self) -> ModuleType:
        """Import its runner, which may need NumPy and so is never loaded on the controller."""
        return importlib.import_module("..runner", type(self).__module__)

    # Judging

    @property
    def rate_unit(self) -> str:
        """Return the unit of its rate, or an empty text if it has no rate."""
        return ""

    @property
    def proves_gpu_use(self) -> bool:
        """Return False if only the GPU's utilisation can show that the work ran there."""
        return True

    @classmethod
    def tolerance_class(cls, workload: "Workload") -> ToleranceClass:
        if workload.noisy:
            return ToleranceClass.NOISY
        return ToleranceClass.COPY if cls.is_copy else ToleranceClass.STEADY

    @classmethod
    def ceilings(
        cls, gpu: "RatedGpu", workload: "Workload", clocks: Clocks, limits: "Limits"
    ) -> list[Ceiling]:
        """Return what the hardware could have done. None may fall as a clock rises."""
        return []

    @classmethod
    def share_of_known_rate(cls, workload: "Workload") -> float:
        """Return the least share of the known rate that a healthy GPU has with these settings."""
        return float(workload.standard)

    @classmethod
    def light_operands(cls, workload: "Workload") -> str:
        """Name its operands if they draw less power than the default ones, and may be faster."""
        return ""

    # Selftest and simulation

    @classmethod
    def selftest_stages(cls, duration_s: float) -> tuple["StageSpec", ...]:
        return cls.each_variant(duration_s)

    @property
    def has_operands(self) -> bool:
        """Return True if the selftest can inject a fault into an input, as well as a result."""
        return True

    def simulated_rate(self, card: "SimulatedCard") -> float:
        """Return the rate of a healthy simulated card, in `rate_unit`."""
        return 1.0

    def simulated_measures(self, card: "SimulatedCard", speed: float) -> tuple["Measure", ...]:
        """Return what replaces its program's measures on a card with that share of its speed."""
        return ()

    @property
    def simulated_batches(self) -> int | None:
        """Return how many batches must fit in its duration on a simulated GPU, if that is fixed."""
        return None


def total_seconds(stages: Iterable[StageSpec]) -> float:
    return sum(stage.duration_s for stage in stages)


def scaled(stages: Sequence[StageSpec], total_s: float) -> tuple[StageSpec, ...]:
    factor = total_s / total_seconds(stages)
    return tuple(replace(stage, duration_s=stage.duration_s * factor) for stage in stages)
