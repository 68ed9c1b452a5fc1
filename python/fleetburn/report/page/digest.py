"""What the page needs of one record, small enough to keep for a thousand hosts."""

from dataclasses import dataclass

from ...record import Record
from ...verdict.limits import Limits


@dataclass(frozen=True)
class HostDigest:
    profile: str | None


def digest(record: Record, limits: Limits) -> HostDigest:
    return HostDigest(record.plan.profile if record.plan else None)
