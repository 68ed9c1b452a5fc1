"""Writes tests/data/release-VERSION from a released commit, by running that commit's own code.

    PYTHONPATH=python:tests python -m compatibility.freeze COMMIT

It makes only the parts that the folder lacks, so it never changes a fixture.
"""

import json
import lzma
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from compatibility import halted_upgrade, observe
from compatibility.make_runs import RunMaker
from compatibility.versions import Release
from support.commands import DATA, ROOT, read_json

_SOURCE = [
    "python",
    "plugins",
    "roles",
    "playbooks",
    "meta",
    "requirements",
    "galaxy.yml",
    "pyproject.toml",
]


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True).stdout


def stored_runs(version, scratch):
    """Return the report of every run in tests/data, and its older records in the newest format."""
    found = {}
    for run in sorted(records.parent for records in DATA.rglob("records")):
        name = run.relative_to(DATA).as_posix()
        done = version.command("fleetburn", "report", ".", "--json", cwd=run)
        formats = {path.stem: read_json(path)["format"] for path in run.glob("records/*")}
        records = observe.records(version, run, sorted(formats), scratch / name)
        converted = {host: new for host, new in records.items() if new["format"] != formats[host]}
        found[name] = {"status": done.status, "report": json.loads(done.out), "records": converted}
    return found


def surface(version, release, inputs, commit, scratch):
    def folder():
        return Path(tempfile.mkdtemp(dir=scratch))

    assert observe.check_variables(version, inputs["variables"], folder()).status == 0
    manual = git("show", f"{commit}:docs/findings.md").decode()
    tables = re.findall(r"^\| Code \|.*?\n\n", manual, re.MULTILINE | re.DOTALL)
    return {
        "inputs": inputs,
        "flags": observe.flags(version),
        "commands": {
            name: observe.call(version, line, inputs["files"], release, folder())
            for name, line in inputs["commands"].items()
        },
        "api": observe.api(version),
        "profiles": observe.profiles(version),
        "finding codes": sorted({*re.findall(r"^\| `(\w+)`", "".join(tables), re.MULTILINE)}),
        "collection": observe.collection(version),
        "facts and metrics": observe.facts_and_metrics(version, folder()),
        "default wheels": observe.default_wheels(version, folder()),
    }


def freeze(commit, scratch):
    number = yaml.safe_load(git("show", f"{commit}:galaxy.yml"))["version"]
    release = Release(DATA / f"release-{number}")
    release.folder.mkdir(exist_ok=True)
    inputs = yaml.safe_load(Path(__file__).with_name("inputs.yml").read_text())

    if not (path := release.folder / "source.tar.xz").exists():
        path.write_bytes(lzma.compress(git("archive", commit, *_SOURCE), preset=9))
    version = release.unpack(scratch / "collections")
    if not (path := release.folder / "runs").exists():
        RunMaker(version, scratch, path).make_all(inputs["files"]["limits.yml"])
    if not (path := release.folder / "stored-runs.json.xz").exists():
        path.write_bytes(lzma.compress(json.dumps(stored_runs(version, scratch)).encode()))
    if not (path := release.folder / "halted-upgrade.json.xz").exists():
        path.write_bytes(halted_upgrade.halt(version, Path(tempfile.mkdtemp(dir=scratch))))
    if not (path := release.folder / "surface.json").exists():
        text = json.dumps(surface(version, release, inputs, commit, scratch), indent=1)
        path.write_text(f"{text}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        freeze(sys.argv[1], Path(temporary))
