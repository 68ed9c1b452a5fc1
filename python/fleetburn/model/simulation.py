"""Describes a simulated host, its cards and their faults."""

from dataclasses import dataclass, field
from typing import Literal

from .matching import is_release
from .node.simulation import NodeFault

ModelName = Literal["h100", "h200", "b200", "gb200", "a100", "l40s", "l40", "a10g", "t4", "rtx4090"]
Corruption = Literal["bit", "nan", "always", "rounding"]
Library = Literal["cuda", "nvml"]
Moment = Literal["before", "during"]
ReadingName = Literal[
    "ecc_corrected",
    "ecc_uncorrected",
    "remap_pending",
    "remap_failed",
    "pcie_width",
    "pcie_generation",
    "pcie_replays",
    "power_limit_w",
    "recovery_action",
    "mig",
    "busy",
    "core_c",
    "memory_c",
    "ecc_mode",
    "sram_worn_out",
    "retired_pages",
    "retirement_pending",
    "repair_pending",
    "inforom_corrupt",
    "pcie_corrected",
    "pcie_bad_packets",
    "pcie_nonfatal",
    "pcie_fatal",
    "nvlinks",
    "nvlink_errors",
    "nvlink_recoveries",
    "fabric_ready",
    "nvlink_uncorrected",
    "fabric_health",
    "fabric_health_mask",
    "c2c_links",
    "c2c_errors",
    "margin_c",
]


@dataclass(frozen=True)
class SimulatedCard:
    name: str
    pci_id: str
    capability: int
    multiprocessors: int
    memory_gib: int
    power_w: float
    clock_mhz: float  # under load
    max_clock_mhz: float
    memory_clock_mhz: float
    memory_bus_bits: int
    pcie_generation: int
    fp16_tflops: float
    fp32_tflops: float
    fp64_tflops: float
    memory_gbs: float
    hbm: bool = False  # only such cards have a memory temperature, MIG and NVLink
    data_centre: bool = True  # the others have no serial number and no ECC

    @property
    def fma_tflops(self) -> float:
        return 1.26 * self.fp32_tflops

    @property
    def nvlinks(self) -> int | None:
        return (18 if self.capability >= 90 else 12) if self.hbm else None

    @property
    def c2c_links(self) -> int | None:
        return 5 if "GB200" in self.name else None

    @property
    def c2c_gbs(self) -> float | None:
        """Return the one-way speed of a superchip's link to its CPU."""
        return round(44.712 * self.c2c_links, 1) if self.c2c_links else None

    @property
    def pcie_gbs(self) -> float:
        return 50 * 2.0 ** (self.pcie_generation - 5)


@dataclass(frozen=True)
class GpuFault:
    gpu: int | None  # None: all
    driver: str | None = field(default=None, kw_only=True)  # only under this branch or version


@dataclass(frozen=True)
class Slow(GpuFault):
    factor: float
    stage: str | None = None
    peer: int | None = None  # only in copies to this GPU
    kind: Literal["slow"] = "slow"


@dataclass(frozen=True)
class Spell(GpuFault):
    """Other guests of the server slow a stage for a while."""

    factor: float
    duration: float  # seconds of this GPU's load, from the start of the stage
    stage: str | None = None
    kind: Literal["spell"] = "spell"


@dataclass(frozen=True)
class Corrupt(GpuFault):
    how: Corruption = "bit"
    stage: str | None = None
    peer: int | None = None
    kind: Literal["corrupt"] = "corrupt"


@dataclass(frozen=True)
class Throttle(GpuFault):
    bits: int
    share: float = 1.0
    kind: Literal["clock_event"] = "clock_event"


@dataclass(frozen=True)
class Hang(GpuFault):
    library: Library = "cuda"
    when: Moment = "during"
    kind: Literal["hang"] = "hang"


@dataclass(frozen=True)
class Crash(GpuFault):
    kind: Literal["crash"] = "crash"


@dataclass(frozen=True)
class Lost(GpuFault):
    when: Moment = "during"
    kind: Literal["lost"] = "lost"


@dataclass(frozen=True)
class Xid(GpuFault):
    code: int
    when: Moment = "during"
    kind: Literal["xid"] = "xid"


@dataclass(frozen=True)
class LogLine(GpuFault):
    line: str  # {gpu} and {port} stand for PCI addresses
    count: int = 1
    when: Moment = "during"
    kind: Literal["log_line"] = "log_line"


@dataclass(frozen=True)
class ReadingFault(GpuFault):
    name: ReadingName
    before: float | None  # None: unsupported
    after: float | None
    healthy_before: bool = False  # start from the model's own value, whatever `before` says
    kind: Literal["reading"] = "reading"


@dataclass(frozen=True)
class NicFault:
    nic: int | None  # None: all
    kind: Literal["slow", "down", "flap", "errors", "corrupt", "hang", "degraded"]
    factor: float = 1.0  # of a slow one
    gpudirect: bool = False  # only traffic from GPU memory has it, so perftest does not
    rate: float | None = None  # the line rate of a degraded one, in Gb/s
    width: int | None = None


@dataclass(frozen=True)
class SimulatedLink:
    """Says how a simulated port, with the GPU behind it, treats traffic."""

    faults: tuple[NicFault, ...] = ()
    uplink: float = 1.0  # scales its traffic to hosts on other switches
    seed: int = 0


Fault = Slow | Corrupt | Throttle | Hang | Crash | Lost | Xid | LogLine | ReadingFault | Spell


@dataclass(frozen=True)
class Simulation:
    models: tuple[ModelName, ...]  # one a GPU
    speed: float = 1.0
    seed: int = 0
    faults: tuple[Fault, ...] = ()
    driver: str = "simulated"
    vbios: str = "simulated"
    kernel_log: bool = True  # whether it can be read
    serials: tuple[str, ...] = ()  # one a GPU; otherwise the host's name and the index give them
    real_kernel_log: bool = False  # whether the log also has the lines of the machine's /dev/kmsg
    nics: int = 0  # named mlx5_0 and so on; NIC n serves GPU n
    switch: str | None = None  # stands in for `Plan.switch`
    uplink: float = 1.0
    nic_faults: tuple[NicFault, ...] = ()
    real_ports: bool = False  # the machine's own ports are read, and perftest really runs
    node_faults: tuple[NodeFault, ...] = ()
    real_node: bool = False  # the machine's own CPUs, memory, drives and BMC are read and loaded

    def faults_of(self, gpu: int) -> tuple[Fault, ...]:
        own = (fault for fault in self.faults if fault.gpu in (None, gpu))
        return tuple(f for f in own if f.driver is None or is_release(self.driver, f.driver))

    def faults_of_nic(self, nic: int) -> tuple[NicFault, ...]:
        return tuple(fault for fault in self.nic_faults if fault.nic in (None, nic))

    def hangs_at_start(self, gpu: int, library: Library) -> bool:
        hangs = (fault for fault in self.faults_of(gpu) if isinstance(fault, Hang))
        return any((hang.library, hang.when) == (library, "before") for hang in hangs)
