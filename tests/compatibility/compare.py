"""Finds what today's code has removed or changed of a release's output. It may add to it."""

import math
from collections import Counter
from pathlib import Path

import yaml

ABSENT = "absent"
_PROSE = ("message", "advice")
_CORRECTIONS = Path(__file__).with_name("corrections.yml")


def changes(released, today, path=""):
    """Return today's value by the path of each released one that differs."""
    if isinstance(released, dict) and isinstance(today, dict):
        pairs = [(key, value, today.get(key, ABSENT)) for key, value in released.items()]
    elif isinstance(released, list) and isinstance(today, list):
        if len(released) != len(today):
            return {f"{path}/length".lstrip("/"): len(today)}
        pairs = zip(range(len(today)), released, today, strict=True)
    elif isinstance(released, float) and isinstance(today, float):
        # Python's versions add floats differently in the last bits.
        return {} if math.isclose(released, today, rel_tol=1e-12) else {path: today}
    else:
        same = released == today and isinstance(released, bool) == isinstance(today, bool)
        return {} if same else {path: today}
    found = {}
    for key, old, new in pairs:
        found |= changes(old, new, f"{path}/{key}".lstrip("/"))
    return found


def assert_kept(release, subject, released, today):
    """Fail unless the differences are exactly those that corrections.yml lists."""
    entries = (yaml.safe_load(_CORRECTIONS.read_text()) or {}).get(release.name, [])
    corrected = {}
    for entry in entries:
        assert entry["why"]
        corrected |= entry["changes"].get(subject, {})
    found = changes(released, today)
    listed = yaml.safe_dump({subject: found}, sort_keys=False, width=100)
    assert found == corrected, (
        f"Today's code differs from {release.name}. If that is a deliberate correction, "
        f"{_CORRECTIONS.name} must list exactly this:\n{listed}"
    )


def comparable_report(report):
    """Return report.json without its prose, in a form where one change is one difference.

    Findings are keyed by code and GPU, so that a new one does not shift the others.
    """
    hosts = {}
    for name, host in report["hosts"].items():
        findings, seen = {}, Counter()
        for finding in host["findings"]:
            label = finding["code"]
            if finding["gpu"] is not None:
                label += f"@{finding['gpu']}"
            seen[label] += 1
            if seen[label] > 1:
                label += f".{seen[label]}"
            findings[label] = finding | {key: isinstance(finding[key], str) for key in _PROSE}
        hosts[name] = host | {"findings": findings, "finding_order": " ".join(findings)}
    return report | {"hosts": hosts, "host_order": " ".join(hosts)}


def without_later_columns(released, today):
    """Cut today's record down to the released one's rows, since rows may gain values at the end."""

    def cut(old, new):
        if not (isinstance(old, list) and isinstance(new, list)):
            return new
        is_row = any(not isinstance(value, list) for value in old)
        kept = [cut(*pair) for pair in zip(old, new, strict=False)]
        return kept if is_row else kept + new[len(old) :]

    gpus = [
        new | {"stages": cut(old["stages"], new["stages"])}
        for old, new in zip(released["gpus"], today["gpus"], strict=True)
    ]
    tables = {key: cut(released[key], today[key]) for key in ("workloads", "ballots")}
    return today | tables | {"gpus": gpus}
