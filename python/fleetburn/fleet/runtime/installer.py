"""Prepares a host: calls its `runtime` module, and calls again with whatever that asks for.

A prepared host costs one call that carries no file. Applications add one call for PyTorch, and one
to the `applications` module for the rest. NCCL and the node's tools add one each.
"""

import base64
import fcntl
import hashlib
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

from ...errors import FleetburnError, UsageError
from ..paths import hashed
from ..settings import Settings
from ..task_results import HostConnection, Result
from . import payload
from .answer import PackageRequest, problems_of, programs_of, request_of, result_of
from .applications import kokkos_warning, prerequisites, wanted_for
from .node_tools import PACKAGES, load_prerequisites
from .wheels import PYTHON_VERSIONS, VenvPackages, choose_wheels

DEADLINE_S = 7200  # a whole fleet may be downloading over one link


class RuntimeConnection(HostConnection, Protocol):
    def upload(self, files: list[Path]) -> Result:
        """Copy the files to a temporary folder on the host, and return it as `folder`."""

    def warn(self, *warnings: Any) -> None:
        """Add warnings to the task's result."""


class _CallFailed(Exception):
    def __init__(self, answer: Result) -> None:
        self.answer = answer


class RuntimeInstaller:
    def __init__(
        self, host: RuntimeConnection, settings: Settings, scratch: Path, check_mode: bool
    ) -> None:
        """`scratch` is a folder on the controller that all forks of this playbook share."""
        self._host, self._scratch, self._check_mode = host, scratch, check_mode
        self._plan, self._runtime, self._changed = settings.plan, settings.runtime, False
        run = hashed(scratch.name)[:8]  # no other playbook has this name
        secrets = settings.runtime.secrets
        self._common = {"state_dir": settings.state_dir, "run": run, "secrets": secrets}

    def run(self) -> Result:
        """Install what the plan's load needs."""
        return self._outcome(self._install)

    def run_for_reading(self, test_driver: bool = True) -> Result:
        """Install only what it takes to read the GPUs, unless a burn's runtime is already there."""
        return self._outcome(lambda: self._install_for_reading(test_driver))

    def _outcome(self, install: Callable[[], Result]) -> Result:
        try:
            result = install()
            self._add_node_tools()
        except _CallFailed as failure:
            result = result_of(failure.answer)
        except FleetburnError as error:
            result = result_of({"failed": True, "problem": "driver", "msg": error})
        return {"changed": self._changed, **result}

    def _install(self) -> Result:
        runtime, wanted = self._runtime, wanted_for(self._plan, self._runtime)
        cuda = None if self._plan.simulation else runtime.cuda
        packages = VenvPackages(payload.host_requirements(cuda, wanted.scipy), cuda, wanted.scipy)
        answer = self._build(packages, cuda=cuda, python=runtime.python)
        result = result_of(answer)
        if cuda and not runtime.python and self._needs_nccl(answer):
            self._add_nccl(cuda, result["python"])
        if warning := kokkos_warning(self._plan, runtime):
            self._host.warn(warning)
        programs = {}
        if wanted.programs:
            programs = self._programs(wanted.programs, result["library"], cuda)
        if wanted.pytorch:
            pytorch = VenvPackages(payload.pytorch_requirements(runtime.cuda), runtime.cuda, True)
            programs["pytorch"] = self._extra_venv("PyTorch", pytorch)
        # A real burn goes on without its prerequisites, and reports each stage that lacked one.
        required = [*prerequisites(self._plan, runtime), *load_prerequisites(self._plan, runtime)]
        if self._check_mode and required:
            self._call("prerequisites", {"required": list(map(asdict, required))})
        return result | {"programs": programs} if programs else result

    def _add_node_tools(self) -> None:
        """A host goes on without one, and its report says what did not run or was not read."""
        if self._runtime.node_tools:
            self._host.warn(*problems_of(self._call("node_tools", {"packages": PACKAGES})))

    def _needs_nccl(self, answer: Result) -> bool:
        plan = self._plan
        if not any(stage.requirement == "nccl" for stage in plan.stages):
            return plan.fabric is not None
        gpus = len(plan.gpus) if plan.gpus else answer.get("gpus")
        return bool(plan.shared_gpu_ranks) or gpus not in (0, 1)

    def _add_nccl(self, cuda: int, python: str) -> None:
        """Install it apart, so that runs with and without it share one large venv of CUDA."""
        try:
            self._extra_venv(
                "NCCL", VenvPackages(payload.nccl_requirements(cuda), cuda), nccl_for=python
            )
        except _CallFailed as failure:
            if self._plan.fabric or failure.answer.get("problem") == "unreachable":
                raise
            why = result_of(failure.answer)["msg"]
            self._host.warn(f"the stage collective will not run, since {why}")

    def _install_for_reading(self, test_driver: bool) -> Result:
        runtime = self._runtime
        if runtime.python or self._plan.simulation:
            simulated = VenvPackages(payload.host_requirements(None), None)
            return self._venv(simulated, python=runtime.python)
        # Offline and with no wheels, the module returns a venv only if the host has it.
        whole = VenvPackages(payload.host_requirements(runtime.cuda), runtime.cuda)
        cuda = runtime.cuda if test_driver else None
        _, answer = self._with_library(whole, cuda=cuda, offline=True, folder=None)
        if "needs" not in answer:
            return result_of(answer)
        return self._venv(VenvPackages(payload.reading_requirements(runtime.cuda), runtime.cuda))

    def _programs(self, wanted: dict[str, str], library: str, cuda: int | None) -> dict[str, str]:
        options = {
            **self._common,
            "wanted": wanted,
            "build_lammps": bool(cuda),
            "library": library,
            "channel": self._runtime.conda_mirror,
            "lammps_source": self._runtime.lammps_source,
            "kokkos_arch": self._runtime.kokkos_arch,
            "kokkos_source": self._runtime.kokkos_source,
        }
        answer = self._call("applications", options)
        if answer.get("needs") == "installer":
            rattler = VenvPackages(payload.requirements("rattler"), cuda, for_applications=True)
            installer = self._extra_venv("py-rattler", rattler)
            answer = self._call("applications", options | {"installer": installer})
        return programs_of(answer, wanted)

    def _extra_venv(self, title: str, packages: VenvPackages, **more: Any) -> str:
        """Build another venv, and return the path of its interpreter."""
        try:
            return str(self._venv(packages, **more)["python"])
        except _CallFailed as failure:
            answer = failure.answer
        except FleetburnError as error:
            answer = {"failed": True, "msg": error}
        if answer.get("problem") != "unreachable":
            why = f"{title} could not be installed: {answer.get('msg')}"
            answer |= {"problem": "not_run", "msg": why}
        raise _CallFailed(answer)

    def _venv(self, packages: VenvPackages, **more: Any) -> Result:
        return result_of(self._build(packages, **more))

    def _build(self, packages: VenvPackages, **more: Any) -> Result:
        """Return the host's own answer, once it has the venv."""
        options, answer = self._with_library(packages, **more)
        if answer.get("needs") in ("wheels", "pip"):
            answer = self._send_packages(request_of(answer), packages, options)
        return answer

    def _with_library(self, packages: VenvPackages, **more: Any) -> tuple[Result, Result]:
        """Ask for a venv, and send the library if need be. Return the options and the answer."""
        runtime, archive = self._runtime, payload.library_archive(self._scratch).read_bytes()
        options = {
            **self._common,
            "digest": hashlib.sha256(archive).hexdigest(),
            "python_versions": list(PYTHON_VERSIONS),
            "install_python": runtime.install_python,
            "requirements": packages.requirements,
            "pip_args": list(runtime.pip_args),
            "offline": bool(runtime.wheels or runtime.host_wheels),
            "folder": runtime.host_wheels,
            **more,
        }
        answer = self._call("runtime", options)
        if answer.get("needs") == "library":
            options["archive"] = base64.b64encode(archive).decode()
            answer = self._call("runtime", options)
        return options, answer

    def _send_packages(
        self, request: PackageRequest, packages: VenvPackages, options: Result
    ) -> Result:
        if folder := self._runtime.host_wheels:
            pip, *wheels = choose_wheels(request.target, packages, request.files, folder)
            return self._call("runtime", options | {"pip": pip, "wheels": wheels})
        files = self._files_for(request, packages)
        names = {"pip": files[0].name, "wheels": [file.name for file in files[1:]]}
        if self._check_mode:
            return self._call("runtime", options | names)
        # Hosts that share a state folder take turns: one gets the files, and the rest find a venv.
        with (self._scratch / f"upload-{request.folder_id}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if "needs" not in (answer := self._call("runtime", options)):
                return answer
            if (sent := self._host.upload(files)).get("failed"):
                raise _CallFailed(sent)
            return self._call("runtime", options | names | sent | {"uploaded": True})

    def _files_for(self, request: PackageRequest, packages: VenvPackages) -> list[Path]:
        """Return the controller's files to send: pip first, and then any wheels."""
        if not self._runtime.wheels:
            if pip := payload.pip_archive(self._scratch):
                return [pip]
            raise UsageError("the host's Python lacks ensurepip; install the package python3-venv")
        folder = Path(self._runtime.wheels)
        intact = [path.name for path in folder.glob("*.whl") if zipfile.is_zipfile(path)]
        if not intact:
            raise UsageError(
                f"the controller has no wheels in {folder}; `ansible-playbook fleetburn.gpu.wheels`"
                " gathers them, and burnin_runtime_host_wheels names a folder on the hosts"
            )
        names = choose_wheels(request.target, packages, intact, str(folder))
        return [folder / name for name in names]

    def _call(self, module: str, options: Result) -> Result:
        answer = self._host.call(module, DEADLINE_S, **options)
        self._changed |= answer.get("changed") is True
        if answer.get("failed"):
            raise _CallFailed(answer)
        return answer
