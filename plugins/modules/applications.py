#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: applications
short_description: Give a host GROMACS, LAMMPS and LAMMPS's inputs
description:
  - Installs each in a folder of its own, which appears whole or not at all. A second run changes
    nothing.
  - A step of the role C(fleetburn.gpu.burnin_runtime), whose action plugin sets the options.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Says whether anything is missing, and downloads nothing.
    support: full
options:
  state_dir:
    description: Where the runtime is kept on the host.
    type: path
    default: ~/.local/state/fleetburn
  run:
    description: A word that is the same for all the hosts of one C(ansible-playbook).
    type: str
    required: true
  wanted:
    description:
      - The names of the programs, V(gromacs), V(lammps) or V(lammps_inputs).
      - Each has the text of a file in C(requirements/conda), which for the inputs is empty.
    type: dict
    required: true
  build_lammps:
    description: Whether LAMMPS's packages are a toolchain to build it with.
    type: bool
    default: false
  library:
    description: The path of the library's archive.
    type: path
    required: true
  installer:
    description: An interpreter that has py-rattler. The module asks for one if it needs it.
    type: path
  channel:
    description: The URL or the folder of a mirror of conda-forge.
    type: str
  lammps_source:
    description: The URL or the path of an archive of LAMMPS's source.
    type: str
"""

EXAMPLES = r"""
- name: Prepare the host, with what its application stages need
  fleetburn.gpu.runtime:
  vars:
    burnin_profile: applications
    burnin_runtime_applications: true
"""

RETURN = r"""
programs:
  description: The path of each of O(wanted).
  returned: success
  type: dict
"""

import hashlib
import json
import os
import platform
import shutil
from pathlib import Path
from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import lammps_build, lammps_source
from ..module_utils.programs import Refusal, must
from ..module_utils.state_dir import DEFAULT_STATE_DIR, check_folder, private_folder, use_own_home
from ..module_utils.venvs import Venvs

TITLES = {"gromacs": "GROMACS", "lammps": "LAMMPS", "lammps_inputs": "LAMMPS's inputs"}


class NeedsInstaller(Exception):
    """The action plugin must call again, and name one."""


class Installation:
    def __init__(self, module: AnsibleModule) -> None:
        self.module, self.params = module, module.params
        self.state_dir = Path(self.params["state_dir"]).absolute()
        self.changed = False

    def carry_out(self) -> dict[str, str]:
        ways = {"gromacs": self.gromacs, "lammps": self.lammps, "lammps_inputs": self.source}
        programs = {}
        for name in self.params["wanted"]:
            try:
                programs[name] = str(ways[name]())
            except (Refusal, OSError) as error:
                disk = "; check burnin_state_dir and its disk" * isinstance(error, OSError)
                raise Refusal(
                    f"{TITLES[name]} could not be installed (burnin_runtime_{name} names a site's "
                    f"own): {error}{disk}"
                ) from None
        return programs

    def gromacs(self) -> Path:
        return self.packaged("gromacs", "bin/gmx")

    def lammps(self) -> Path:
        if not self.params["build_lammps"]:
            return self.packaged("lammps", "bin/lmp")
        toolchain = self.packages_of("lammps")

        def build(folder: Path) -> None:
            source = self.source()
            self.install(toolchain, folder / "toolchain")
            lammps_build.build(source, folder / "toolchain", folder)
            shutil.rmtree(folder / "toolchain")

        recipe = [toolchain, lammps_source.DIGEST, lammps_build.OPTIONS]
        return self.provide("lammps", recipe, "bin/lmp", build) / "bin/lmp"

    def source(self) -> Path:
        def unpack(folder: Path) -> None:
            lammps_source.unpack(self.params["lammps_source"] or lammps_source.DEFAULT_URL, folder)

        proof = lammps_source.INPUTS[0]
        return self.provide("lammps-source", lammps_source.DIGEST, proof, unpack, conda=False)

    def packaged(self, name: str, program: str) -> Path:
        packages = self.packages_of(name)
        return (
            self.provide(name, packages, program, lambda at: self.install(packages, at)) / program
        )

    def packages_of(self, name: str) -> str:
        if platform.machine() != "x86_64":
            raise Refusal(f"its packages are for x86_64, and this host is {platform.machine()}")
        return str(self.params["wanted"][name])

    def provide(
        self, name: str, recipe: Any, proof: str, build: Callable[[Path], None], conda: bool = True
    ) -> Path:
        """Hosts that share the state folder share whatever has the same recipe."""
        name += f"-{hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]}"
        check_folder(self.state_dir, "runtime", name)
        folder = self.state_dir / "runtime" / name
        builds = Venvs(folder, self.params["run"], proof)
        ready = builds.ready()
        if ready:
            return ready
        builds.refuse_after_failures()
        if conda and not self.params["installer"]:
            raise NeedsInstaller
        self.changed = True
        if self.module.check_mode:
            return folder
        private_folder(self.state_dir, "runtime", name)
        return builds.provide(build)

    def install(self, packages: str, prefix: Path) -> None:
        channel = self.params["channel"]
        mirror = [f"--channel={os.path.expanduser(channel)}"] if channel else []  # noqa: PTH111
        program = [self.params["installer"], "-I", self.params["library"], "conda"]
        advice = "with no internet, name a mirror in burnin_runtime_conda_mirror"
        must(f"conda-forge's packages failed ({advice})", *program, *mirror, prefix, packages)


def main() -> None:
    use_own_home()
    module = AnsibleModule(
        argument_spec={
            "state_dir": {"type": "path", "default": DEFAULT_STATE_DIR},
            "run": {"required": True},
            "wanted": {"type": "dict", "required": True},
            "build_lammps": {"type": "bool", "default": False},
            "library": {"type": "path", "required": True},
            "installer": {"type": "path"},
            "channel": {},
            "lammps_source": {},
        },
        supports_check_mode=True,
    )
    os.umask(0o077)
    installation = Installation(module)
    answer: dict[str, Any]
    try:
        answer = {"programs": installation.carry_out()}
    except NeedsInstaller:
        answer = {"needs": "installer"}
    except Refusal as refusal:
        answer = {"failed": True, "msg": str(refusal), "problem": "not_run"}
    leave = module.fail_json if answer.get("failed") else module.exit_json
    leave(changed=installation.changed, **answer)


if __name__ == "__main__":
    main()
