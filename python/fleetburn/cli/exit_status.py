"""Turns errors into messages and exit statuses, for all commands."""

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
    """Return the command line's name for a plan's option, for use in messages."""
    return option if option == "duration" else f"--{option.replace('_', '-')}"


def exit_status(command: Callable[[], int], format_error: Callable[[str], str]) -> int:
    """Run the command and return its exit status. An error becomes one line on standard error."""
    try:
        return command()
    except (UsageError, OSError) as error:
        print(format_error(printable(str(error))), file=sys.stderr)
        return _WRONG_USAGE if isinstance(error, UsageError) else _INCOMPLETE
    except KeyboardInterrupt:
        return _INCOMPLETE


def judge_problem(problem: Problem) -> tuple[Finding, int]:
    """Return the finding and the exit status that a burn would give for this problem."""
    report = judge([record_of_problem("", problem)], Limits())
    return report.hosts[""].findings[0], report.exit_status
