"""What all commands share: their flags' names, and how an error ends one."""

import sys
from collections.abc import Callable

from ..errors import UsageError
from ..model.finding import Finding
from ..model.limits import Limits
from ..model.record import Problem, record_of_problem
from ..report.wording import printable
from ..verdict.judge import judge

_WRONG_USAGE, _INCOMPLETE = 2, 3


def flag(option: str) -> str:
    return option if option == "duration" else f"--{option.replace('_', '-')}"


def exit_status(command: Callable[[], int], complain: Callable[[str], str]) -> int:
    """`complain` makes the line for standard error from a message."""
    try:
        return command()
    except (UsageError, OSError) as error:
        print(complain(printable(str(error))), file=sys.stderr)
        return _WRONG_USAGE if isinstance(error, UsageError) else _INCOMPLETE
    except KeyboardInterrupt:
        return _INCOMPLETE


def as_in_a_burn(problem: Problem) -> tuple[Finding, int]:
    """The finding and the exit status that a burn would give for it."""
    report = judge([record_of_problem("", problem)], Limits())
    return report.hosts[""].findings[0], report.exit_status
