"""For tests that burn a simulated host with the fixture `burn_arguments`."""

import os
import tarfile
from pathlib import Path

from fleetburn.store.records import read_record

from .commands import read_json, start_fleetburn

ONE_STAGE = ["--stages", "gemm-bf16"]  # one worker a GPU, where the whole profile starts three


def reading(name, **values):
    return {"kind": "reading", "name": name, **values}


def the_host(tmp_path):
    (host,) = read_json(tmp_path / "run/report.json")["hosts"].values()
    return host


def started(arguments, **more):
    process = start_fleetburn(*arguments, **more)
    next(line for line in process.stdout if "checked" in line)
    return process


def the_record(tmp_path):
    (path,) = (tmp_path / "run/records").glob("[!.]*")
    return read_record(path)


def message_of(host, code):
    return " | ".join(finding["message"] for finding in host["findings"] if finding["code"] == code)


def bug_report_script(folder, body):
    """Returns a PATH on which nvidia-bug-report.sh runs this shell code."""
    script = folder / "nvidia-bug-report.sh"
    script.write_text(f"#!/bin/sh\n{body}\n")
    script.chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def unpacked(bundle):
    with tarfile.open(bundle) as archive:
        return {Path(m.name).name: archive.extractfile(m).read().decode() for m in archive}
