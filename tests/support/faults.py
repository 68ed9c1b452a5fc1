"""Faults planted in a GEMM engine, real or simulated, behind the stage's back."""

from dataclasses import replace

import numpy as np


def run_with(stage, fault):
    """Runs the stage, and returns its work."""
    engine = stage.engine
    submit, collect, queued = engine.submit, engine.collect, []

    def faulty_submit(products, digest_slots):
        queued.append(products)
        submit(fault.change(list(products), engine), digest_slots)

    def faulty_collect():
        batch = collect()
        for product in queued.pop(0):
            fault.after(product, engine)
        return batch

    engine.submit, engine.collect = faulty_submit, faulty_collect
    return list(stage.run(stopped=lambda: False))


def mismatches(works):
    return [mismatch for work in works for mismatch in work.mismatches]


class Fault:
    """Strikes one product: by default, one in the ring's second lap."""

    struck = None

    def strikes(self, product, engine):
        return product.number == engine.slots + 7

    def change(self, products, engine):
        return products

    def after(self, product, engine):
        if self.strikes(product, engine):
            self.struck = product
            self.plant(product.slot, engine)

    def plant(self, slot, engine):
        pass

    def check(self, works):
        assert sum(work.wrong for work in works) == 1
        (mismatch,) = mismatches(works)
        assert mismatch.result == self.struck.number
        self.check_mismatch(mismatch)


class FlippedBit(Fault):
    def __init__(self, slot, bit):
        self.slot, self.bit = slot, bit  # either counts from the end if negative

    def strikes(self, product, engine):
        return self.struck is None and product.slot == self.slot % engine.slots

    def plant(self, slot, engine):
        bit = self.bit % (8 * engine.slot_bytes)
        self.offset = slot * engine.slot_bytes + bit // 32 * 4
        engine.flip_bit(slot, bit)

    def check_mismatch(self, mismatch):
        assert (mismatch.elements, mismatch.bits) == (1, (self.bit % 32,))
        assert mismatch.examples[0].ring_offset == self.offset


class NaN(Fault):
    def plant(self, slot, engine):
        bits = int(engine.read(slot, 1).view(np.uint32)[0, 5])
        for bit in range(22, 31):
            if not bits >> bit & 1:
                engine.flip_bit(slot, 5 * 32 + bit)

    def check_mismatch(self, mismatch):
        assert (mismatch.elements, mismatch.nans) == (1, 1)
        assert (mismatch.examples[0].row, mismatch.examples[0].column) == (0, 5)


class LostWrite(Fault):
    """The slot keeps the right result of the lap before."""

    def change(self, products, engine):
        return [product for product in products if not self.strikes(product, engine)]

    def check_mismatch(self, mismatch):
        assert mismatch.elements > 1000


class WrongRows(LostWrite):
    def change(self, products, engine):
        return [
            replace(p, rotation=p.rotation ^ 1) if self.strikes(p, engine) else p for p in products
        ]


FAULTS = [
    FlippedBit(0, 0),
    FlippedBit(-1, -1),
    FlippedBit(3, 12345),
    NaN(),
    LostWrite(),
    WrongRows(),
]
