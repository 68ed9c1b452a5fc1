"""Stores the folder of an upgrade that a release halted, and restores it on any machine."""

import hashlib
import json
import lzma
import sys
from pathlib import Path

from support.commands import read_json
from support.site import Site

LIMITS = {"regression_rate_percent": 4}


def on_570(*faults):
    return {"burnin_simulate": {"speed": 100, "driver": "570.172.08", "faults": list(faults)}}


def upgrade_site(folder):
    site = Site(folder)
    site.variables |= on_570() | {
        "nvidia_driver_version": 580,
        "burnin_poll_interval": 1,
        "burnin_report_bug_report_timeout": 0,
    }
    return site


def standings(site):
    hosts = read_json(site.run_dir / "upgrade.json")["hosts"]
    return {name: host["standing"] for name, host in hosts.items()}


def halt(version, folder):
    """Run an upgrade in which the canary b gets slower, and return its folder's files, packed."""
    site = upgrade_site(folder)
    slow = {"gpu": "all", "kind": "slow", "factor": 0.94, "driver": 580}
    hosts = {"a": {}, "b": on_570(slow), "c": {}}
    site.hosts(hosts, driver_upgrade_canaries=2, burnin_report_limits=LIMITS)
    assert version.play(site, "driver_upgrade").status != 0
    files = {
        path.relative_to(site.run_dir).as_posix(): path.read_text()
        for path in sorted(site.run_dir.rglob("*"))
        if path.is_file() and path.suffix not in (".html", ".gz")
    }
    text = json.dumps(files)
    for placeholder, value in _local_values(site).items():
        text = text.replace(value, placeholder)
    return lzma.compress(text.encode())


def restore(packed, site):
    text = lzma.decompress(packed).decode()
    for placeholder, value in _local_values(site).items():
        text = text.replace(placeholder, value)
    for name, content in json.loads(text).items():
        (site.run_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (site.run_dir / name).write_text(content)


def _local_values(site):
    machine_id = Path("/etc/machine-id")
    content = machine_id.read_bytes() if machine_id.exists() else b""
    return {
        "@FOLDER@": str(site.folder),
        "@PYTHON@": sys.executable,
        "@MACHINE@": hashlib.sha256(content).hexdigest()[:16],
    }
