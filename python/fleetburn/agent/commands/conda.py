"""Installs conda packages for the collection's `applications` module, with py-rattler.

It is given each file's name and digest, so it reads no index and solves no dependencies.
"""

import argparse
import asyncio
import os
import re
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.exceptions import InstallerError


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--channel", default="conda-forge", help="a name, a URL or a folder")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("packages", help="the text of a file in requirements/conda")
    options = parser.parse_args()
    # rattler's threads crash an interpreter that shuts down in the usual way.
    try:
        _install(options.channel, options.prefix, options.packages.splitlines())
    except InstallerError as error:
        lines = str(error).splitlines()
        print(lines[0], lines[-1].removeprefix("Caused by: "), sep=": ", file=sys.stderr)
        os._exit(1)
    os._exit(0)


def _install(channel: str, prefix: Path, lines: list[str]) -> None:
    url = rattler.Channel(channel).base_url.rstrip("/")
    records = [_record(url, *line.split()) for line in lines if not line.startswith("#")]
    prefix.mkdir(parents=True, exist_ok=True)
    # With the cache on the same disk, the files are linked and not copied.
    with tempfile.TemporaryDirectory(dir=prefix, ignore_cleanup_errors=True) as cache:
        asyncio.run(rattler.install(records, prefix, Path(cache), show_progress=False))


def _record(channel: str, sha256: str, path: str) -> rattler.RepoDataRecord:
    subdir, file_name = path.split("/")
    name, version, build = re.sub(r"\.(conda|tar\.bz2)$", "", file_name).rsplit("-", 2)
    package = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(sha256)
    )
    return rattler.RepoDataRecord(package, file_name, f"{channel}/{path}", channel)
