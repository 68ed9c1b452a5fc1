#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: applications
short_description: Install GROMACS, LAMMPS and LAMMPS's inputs on a host
description:
  - Installs each in a folder of its own, which appears whole or not at all. A second run changes
    nothing.
  - The action plugin of M(fleetburn.gpu.runtime) calls it.
extends_documentation_fragment: fleetburn.gpu.internal
attributes:
  check_mode:
    description: Says whether anything is missing, and downloads nothing.
"""

RETURN = r"""
programs:
  description: The path of each thing that was wanted.
  returned: success
  type: dict
"""

import hashlib
import json
import os
import platform
import shutil
from functools import partial
from pathlib import Path
from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import lammps_build
from ..module_utils.lammps_source import INPUTS, KOKKOS, LAMMPS, LAMMPS_FOR_KOKKOS, unpack
from ..module_utils.programs import SetupError, run_or_fail
from ..module_utils.shared_builds import SharedBuilds
from ..module_utils.state_dir import check_folder, module_with_state_dir, private_folder

TITLES = {"gromacs": "GROMACS", "lammps": "LAMMPS", "lammps_inputs": "LAMMPS's inputs"}
OPTIONS = {
    "run": {"required": True},  # an ID that all the hosts of one ansible-playbook share
    # Ansible hides these parts of the other options, in the host's log and in the result.
    "secrets": {"type": "list", "elements": "str", "no_log": True},
    # The keys are among those of TITLES. A value is a file of requirements/conda, or is empty.
    "wanted": {"type": "dict", "required": True},
    "build_lammps": {"type": "bool", "default": False},  # LAMMPS's packages are only a toolchain
    "library": {"type": "path", "required": True},  # the library's archive
    "installer": {"type": "path"},  # an interpreter that has py-rattler
    "channel": {},  # the URL or the folder of a mirror of conda-forge
    "lammps_source": {},  # the URL or the path of an archive of LAMMPS's source
    "kokkos_arch": {},  # build LAMMPS with Kokkos for this architecture, not with its GPU package
    "kokkos_source": {},  # the URL or the path of an archive of Kokkos's source
}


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
        architecture = self.params["kokkos_arch"]
        folder = self.with_kokkos(architecture) if architecture else self.with_gpu_package()
        return folder / "bin/lmp"

    def with_gpu_package(self) -> Path:
        toolchain = self.packages_of("lammps")

        def build(folder: Path) -> None:
            source = self.source()
            self.install(toolchain, folder / "toolchain")
            lammps_build.build_gpu_package(source, folder / "toolchain", folder)
            shutil.rmtree(folder / "toolchain")

        recipe = [toolchain, LAMMPS.digest, lammps_build.GPU_PACKAGE_OPTIONS]
        return self.provide("lammps", recipe, "bin/lmp", build)

    def with_kokkos(self, architecture: str) -> Path:
        toolchain = self.packages_of("lammps")

        def build(folder: Path) -> None:
            source = folder / "source"
            unpack(LAMMPS_FOR_KOKKOS, self.params["lammps_source"], source)
            unpack(KOKKOS, self.params["kokkos_source"], source / "lib/kokkos")
            self.install(toolchain, folder / "toolchain")
            lammps_build.build_kokkos(source, folder / "toolchain", folder, architecture)
            shutil.rmtree(folder / "toolchain")
            shutil.rmtree(source)

        options = lammps_build.kokkos_options(architecture)
        recipe = [toolchain, LAMMPS_FOR_KOKKOS.digest, KOKKOS.digest, options]
        return self.provide("lammps", recipe, "bin/lmp", build)

    def source(self) -> Path:
        build = partial(unpack, LAMMPS, self.params["lammps_source"])
        return self.provide("lammps-source", LAMMPS.digest, INPUTS[0], build, conda=False)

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
        if ready := builds.ready():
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
    module = module_with_state_dir(OPTIONS)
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
