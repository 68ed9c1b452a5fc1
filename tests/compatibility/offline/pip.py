"""Stands in for `pip download` with pinned versions. It writes wheels that have only metadata."""

import re
import sys
import zipfile

options = dict(each[2:].split("=", 1) for each in sys.argv if re.match(r"--.*=", each))
for each in sys.argv:
    if pinned := re.fullmatch(r"(\w[\w.-]*)(?:\[.*\])?==([\w.]+)(?:;.*)?", each):
        stem = f"{pinned[1].replace('-', '_')}-{pinned[2]}"
        tags = f"{options['abi']}-{options['abi']}-{options['platform']}"
        with zipfile.ZipFile(f"{options['dest']}/{stem}-{tags}.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", f"Name: {pinned[1]}\n")
