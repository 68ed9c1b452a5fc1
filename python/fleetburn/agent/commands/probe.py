"""Checks the driver and packages for the `runtime` module. Prints a problem as JSON, or null."""

import argparse

from ...backends.hardware import HardwareError
from ...backends.nvidia.driver import check_driver
from ...store import codec
from ..backends import require_worker_packages


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--cuda", type=int, help="the driver must run this CUDA version")
    parser.add_argument("--packages", action="store_true", help="check this Python's packages")
    options, problem = parser.parse_args(), None
    try:
        if options.cuda:
            check_driver(options.cuda)
        if options.packages:
            require_worker_packages(simulated=not options.cuda)
    except HardwareError as error:
        problem = error.problem
    print(codec.dumps(problem))
