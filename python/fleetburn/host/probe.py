"""The driver check of the collection's `runtime` module: prints a problem as JSON, or null."""

import sys

from .. import codec
from ..gpu.driver import check_driver
from ..hardware import HardwareError


def main() -> None:
    problem = None
    try:
        check_driver(int(sys.argv[1]))
    except HardwareError as error:
        problem = error.problem
    print(codec.dumps(problem))
