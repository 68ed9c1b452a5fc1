"""Calls the `runtime` module, and calls again with whatever the host says that it needs.

A prepared host needs nothing, and costs one call that carries no file.
"""

import base64
import fcntl
import hashlib
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...python.fleetburn.errors import FleetburnError, UsageError
from ..plugin_utils import payload
from ..plugin_utils.base import HostAction, NoAnswer, Result, deadline
from ..plugin_utils.runtime_answer import Request, request_of, result_of
from ..plugin_utils.wheels import choose_wheels

_DEADLINE_S = 7200  # a whole fleet may be downloading over one link


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        settings = self.read_settings()
        runtime, archive = settings.runtime, payload.library_archive().read_bytes()
        self._runtime, self._changed = runtime, False
        self._cuda = None if settings.plan.simulation else runtime.cuda
        self._options: dict[str, Any] = {
            "state_dir": settings.state_dir,
            "run": payload.run_name(),
            "digest": hashlib.sha256(archive).hexdigest(),
            "cuda": self._cuda,
            "python": runtime.python,
            "install_python": runtime.install_python,
            "requirements": payload.host_requirements(self._cuda),
            "pip_args": list(runtime.pip_args),
            "offline": bool(runtime.wheels or runtime.host_wheels),
            "folder": runtime.host_wheels,
        }
        try:
            answer = self._ask()
            if answer.get("needs") == "library":
                answer = self._ask(archive=base64.b64encode(archive).decode())
            if answer.get("needs") in ("wheels", "pip"):
                answer = self._bring_packages(request_of(answer))
            result = result_of(answer)
        except FleetburnError as error:
            result = result_of({"failed": True, "problem": "driver", "msg": error})
        return {"changed": self._changed, **result}

    def _ask(self, **more: Any) -> Result:
        self._options |= more
        answer = self.call("runtime", _DEADLINE_S, **self._options)
        self._changed |= answer.get("changed") is True
        return answer

    def _bring_packages(self, request: Request) -> Result:
        if folder := self._runtime.host_wheels:
            pip, *wheels = choose_wheels(request.target, self._cuda, request.offered, folder)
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
                return self._unreachable(error)
            except AnsibleError as error:
                advice = "check the room in its remote_tmp, ~/.ansible/tmp"
                return {"failed": True, "msg": f"the packages were not sent; {advice}: {error}"}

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
        names = choose_wheels(request.target, self._cuda, whole, str(folder))
        return [folder / name for name in names]

    def _upload(self, files: list[Path]) -> str:
        """Returns the host's temporary folder, which Ansible removes when the task ends."""
        with deadline(_DEADLINE_S):
            folder = str(self._connection._shell.tmpdir or self._make_tmp_path()).rstrip("/")
            self._transfer_data(f"{folder}/fleetburn-upload", "")
            sent = [self._transfer_file(str(file), f"{folder}/{file.name}") for file in files]
            self._fixup_perms2([folder, *sent])
        return folder
