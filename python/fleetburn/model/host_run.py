"""Summarises one host's judged burn, so that many runs can be weighed without their records.

A retest stores these in earlier-results.json, so a new field needs a default.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

from .codes import Code
from .finding import Finding, Part, Verdict, verdict_of
from .limits import Limits
from .plan import Plan
from .ports import LinkLayer
from .seen_node import LoadedStage, SeenNode

# What a rule compared the GPU with to find a fault. A retest without that cannot see the fault.
Comparison = Literal["nothing", "host", "fleet", "baseline"]
# These are about the network even if they name no part, as when a host has too few ports.
_OF_THE_NETWORK = ("port_errors", "port_link", "suspect", "switch", "tcp_fallback")
# Likewise for the rest of the node, as when a machine check does not say on which CPU it was.
_OF_THE_NODE: tuple[Code, ...] = (
    "adapter",
    "bmc_event",
    "cpu_throttle",
    "drive",
    "fan",
    "firmware_error",
    "host_memory",
    "inlet_temperature",
    "lockup",
    "machine_check",
    "part_missing",
    "platform_setting",
    "power_supply",
)
_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}(\.[0-7])?", re.IGNORECASE)


def is_node_part(part: Part) -> bool:
    """Return False for a GPU, a port or a switch. An adapter as a whole goes by its address."""
    if part.kind == "nic":
        return bool(_PCI_ADDRESS.fullmatch(part.name))
    return part.kind not in ("gpu", "switch")


def is_about_node(finding: Finding) -> bool:
    """Return True if it is about a CPU, a DIMM, a drive, an adapter, the board or the chassis."""
    return finding.code in _OF_THE_NODE or bool(finding.part and is_node_part(finding.part))


def is_about_network(finding: Finding) -> bool:
    """Return True if it is about a port or a switch, and so says nothing against a GPU."""
    if is_about_node(finding):
        return False
    return finding.code in _OF_THE_NETWORK or bool(finding.part and finding.part.kind != "gpu")


def may_concern_gpus(finding: Finding) -> bool:
    """Return True if it is about a GPU, or about its host as a whole."""
    return not (is_about_network(finding) or is_about_node(finding))


def port_name(finding: Finding) -> str | None:
    part = finding.part
    return part.name if part and part.kind == "nic" and not is_about_node(finding) else None


@dataclass(frozen=True)
class Card:
    """Identifies a GPU, and the slot that it was in."""

    key: str  # its UUID, or its host and slot if the UUID is a placeholder
    index: int
    name: str
    uuid: str
    serial: str | None = None
    pci_address: str | None = None
    module: int | None = None
    pci_id: str | None = None
    capability: int | None = None
    core_limit_c: float | None = None
    memory_limit_c: float | None = None

    @property
    def slot(self) -> str:
        """Prefer the address, since the indexes shift when a card goes missing."""
        return self.pci_address or str(self.index)

    @property
    def label(self) -> str:
        return f"serial {self.serial}" if self.serial else self.uuid


@dataclass(frozen=True)
class CardWork:
    """Says how much of the plan a GPU ran, and what that could not have shown."""

    finished: bool
    skipped: tuple[str, ...] = ()
    # Those of `skipped` that it would have run if all of the host's GPUs had taken part.
    left_out: tuple[str, ...] = ()
    blind_spots: tuple[str, ...] = ()  # keys; see verdict/standing/blind_spots.py
    lone_votes: tuple[str, ...] = ()  # the stages whose checksums no identical GPU also gave
    # The known checksums that it got right, and those that it got wrong, as "DIGEST of STAGE".
    gave_known: tuple[str, ...] = ()
    missed_known: tuple[str, ...] = ()
    # The stages in which it missed one, and no comparison with other GPUs could show more.
    judged_by_known: tuple[str, ...] = ()


@dataclass(frozen=True)
class CardFigures:
    rates: dict[str, float]  # the lowest mean, by stage
    dips: dict[str, float]  # the worst sustained rate, where it is well below that mean
    power_limit_w: float | None
    mean_power_w: float | None
    peak_core_c: float | None
    peak_memory_c: float | None
    wrong: int
    new_errors: dict[str, int]  # by how much each counter of `Health` grew, if it was read
    lifetime_errors: dict[str, int]  # the counters that no reset clears, if they were read


@dataclass(frozen=True)
class SeenPort:
    """Identifies a port, and says how a run found its link."""

    name: str
    link_layer: LinkLayer
    rail: int | None  # None if it carries no GPU traffic
    guid: str | None = None
    serial: str | None = None
    pci_address: str | None = None
    model: str | None = None
    is_up: bool | None = None
    line_rate_gbps: float | None = None  # these three are the lowest that were read
    width: int | None = None
    pcie_gbps: int | None = None
    has_counters: bool = False
    is_unused: bool = False  # it is on a rail, but was never up, and no rule expected it to be

    @property
    def slot(self) -> str:
        """Prefer the address, since the names shift when an adapter goes missing."""
        number = self.name.partition(":")[2]
        return f"{self.pci_address} {number}" if self.pci_address and self.is_rdma else self.name

    def is_other_adapter(self, other: "SeenPort") -> bool:
        """Compare only what both runs could read, since a serial number may need root."""
        pairs = (self.guid, other.guid), (self.serial, other.serial)
        return any(own and theirs and own != theirs for own, theirs in pairs)

    @property
    def is_used(self) -> bool:
        return self.rail is not None and not self.is_unused

    @property
    def is_rdma(self) -> bool:
        return self.link_layer != "ethernet"

    @property
    def part(self) -> Part:
        return Part("nic", self.name, self.serial, self.guid)


@dataclass(frozen=True)
class PassedTraffic:
    """Says how a port passed a test of the fabric."""

    port: str
    gbps: float
    over_rdma: bool


@dataclass(frozen=True)
class RunFinding:
    finding: Finding
    needs: Comparison = "nothing"
    other_hosts: int = 0  # of its run that had the same code, and so are no sound peers


@dataclass(frozen=True)
class Machine:
    gpu_count: int = 0  # that the driver listed, tested or not
    server_model: str | None = None
    server_serial: str | None = None
    driver: str | None = None
    rack: str | None = None
    ports: tuple[SeenPort, ...] | None = None  # None if they were not read
    switch: str | None = None
    node: SeenNode = field(default_factory=SeenNode)

    @property
    def is_of_first_release(self) -> bool:
        """Return what `Record.is_of_first_release` does."""
        return self.ports is None and not (self.node.read or self.node.unread)


@dataclass(frozen=True)
class HostRun:
    host: str
    run: str  # the folder
    at: float  # when it began, by the controller's clock if that is known
    burn: float | None  # when it began by the host's clock, or None if the record cannot say
    ended: bool  # its record is the final one
    simulated: bool | None  # None if nothing is known of it but the host's name
    plan: Plan | None
    limits: Limits
    machine: Machine
    cards: tuple[Card, ...]
    work: tuple[CardWork, ...]  # one for each card
    findings: tuple[RunFinding, ...] = ()  # without `info`
    peer_hosts: int = 0  # the other hosts that it was compared with
    baseline_at: float | None = None  # when its baseline was taken
    not_covered: tuple[str, ...] = ()
    damage: str | None = None  # why its run folder cannot count as a pass
    # One for each card. They are bulky, so the index leaves them out unless they are asked for.
    figures: tuple[CardFigures, ...] = ()
    units: dict[str, str] = field(default_factory=dict)  # of the figures' rates, by stage
    traffic: tuple[PassedTraffic, ...] = ()
    # The rate between its switch and others, on the slowest rail. None if no pair left it.
    uplink_gbps: float | None = None
    predates: tuple[str, ...] = ()  # the stages that its built-in profile has gained since it ran
    loads: tuple[LoadedStage, ...] = ()
    # By component, the other hosts of its server model that had a reading of it.
    node_peers: dict[str, int] = field(default_factory=dict)

    @property
    def burn_id(self) -> float:
        """Return a value that is equal for the copies of this host's burn in several folders."""
        return self.burn or self.at

    @property
    def verdict(self) -> Verdict:
        severities = [each.finding.severity for each in self.findings]
        return verdict_of([*severities, "incomplete"] if self.damage else severities)

    @property
    def is_fabric(self) -> bool:
        return bool(self.plan and self.plan.fabric)

    @property
    def loads_only_node(self) -> bool:
        """Return True if all of its stages leave the GPUs idle."""
        stages = self.plan.stages if self.plan else ()
        return bool(stages) and all(spec.scope == "host" for spec in stages)

    @property
    def burns_gpus(self) -> bool:
        stages = self.plan.stages if self.plan else ()
        return any(spec.scope != "host" for spec in stages)

    @property
    def shares_gpus(self) -> bool:
        """Return True for a run whose NCCL ranks shared a GPU, which only tests fleetburn."""
        return bool(self.plan and self.plan.shared_gpu_ranks)

    @property
    def findings_about_gpus(self) -> list[Finding]:
        return [each.finding for each in self.findings if may_concern_gpus(each.finding)]

    def loaded(self, stage: str) -> LoadedStage | None:
        return next((each for each in self.loads if each.name == stage), None)

    @property
    def used_ports(self) -> list[SeenPort]:
        return [port for port in self.machine.ports or () if port.is_used]

    def traffic_of(self, port: SeenPort) -> PassedTraffic | None:
        return next((each for each in self.traffic if each.port == port.name), None)

    @property
    def has_all_gpus(self) -> bool:
        return 0 < self.machine.gpu_count <= len(self.cards)

    def card_at(self, index: int | None) -> Card | None:
        return next((card for card in self.cards if card.index == index), None)

    def work_of(self, card: Card) -> CardWork:
        return self.work[self.cards.index(card)]

    def figures_of(self, card: Card) -> CardFigures | None:
        return self.figures[self.cards.index(card)] if self.figures else None
