"""Tests the stage `gemm` and its checks, against plain NumPy and against injected faults."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetburn.numerics.comparison import compare
from fleetburn.numerics.digest import DigestWeights
from fleetburn.stages.gemm.definition import best_precision
from fleetburn.stages.gemm.operands import Shape, make_operands
from fleetburn.stages.gemm.precision import PRECISIONS
from fleetburn.stages.gemm.reference import Reference
from fleetburn.stages.gemm.simulated import SimulatedGemm
from support.faults import FAULTS, Fault, flip_bit, mismatches, run_with
from support.stages import simulated_stage, total

SHAPE = Shape(size=40, inner=96, period=11)


@pytest.fixture
def make_stage():
    def make(precision="bf16", operands="mixed"):
        return simulated_stage(kind="gemm", precision=precision, operands=operands)

    return make


@pytest.mark.parametrize("name", PRECISIONS)
def test_exact_operands_are_stored_without_rounding(name):
    precision = PRECISIONS[name]
    limit = precision.exact_limit
    integers = np.unique(np.linspace(-limit, limit, 1001).round())
    assert np.array_equal(precision.decode(precision.encode(integers)), integers)


@pytest.mark.parametrize("name", PRECISIONS)
def test_exact_sums_stay_far_inside_the_accumulator(name):
    precision = PRECISIONS[name]
    bits = {"fp64": 53, "int8": 31, "fp8": 13}.get(name, 24)
    variance = np.var(np.arange(-precision.exact_limit, precision.exact_limit + 1))
    assert 12 * variance * np.sqrt(max(precision.inner, 32768)) < 2**bits


def test_fp8_is_e4m3():
    fp8 = PRECISIONS["fp8"]
    codes = np.array([0x00, 0x01, 0x08, 0x38, 0xB8, 0x3C, 0x7E], np.uint8)
    numbers = [0, 2**-9, 2**-6, 1, -1, 1.5, 448]
    assert fp8.decode(codes).tolist() == numbers
    assert fp8.encode(np.array(numbers)).tolist() == codes.tolist()


@pytest.mark.parametrize(
    ("capability", "name"), [(90, "bf16"), (80, "bf16"), (75, "fp16"), (61, "fp32")]
)
def test_the_default_precision_is_the_best_that_a_card_has(capability, name):
    assert best_precision(capability) == name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_digest_of_a_repeated_block_is_that_of_the_whole_matrix(dtype):
    block = np.random.default_rng(1).standard_normal((11, 11)).astype(dtype)
    weights, places = DigestWeights(40, 40 * block.itemsize // 4), np.arange(40)
    whole = [block[np.ix_((places + turn) % 11, places % 11)] for turn in range(11)]
    digests = weights.digests_of_repeated(block)
    assert digests == [weights.digest(matrix) for matrix in whole]
    assert len(set(digests)) == 11


@given(st.sets(st.integers(0, 16 * 16 * 32 - 1), min_size=1, max_size=40))
def test_flipped_bits_change_the_digest(bits):
    matrix = np.random.default_rng(1).standard_normal((16, 16), np.float32)
    weights = DigestWeights(16, 16)
    before = weights.digest(matrix)
    for bit in bits:
        matrix.reshape(-1).view(np.uint32)[bit // 32] ^= np.uint32(1 << bit % 32)
    assert weights.digest(matrix) != before


def test_a_mismatch_says_how_many_where_and_which_bits():
    precision = PRECISIONS["bf16"]
    pair, places = (
        make_operands("normal", precision, SHAPE, [1]),
        np.arange(SHAPE.size) % SHAPE.period,
    )
    product = pair.product.astype(np.float32)[np.ix_(places, places)]
    # One of them lies in the block that the reference is read from, and is outvoted.
    for row, column, bit in [(2, 3, 0), (2, 30, 9), *((row, 7, 30) for row in range(34, 40))]:
        product.view(np.uint32)[row, column] ^= np.uint32(1 << bit)
    reference = Reference(pair, precision, DigestWeights(40, 40), product)
    mismatch = compare(reference.whole(40, 0), product, 5, "normal", 0, offset=2 * product.nbytes)
    assert (mismatch.elements, mismatch.bits) == (8, (0, 9, 30))
    assert [(e.row, e.column) for e in mismatch.examples] == [
        (2, 3),
        (2, 30),
        (34, 7),
        (35, 7),
        (39, 7),
    ]
    first = mismatch.examples[0]
    assert first.ring_offset == 4 * (2 * 1600 + 2 * 40 + 3)
    assert int(first.found, 16) ^ int(first.expected, 16) == 1


@pytest.mark.parametrize("operands", ["mixed", "exact", "uniform"])
@pytest.mark.parametrize("name", PRECISIONS)
def test_a_healthy_gpu_has_every_product_checked_once_and_none_wrong(make_stage, name, operands):
    works = run_with(make_stage(name, operands), Fault())
    assert sum(work.checked for work in works) == sum(work.produced for work in works) > 12
    assert sum(work.wrong for work in works) == 0


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: type(fault).__name__)
def test_an_injected_fault_is_found_and_located(make_stage, fault):
    fault = copy.copy(fault)
    fault.check(run_with(make_stage(), fault))


def test_a_fault_in_the_very_last_product_is_found(make_stage):
    stage, submitted = make_stage(), []
    last = sum(work.checked for work in run_with(make_stage(), Fault())) - 1

    class Last(Fault):
        def hits(self, product, ring):
            submitted.append(product.number)
            return product.number == last

        def inject(self, slot, ring):
            flip_bit(ring, slot, 9)

    assert [mismatch.result for mismatch in mismatches(run_with(stage, Last()))] == [last]
    assert max(submitted) == last


def _low_bit_everywhere(result):
    result.view(np.uint32)[:] ^= np.uint32(1)


def _one_element(result):
    result.view(np.uint32)[1, 1] ^= np.uint32(1)


def _wrong_only_when_rounding(result):
    if np.any(result != result.round()):
        result *= np.float32(1.01)


@pytest.mark.parametrize(
    "corrupt",
    [
        _low_bit_everywhere,
        _one_element,
        _wrong_only_when_rounding,
        lambda result: result.fill(0),
        lambda result: result.fill(np.nan),
        lambda result: np.negative(result, out=result),
    ],
)
def test_a_gpu_that_is_always_wrong_in_the_same_way_fails(make_stage, monkeypatch, corrupt):
    multiply = SimulatedGemm._multiply

    def faulty(engine, product):
        multiply(engine, product)
        corrupt(engine._slots[product.slot])

    monkeypatch.setattr(SimulatedGemm, "_multiply", faulty)
    works = run_with(make_stage(), Fault())
    assert sum(work.wrong for work in works) > 1
    assert mismatches(works)[0].elements > 0
    assert len(mismatches(works)) <= 3


@pytest.mark.parametrize("name", ["fp64", "fp32", "tf32", "fp16", "bf16"])
@pytest.mark.parametrize("bit", [0, 1, 7])
def test_a_low_bit_that_is_stuck_in_every_element_is_found(make_stage, monkeypatch, name, bit):
    multiply = SimulatedGemm._multiply

    def faulty(engine, product):
        multiply(engine, product)
        result = engine._slots[product.slot]
        result.view(f"i{result.itemsize}")[:] &= ~(1 << bit)

    monkeypatch.setattr(SimulatedGemm, "_multiply", faulty)
    assert mismatches(run_with(make_stage(name), Fault()))[0].bits == (bit,)


def test_a_digest_that_never_ran_does_not_pass(make_stage):
    stage = make_stage()
    collect = stage.ring.engine.collect
    stage.ring.engine.collect = lambda: ((batch := collect())[0], [0] * len(batch[1]))
    works = run_with(stage, Fault())[1:]
    assert sum(work.wrong for work in works) == sum(work.checked for work in works) > 0
    assert mismatches(works)[0].elements == 0


def test_operands_change_as_the_burn_goes_on_and_alike_on_every_gpu(make_stage):
    ballots = total(make_stage()).ballots
    assert len({ballot.question for ballot in ballots}) == 6
    assert len({ballot.digest for ballot in ballots}) == 6
    assert total(make_stage()).ballots == ballots


def test_a_long_stage_keeps_changing_operands_and_casts_few_ballots(monkeypatch):
    stored, store = set(), SimulatedGemm.store

    def watched(engine, place, pair):
        stored.add(pair.checksum)
        return store(engine, place, pair)

    monkeypatch.setattr(SimulatedGemm, "store", watched)
    work = total(simulated_stage(duration=240, kind="gemm"), seconds=3600)
    assert (len(stored), len(work.ballots), work.wrong) == (2 * 60, 16, 0)
