"""Measures the speed of copies by size, for each kind of host memory."""

import random

from ...backends.device import Buffer, Copy, Sweep
from ...numerics.patterns import random_pattern
from ..budget import MIB
from ..context import StageContext, StageFactory
from ..sweeps import InjectionPoint, Sweeper
from .definition import ProbeSpec
from .rounds import ProbeResult, ProbeStage, Quantity, Round

_SIZES: tuple[int, ...] = tuple(4096 * 4**step for step in range(9))
_TIMED_BYTES, _MAX_COPIES = 16 * MIB, 128  # many small copies are timed together


class CopiesFactory(StageFactory[ProbeSpec]):
    def memory_bytes(self) -> int:
        return 2 * _SIZES[-1]

    def stage(self, context: StageContext) -> ProbeStage:
        device, cores, source = context.device, context.device.cores, random.Random(context.seed)
        sweeper, outgoing, incoming = Sweeper(context), *map(device.buffer, [_SIZES[-1]] * 2)
        memories = {}
        for node in cores.nodes:
            with cores.on(node):
                for kind in ("pinned", "pageable"):
                    memories[node, kind] = device.host_buffer(_SIZES[-1], kind == "pinned")

        def round_trip(name: str, memory: Buffer, size: int) -> ProbeResult:
            total = max(size, min(_TIMED_BYTES, _MAX_COPIES * size))
            first, host, last = (each.prefix(total) for each in (outgoing, memory, incoming))
            pattern = random_pattern(source)
            sweeper.do(Sweep("fill", first, pattern), InjectionPoint("operand", first))
            values = {}
            for way, route in (("from-gpu", (first, host)), ("to-gpu", (host, last))):
                copied = sweeper.do(Copy((route,), rated=True, piece=size))
                quantity = Quantity(f"{way}-{name}", "copy", "GB/s", size, "bytes")
                values[quantity] = copied.amount / copied.rated_s
            checks = sweeper.do(InjectionPoint("result", last), Sweep("check", last, pattern))
            return ProbeResult(checks, values)

        def one_round() -> Round:
            for (node, kind), memory in memories.items():
                # Run on the memory's node, or Linux would migrate the pages to this thread's.
                with cores.on(node):
                    name = f"{kind}-far" if node == "far" else kind
                    for size in _SIZES:
                        yield round_trip(name, memory, size)

        return ProbeStage(context.workload(self.spec, cores.description), one_round, device)
