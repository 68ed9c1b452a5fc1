"""Runs the commands. The exit status is 0 for pass or warn, 1 fail, 2 wrong usage, 3 incomplete."""

import argparse
import atexit
import contextlib
import gc
from collections.abc import Sequence

from .arguments import parser
from .exit_status import exit_status
from .streams import tolerant_output

_FIRST_CHILDREN = {
    "check": ("telemetry.sensor_server",),
    "burn": ("telemetry.sensor_server", "worker.main"),
}


@tolerant_output()
def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    return exit_status(lambda: _run(options), lambda message: f"fleetburn: {message}")


def _run(options: argparse.Namespace) -> int:
    """Import the command late: its children start sooner, and a broken import is no verdict."""
    atexit.register(gc.freeze)  # Python's last collections would add a tenth to a check's time
    with contextlib.ExitStack() as children:
        for module in _FIRST_CHILDREN.get(options.command, ()):
            from ..agent.child_process import started_early

            children.enter_context(started_early(module))
        if options.command == "check":
            from .check import check_command

            return check_command(options)
        from .commands import COMMANDS

        return COMMANDS[options.command](options)
