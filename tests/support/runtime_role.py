"""Runs the role burnin_runtime alone."""

import json
import re
import subprocess
from base64 import b64decode

# pip would compile thousands of modules that are never imported.
NO_BYTECODE = {"PIP_COMPILE": "false"}

# The role calls only these two functions of the driver.
DRIVER = (
    "int cuInit(int flags) { return 0; } int cuDriverGetVersion(int* v) { *v = 12040; return 0; }"
)


def stand_in_driver(folder):
    """Build a fake libcuda, and return the environment in which a host finds it."""
    build = ["cc", "-shared", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(build, input=DRIVER, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(folder)}


def runtime_play(hosts="all", **keywords):
    """Return a play that runs the role and prints its result, for `registered` to read."""
    results = "ansible_play_hosts | map('extract', hostvars, '__burnin_runtime')"
    text = f"registered={{{{ dict(ansible_play_hosts | zip({results})) | to_json | b64encode }}}}"
    return {
        "hosts": hosts,
        "gather_facts": False,
        "ignore_errors": True,
        "environment": "{{ host_environment | default({}) }}",
        "roles": ["fleetburn.gpu.burnin_runtime"],
        "tasks": [{"debug": {"msg": text}, "run_once": True}],
        **keywords,
    }


def registered(output):
    plays = (json.loads(b64decode(text)) for text in re.findall(r'registered=(\S+)"', output))
    return {host: result for play in plays for host, result in play.items()}
