#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: applications
short_description: Install GROMACS, LAMMPS and LAMMPS's inputs on a host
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
    description: An ID that is the same for all the hosts of one C(ansible-playbook).
    type: str
    required: true
  wanted:
    description:
      - Its keys are what to install, among V(gromacs), V(lammps) and V(lammps_inputs).
      - Each value is the text of a file in C(requirements/conda), or empty for the inputs.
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
from ..module_utils.programs import SetupError, run_or_fail
from ..module_utils.shared_builds import SharedBuilds
from ..module_utils.state_dir import DEFAULT_STATE_DIR, check_folder, private_folder, use_own_home

TITLES = {"gromacs": "GROMACS", "lammps": "LAMMPS", "lammps_inputs": "LAMMPS's inputs"}


class NeedsInstaller(Exception):
    """Tells the controller to call again with the option `installer`."""


class ApplicationSetup:
    def __init__(self, module: AnsibleModule) -> None:
        self.module, self.params = module, module.params
        self.state_dir = Path(self.params["state_dir"]).absolute()
        self.changed = False

    def run(self) -> dict[str, str]:
        installers = {"gromacs": self.gromacs, "lammps": self.lammps, "lammps_inputs": self.source}
        programs = {}
        for name in self.params["wanted"]:
            try:
                programs[name] = str(installers[name]())
            except (SetupError, OSError) as error:
                disk = "; check burnin_state_dir and its disk" if isinstance(error, OSError) else ""
                raise SetupError(
                    f"{TITLES[name]} could not be installed (to use your own, set "
                    f"burnin_runtime_{name}): {error}{disk}"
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

        marker = lammps_source.INPUTS[0]
        return self.provide("lammps-source", lammps_source.DIGEST, marker, unpack, conda=False)

    def packaged(self, name: str, program: str) -> Path:
        packages = self.packages_of(name)
        folder = self.provide(name, packages, program, lambda at: self.install(packages, at))
        return folder / program

    def packages_of(self, name: str) -> str:
        if platform.machine() != "x86_64":
            raise SetupError(f"its packages are for x86_64, and this host is {platform.machine()}")
        return str(self.params["wanted"][name])

    def provide(
        self, name: str, recipe: Any, marker: str, build: Callable[[Path], None], conda: bool = True
    ) -> Path:
        """Return the build of this recipe, which hosts with one state folder share."""
        name += f"-{hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]}"
        check_folder(self.state_dir, "runtime", name)
        folder = self.state_dir / "runtime" / name
        builds = SharedBuilds(folder, self.params["run"], marker)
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
        run_or_fail(f"conda packages failed ({advice})", *program, *mirror, prefix, packages)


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
    setup = ApplicationSetup(module)
    try:
        programs = setup.run()
        module.exit_json(changed=setup.changed, programs=programs)
    except NeedsInstaller:
        module.exit_json(changed=setup.changed, needs="installer")
    except SetupError as error:
        module.fail_json(changed=setup.changed, msg=str(error), problem="not_run")


if __name__ == "__main__":
    main()
