#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: runtime
short_description: Check a host's driver, and give it fleetburn and the packages that it needs
description:
  - Checks that the driver can run CUDA, stores the library as an archive named by its hash, and
    builds a virtual environment from wheels. A second run changes nothing.
  - Call it without options. Its action plugin sets them all, from the variables of the role
    C(fleetburn.gpu.burnin_runtime) and the files of this collection.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Checks the driver and Python, and installs nothing.
    support: full
options:
  state_dir:
    description: Where the runtime is kept on the host.
    type: path
    default: ~/.local/state/fleetburn
  archive:
    description: The library, as a Base64 zip file.
    type: str
    required: true
  cuda:
    description: The CUDA version that the driver must support. Without it, no driver is needed.
    type: int
  python:
    description: Use this interpreter, and install no packages.
    type: path
  requirements:
    description: The lines of a pip requirements file.
    type: list
    elements: str
    default: []
  pip_args:
    description: More arguments for C(pip install).
    type: list
    elements: str
    default: []
  pip_archive:
    description: A copy of pip, as a Base64 zip file, for a Python that has no C(ensurepip).
    type: str
"""

EXAMPLES = r"""
- name: Prepare the host
  fleetburn.gpu.runtime:
  register: runtime
"""

RETURN = r"""
python:
  description: The interpreter that runs burns.
  returned: success
  type: str
library:
  description: The path of the library's archive.
  returned: success
  type: str
problem:
  description: The kind of problem, such as V(driver) or V(no_gpu).
  returned: failure
  type: str
"""

import base64
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.state_dir import DEFAULT_STATE_DIR, locked, private_folder

PYTHON_VERSIONS = ("3.10", "3.11", "3.12", "3.13", "3.14")  # that the pinned wheels exist for
PROBE_TIMEOUT_S = 20
ERROR_LINES = 4


class Refusal(Exception):
    def __init__(self, message: str, problem: str = "driver") -> None:
        super().__init__(message)
        self.problem = problem


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def run(*command: str | Path, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    process = subprocess.Popen(
        [str(part) for part in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()  # and no wait, unlike subprocess.run: one stuck in the driver never ends
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def must(doing: str, *command: str | Path, timeout: float | None = None) -> str:
    done = run(*command, timeout=timeout)
    if done.returncode:
        lines = (done.stderr or done.stdout).strip().splitlines()[-ERROR_LINES:]
        raise Refusal(f"{doing}: {' '.join(lines)}")
    return done.stdout


def version_of(python: str) -> str:
    return run(python, "-c", "import sys; print('%d.%d' % sys.version_info[:2])").stdout.strip()


def given_python(name: str) -> str:
    python = shutil.which(name)
    if not python:
        raise Refusal(f"burnin_runtime_python: {name} is not a program on this host")
    if run(python, "-c", "import sys; print(sys.version_info >= (3, 10))").stdout.strip() != "True":
        raise Refusal(f"burnin_runtime_python: {name} is not Python 3.10 or newer")
    return str(Path(python).absolute())


def base_python() -> str:
    others = (shutil.which(f"python{version}") for version in PYTHON_VERSIONS)
    for python in filter(None, (sys.executable, *others)):
        if version_of(python) in PYTHON_VERSIONS:
            return python
    raise Refusal(
        f"it has Python {version_of(sys.executable)}; "
        f"install a version from {PYTHON_VERSIONS[0]} to {PYTHON_VERSIONS[-1]} beside it"
    )


def probe(python: str, library: Path, params: dict[str, Any]) -> None:
    checks = [f"--cuda={params['cuda'] or 0}", *["--packages"] * bool(params["python"])]
    try:
        answer = must("the check broke", python, library, "probe", *checks, timeout=PROBE_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return  # the burn has watchdogs, and can tell which GPU hangs
    problem = json.loads(answer.splitlines()[-1])
    if problem:
        raise Refusal(problem["detail"], problem["kind"])


def is_ready(venv: Path) -> bool:
    return (venv / "ready").exists() and (venv / "bin/python").exists()


def build_venv(venv: Path, base: str, params: dict[str, Any], scratch: Path) -> None:
    python, requirements = venv / "bin/python", scratch / "requirements.txt"
    requirements.write_text("\n".join(params["requirements"]))
    create = [base, "-m", "venv", "--clear", str(venv)]
    pip = ["-m", "pip"]
    if params["pip_archive"]:
        (scratch / "pip.zip").write_bytes(base64.b64decode(params["pip_archive"]))
        create, pip = [*create, "--without-pip"], [str(scratch / "pip.zip/pip")]
    elif run(base, "-c", "import ensurepip").returncode:
        raise Refusal("its Python lacks ensurepip; install the package python3-venv", "needs_pip")
    must("no virtual environment could be made", *create)
    options = ["--no-input", "--no-cache-dir", "--only-binary=:all:", "--disable-pip-version-check"]
    install = [*pip, "install", *options, *params["pip_args"], "--requirement", str(requirements)]
    must("pip failed; check the host's network, or set burnin_runtime_pip_args", python, *install)
    (venv / "ready").touch()


def carry_out(module: AnsibleModule) -> dict[str, Any]:
    params, scratch = module.params, Path(module.tmpdir)
    state_dir = Path(params["state_dir"]).absolute()
    base = given_python(params["python"]) if params["python"] else base_python()
    archive = base64.b64decode(params["archive"])
    (scratch / "library.zip").write_bytes(archive)
    probe(base, scratch / "library.zip", params)

    library = state_dir / "runtime" / f"fleetburn-{short_hash(archive)}.zip"
    venv = None
    if not params["python"]:
        contents = json.dumps([version_of(base), params["requirements"]]).encode()
        venv = state_dir / "runtime" / f"venv-{short_hash(contents)}"

    def library_is_there() -> bool:
        return library.exists() and library.read_bytes() == archive

    changed = not library_is_there() or bool(venv and not is_ready(venv))
    if changed and not module.check_mode:
        # Hosts that share a home folder may all be here at once.
        with locked(private_folder(state_dir, "runtime")):
            if not library_is_there():
                library.write_bytes(archive)
            if venv and not is_ready(venv):
                build_venv(venv, base, params, scratch)
    python = str(venv / "bin/python") if venv else base
    return {"changed": changed, "python": python, "library": str(library)}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state_dir": {"type": "path", "default": DEFAULT_STATE_DIR},
            "archive": {"required": True, "no_log": True},  # not secret, only long
            "cuda": {"type": "int"},
            "python": {"type": "path"},
            "requirements": {"type": "list", "elements": "str", "default": []},
            "pip_args": {"type": "list", "elements": "str", "default": []},
            "pip_archive": {"no_log": True},
        },
        supports_check_mode=True,
    )
    try:
        module.exit_json(**carry_out(module))
    except Refusal as refusal:
        module.fail_json(msg=str(refusal), problem=refusal.problem)
    except OSError as error:
        module.fail_json(msg=f"{error}; check burnin_state_dir and its disk", problem="not_run")


if __name__ == "__main__":
    main()
