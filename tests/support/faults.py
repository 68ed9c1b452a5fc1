"""Injects faults into a real or simulated GEMM engine, without the stage's knowledge."""

from dataclasses import replace

import numpy as np

from fleetburn.stages.base import Go


def run_with(stage, fault, seconds=60):
    """Run the stage with the fault, and return its work."""
    ring, engine = stage.ring, stage.ring.engine
    submit, collect, queued = engine.submit, engine.collect, []

    def faulty_submit(products, digest_slots):
        queued.append(products)
        submit(fault.change(list(products), ring), digest_slots)

    def faulty_collect():
        batch = collect()
        for product in queued.pop(0):
            fault.after(product, ring)
        return batch

    engine.submit, engine.collect = faulty_submit, faulty_collect
    return list(stage.run(Go(seconds, 0), stopped=lambda: False))


def slot_bytes(ring):
    return ring.engine.ring.size // ring.slots


def flip_bit(ring, slot, bit):
    offset = slot * slot_bytes(ring) + bit // 8
    ring.engine.ring.write(offset, ring.engine.ring.read(offset, 1) ^ 1 << bit % 8)


def mismatches(works):
    return [mismatch for work in works for mismatch in work.mismatches]


class Fault:
    """Corrupts one product: by default, one in the ring's second lap."""

    hit = None

    def hits(self, product, ring):
        return product.number == ring.slots + 7

    def change(self, products, ring):
        return products

    def after(self, product, ring):
        if self.hits(product, ring):
            self.hit = product
            self.inject(product.slot, ring)

    def inject(self, slot, ring):
        pass

    def check(self, works):
        assert sum(work.wrong for work in works) == 1
        (mismatch,) = mismatches(works)
        assert mismatch.result == self.hit.number
        self.check_mismatch(mismatch)


class FlippedBit(Fault):
    def __init__(self, slot, bit):
        self.slot, self.bit = slot, bit  # either counts from the end if negative

    def hits(self, product, ring):
        return self.hit is None and product.slot == self.slot % ring.slots

    def inject(self, slot, ring):
        bit = self.bit % (8 * slot_bytes(ring))
        self.offset = slot * slot_bytes(ring) + bit // 32 * 4
        flip_bit(ring, slot, bit)

    def check_mismatch(self, mismatch):
        assert (mismatch.elements, mismatch.bits) == (1, (self.bit % 32,))
        assert mismatch.examples[0].ring_offset == self.offset


class NaN(Fault):
    def inject(self, slot, ring):
        ring.engine.ring.write(slot * slot_bytes(ring) + 5 * 4, np.float32([np.nan]))

    def check_mismatch(self, mismatch):
        assert (mismatch.elements, mismatch.nans) == (1, 1)
        assert (mismatch.examples[0].row, mismatch.examples[0].column) == (0, 5)


class LostWrite(Fault):
    """Skips a product, so that its slot keeps the correct result of the previous lap."""

    def change(self, products, ring):
        return [product for product in products if not self.hits(product, ring)]

    def check_mismatch(self, mismatch):
        assert mismatch.elements > 1000


class WrongRows(LostWrite):
    def change(self, products, ring):
        return [replace(p, rotation=p.rotation ^ 1) if self.hits(p, ring) else p for p in products]


FAULTS = [
    FlippedBit(0, 0),
    FlippedBit(-1, -1),
    FlippedBit(3, 12345),
    NaN(),
    LostWrite(),
    WrongRows(),
]
