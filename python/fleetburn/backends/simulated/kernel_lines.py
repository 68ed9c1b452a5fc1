"""Writes a simulated host's kernel log, whose lines go through the real parser."""

import errno
import itertools
import os
from collections.abc import Iterator

from ...model.simulation import LogLine, Moment, Simulation, Xid
from .machine import gpu_address, port_address
from .state_file import gpu_state


class SimulatedKernelLines:
    overrun = False

    def __init__(self, simulation: Simulation, state_file: str) -> None:
        if not simulation.kernel_log:
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
        self._simulation, self._gpus = simulation, range(len(simulation.models))
        self._coming = [(gpu_state(state_file, n), self._lines(n, "during")) for n in self._gpus]

    def earlier(self) -> Iterator[str]:
        return itertools.chain(*(self._lines(index, "before") for index in self._gpus))

    def new(self) -> Iterator[str]:
        return itertools.chain(*(lines for state, lines in self._coming if state.loaded_s))

    def _lines(self, index: int, when: Moment) -> Iterator[str]:
        address = gpu_address(index)
        for fault in self._simulation.faults_of(index):
            if isinstance(fault, Xid) and fault.when == when:
                yield f"NVRM: Xid (PCI:{address.removesuffix('.0')}): {fault.code}, simulated"
            if isinstance(fault, LogLine) and fault.when == when:
                line = fault.line.replace("{gpu}", address).replace("{port}", port_address(index))
                yield from itertools.repeat(line, fault.count)
