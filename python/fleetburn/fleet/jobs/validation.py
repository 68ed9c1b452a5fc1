"""Refuses a run that could not be reported, before any host is touched."""

import importlib.util
import sys
from collections.abc import Mapping

from ...errors import UsageError
from ...store import codec
from ..settings import Settings


def validate(settings: Mapping[str, Settings], refusals: Mapping[str, str]) -> None:
    """Raise one error for all hosts. `refusals` has the hosts whose variables are wrong."""
    if importlib.util.find_spec("junit_xml") is None:
        raise UsageError(
            f"the controller lacks junit-xml; run `{sys.executable} -m pip install junit-xml`"
        )
    if refusals:
        host, refusal = next(iter(refusals.items()))
        alike = list(refusals.values()).count(refusal)
        where = f" (for {host} and {alike - 1} more)" if alike > 1 else f" (for {host})"
        raise UsageError(refusal + where if alike < len(settings) + len(refusals) else refusal)
    host_by_shared_values = {
        (each.report_dir, each.report_fleet, each.report_baseline, codec.dumps(each.limits)): host
        for host, each in settings.items()
    }
    if len(host_by_shared_values) > 1:
        first, second, *_ = host_by_shared_values.values()
        raise UsageError(
            f"{first} and {second} differ in burnin_report_dir, burnin_report_fleet, "
            "burnin_report_baseline or their limits, such as burnin_report_tolerance; a fleet is "
            "judged as one, so set them for all hosts"
        )
