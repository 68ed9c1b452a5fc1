"""Gives the `runtime` module its options, and the files that it installs."""

import functools
from collections.abc import Mapping
from typing import Any

from ..plugin_utils import payload
from ..plugin_utils.base import HostAction, Result

_DEADLINE_S = 7200  # a whole fleet may be downloading over one link


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        settings = self.read_settings()
        cuda = None if settings.plan.simulation else settings.runtime.cuda
        install = functools.partial(
            self.call,
            "runtime",
            _DEADLINE_S,
            state_dir=settings.state_dir,
            archive=payload.library_archive(),
            cuda=cuda,
            python=settings.runtime.python,
            requirements=payload.requirements(cuda),
            pip_args=list(settings.runtime.pip_args),
        )
        result = install()
        # Debian and Ubuntu keep pip's installer in a package that servers often lack.
        if result.get("problem") == "needs_pip" and (pip := payload.pip_archive()):
            result = install(pip_archive=pip)
        return result
