"""Calls the `runtime` module, and calls again with whatever the host says that it needs.

A prepared host needs nothing, and costs one call that carries no file. Applications add one for
PyTorch, and one to the `applications` module for the rest.
"""

import base64
import fcntl
import hashlib
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...python.fleetburn.errors import FleetburnError, UsageError
from ...python.fleetburn.fleet.runtime import payload
from ...python.fleetburn.fleet.runtime.answer import Request, programs_of, request_of, result_of
from ...python.fleetburn.fleet.runtime.applications import prerequisites, wanted_for
from ...python.fleetburn.fleet.runtime.wheels import Packages, choose_wheels
from ...python.fleetburn.model.plan import Plan
from ..module_utils.prerequisite import Prerequisite
from ..plugin_utils.base import HostAction, NoAnswer, Result, deadline

_DEADLINE_S = 7200  # a whole fleet may be downloading over one link


class _Failed(Exception):
    def __init__(self, answer: Result) -> None:
        self.answer = answer


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        settings = self.read_settings()
        self._runtime, self._changed = settings.runtime, False
        self._where = {"state_dir": settings.state_dir, "run": payload.run_name()}
        try:
            result = self._prepare(settings.plan)
        except _Failed as failure:
            result = result_of(failure.answer)
        except FleetburnError as error:
            result = result_of({"failed": True, "problem": "driver", "msg": error})
        return {"changed": self._changed, **result}

    def _prepare(self, plan: Plan) -> Result:
        runtime, wanted = self._runtime, wanted_for(plan, self._runtime)
        cuda = None if plan.simulation else runtime.cuda
        packages = Packages(payload.host_requirements(cuda, wanted.scipy), cuda, wanted.scipy)
        result = self._venv(packages, cuda=cuda, python=runtime.python)
        programs = {}
        if wanted.programs:
            programs = self._programs(wanted.programs, result["library"], cuda)
        if wanted.pytorch:
            pytorch = payload.pytorch_requirements(runtime.cuda)
            programs["pytorch"] = self._python_with("PyTorch", pytorch, runtime.cuda)
        if self._task.check_mode:  # a burn goes on without them, and reports each stage
            self._look_for(prerequisites(plan, runtime))
        return result | {"programs": programs} if programs else result

    def _look_for(self, sought: list[Prerequisite]) -> None:
        if sought:
            self._call("prerequisites", {"sought": list(map(asdict, sought))})

    def _programs(self, wanted: dict[str, str], library: str, cuda: int | None) -> dict[str, str]:
        options = {
            **self._where,
            "wanted": wanted,
            "build_lammps": bool(cuda),
            "library": library,
            "channel": self._runtime.conda_mirror,
            "lammps_source": self._runtime.lammps_source,
        }
        answer = self._call("applications", options)
        if answer.get("needs") == "installer":
            installer = self._python_with("py-rattler", payload.requirements("rattler"), cuda)
            answer = self._call("applications", options | {"installer": installer})
        return programs_of(answer, wanted)

    def _python_with(self, title: str, requirements: list[str], cuda: int | None) -> str:
        """The interpreter of a further venv."""
        try:
            return str(self._venv(Packages(requirements, cuda, for_applications=True))["python"])
        except _Failed as failure:
            answer = failure.answer
        except FleetburnError as error:
            answer = {"failed": True, "msg": error}
        if answer.get("problem") != "unreachable":
            why = f"{title} could not be installed: {answer.get('msg')}"
            answer |= {"problem": "not_run", "msg": why}
        raise _Failed(answer)

    def _venv(self, packages: Packages, **more: Any) -> Result:
        runtime, archive = self._runtime, payload.library_archive().read_bytes()
        self._packages = packages
        self._options: dict[str, Any] = {
            **self._where,
            "digest": hashlib.sha256(archive).hexdigest(),
            "install_python": runtime.install_python,
            "requirements": packages.requirements,
            "pip_args": list(runtime.pip_args),
            "offline": bool(runtime.wheels or runtime.host_wheels),
            "folder": runtime.host_wheels,
        }
        answer = self._ask(**more)
        if answer.get("needs") == "library":
            answer = self._ask(archive=base64.b64encode(archive).decode())
        if answer.get("needs") in ("wheels", "pip"):
            answer = self._bring_packages(request_of(answer))
        return result_of(answer)

    def _ask(self, **more: Any) -> Result:
        self._options |= more
        return self._call("runtime", self._options)

    def _call(self, module: str, options: Mapping[str, Any]) -> Result:
        answer = self.call(module, _DEADLINE_S, **options)
        self._changed |= answer.get("changed") is True
        if answer.get("failed"):
            raise _Failed(answer)
        return answer

    def _bring_packages(self, request: Request) -> Result:
        if folder := self._runtime.host_wheels:
            pip, *wheels = choose_wheels(request.target, self._packages, request.offered, folder)
            return self._ask(pip=pip, wheels=wheels)
        files = self._files_for(request)
        names = {"pip": files[0].name, "wheels": [file.name for file in files[1:]]}
        if self._task.check_mode:
            return self._ask(**names)
        # Of the hosts that share a state folder, one gets the files and the others find it ready.
        with (Path(constants.DEFAULT_LOCAL_TMP) / f"ticket-{request.ticket}").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            answer = self._ask()
            if "needs" not in answer:
                return answer
            try:
                return self._ask(**names, folder=self._upload(files), uploaded=True)
            except (AnsibleConnectionFailure, NoAnswer) as error:
                raise _Failed(self._unreachable(error)) from None
            except AnsibleError as error:
                advice = "check the room in its remote_tmp, ~/.ansible/tmp"
                why = f"the packages were not sent; {advice}: {error}"
                raise _Failed({"failed": True, "msg": why}) from None

    def _files_for(self, request: Request) -> list[Path]:
        """pip, and then the wheels."""
        if not self._runtime.wheels:
            if pip := payload.pip_archive():
                return [pip]
            raise UsageError("its Python lacks ensurepip; install the package python3-venv")
        folder = Path(self._runtime.wheels)
        whole = [path.name for path in folder.glob("*.whl") if zipfile.is_zipfile(path)]
        if not whole:
            raise UsageError(
                f"the controller has no wheels in {folder}; `ansible-playbook fleetburn.gpu.wheels`"
                " gathers them, and burnin_runtime_host_wheels names a folder on the hosts"
            )
        names = choose_wheels(request.target, self._packages, whole, str(folder))
        return [folder / name for name in names]

    def _upload(self, files: list[Path]) -> str:
        """Returns the host's temporary folder, which Ansible removes when the task ends."""
        with deadline(_DEADLINE_S):
            folder = str(self._connection._shell.tmpdir or self._make_tmp_path()).rstrip("/")
            self._transfer_data(f"{folder}/fleetburn-upload", "")
            sent = [self._transfer_file(str(file), f"{folder}/{file.name}") for file in files]
            self._fixup_perms2([folder, *sent])
        return folder
