"""All that is kept of a record once the rules that need no other have seen it."""

from dataclasses import dataclass

from ..model.finding import Finding
from ..model.record import Record
from ..model.report import HostReport
from .baseline.host import HostComparison
from .rates.host_rates import HostSpeeds
from .rules.vote import Votes


@dataclass(frozen=True)
class Examined:
    outline: Record
    findings: tuple[Finding, ...]
    figures: HostReport
    speeds: HostSpeeds
    votes: Votes
    baseline: HostComparison | None = None

    @property
    def host(self) -> str:
        return self.outline.host
