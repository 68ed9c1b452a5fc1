"""Notices, without a GPU, that the known checksums are stale. docs/checksums.md says what to do.

They are wrong if today's code gives another digest under the same key, which would fail every
healthy GPU. They are useless if it no longer asks their questions, or pins other libraries.
"""

import functools
import re
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

from fleetburn.agent.worker.device_stages import _factories
from fleetburn.agent.worker.protocol import Assignment
from fleetburn.fleet.runtime.payload import requirements
from fleetburn.model.record import DIGEST_METHOD, Ballot
from fleetburn.numerics.digest import DigestWeights
from fleetburn.plan.options import make_plan
from fleetburn.stages.gemm.operands import Shape, make_operands
from fleetburn.stages.gemm.reference import Reference
from fleetburn.stages.gemm.runner import GemmFactory
from fleetburn.stages.probe.liquid import new_cell
from fleetburn.stages.probe.pairs import _SEED
from fleetburn.verdict.checksums.table import KNOWN
from support.checksums import rated
from support.fingerprints import of_python, of_text, source
from support.stages import simulated_stage, total

# The code that decides a result's last bits, or turns them into a ballot. The CPU's own check holds
# the rest of a kernel to the values that the other tests here pin.
WATCHED = {
    "backends/nvidia/compiler.py": (of_text, r"compileProgram\(.*|(?:target|architecture) \+?= .*"),
    "numerics/digest.py": (of_python, "DigestWeights", "_words", "_folded"),
    "stages/compute/compute.cu": (of_text, r"ADD_APPROXIMATION\(.*"),
    "stages/gemm/cublaslt.py": (
        of_python,
        *("_TYPES", "_UNTRANSPOSED", "_WORKSPACE_BYTES", "_config"),
        *("Matmul._plan", "Matmul.launch"),
    ),
    "stages/gemm/nvidia.py": (of_python, "CudaGemm.store", "CudaGemm.submit", "_tile"),
    "stages/gemm/operands.py": (of_python, "make_operands"),
    "stages/gemm/ring.py": (of_python, "ProductRing.load"),
    "stages/probe/liquid.py": (of_python, "new_cell", "_nearest", "_distances_squared"),
    "stages/probe/nvidia.py": (of_python, "CudaPairs.__init__"),
    "stages/probe/pairs.cu": (of_text,),
    "stages/probe/pairs.py": (of_python, "PairsFactory.stage", "PairsFactory._expected_bits"),
    "stages/units/numbers.cu": (of_text, r"ADD_(?:PAIR_)?APPROXIMATION\(.*"),
}
FINGERPRINTS = {
    "backends/nvidia/compiler.py": "937d7ee2",
    "numerics/digest.py": "4c2342d1",
    "stages/compute/compute.cu": "afa3d03b",
    "stages/gemm/cublaslt.py": "4b5a3146",
    "stages/gemm/nvidia.py": "55c9e516",
    "stages/gemm/operands.py": "e8c96c60",
    "stages/gemm/ring.py": "174e228c",
    "stages/probe/liquid.py": "8e813d3d",
    "stages/probe/nvidia.py": "d7aedfc7",
    "stages/probe/pairs.cu": "ef114b25",
    "stages/probe/pairs.py": "8822a33f",
    "stages/units/numbers.cu": "58c04914",
}
CHANGED = (
    "Code that decides checksums has changed. If a healthy GPU could now give other ones, raise "
    "DIGEST_METHOD and measure them again. Only then copy the new value into this test."
)
MEASURE = "The known checksums no longer apply. Measure them again; see docs/checksums.md."
MODELS = ("2330", "2335")


@pytest.mark.parametrize("path", WATCHED)
def test_the_code_that_decides_checksums_is_unchanged(path):
    fingerprint, *pieces = WATCHED[path]
    assert fingerprint(source(path), *pieces) == FINGERPRINTS[path], CHANGED


@pytest.mark.parametrize(
    ("kind", "work", "digest"),
    [("compute", "special", "0003e073"), ("units", "functions", "877df0c7")],
)
def test_special_functions_get_the_same_ballot_from_the_same_seed(kind, work, digest):
    ballots = total(simulated_stage(kind=kind, work=work), 1).ballots
    assert ballots == (Ballot("seeds 83030faf", digest),), CHANGED


def test_a_fingerprint_follows_code_but_not_comments_layout_or_types():
    plain = of_python("def f(x): return x + 0", "f")
    dressed = 'def f(x: int) -> int:\n  "Add."\n  return (x +  # so\n 0)\ndef g(): pass'
    assert of_python(dressed, "f") == plain != of_python("def f(x): return x + 1", "f")
    assert of_text("a = b*c; // so\n/* and\nso */") == of_text("a =\n b * c;") != of_text("a=b+c;")


def known(pci_id, stage):
    """Return the digests of today's method, by what the question says of the inputs."""
    return {
        question.rpartition(", ")[2]: digest
        for work, answers in KNOWN.items()
        if (work.method, work.pci_id, work.stage) == (DIGEST_METHOD, pci_id, stage)
        for question, digest in answers.items()
    }


@functools.cache
def factories(profile):
    """Return the factory of each stage's first run, as an H100's worker makes it."""
    assignment = Assignment(make_plan({"profile": profile}), "a", rated().gpus[0].identity, None, 1)
    made = _factories(assignment, SimpleNamespace(capability=90, is_simulated=False))
    return {assignment.plan.stages[at].stage_name(): made[at] for at in reversed(made)}


def first_operands(stage, as_one_row=False):
    """One long row has the same bytes, and spares the CPU the product."""
    factory = factories("quick")[stage]
    shape = Shape(0, factory._inner)
    if as_one_row:
        shape = Shape(0, shape.period * shape.inner, period=1)
    return make_operands(factory.kinds[-1], factory.precision, shape, (factory.context.seed, 0))


@pytest.mark.parametrize(
    "stage", [name for name, each in factories("quick").items() if isinstance(each, GemmFactory)]
)
def test_the_profiles_still_make_the_operands_of_the_known_products(stage):
    checksum = first_operands(stage, as_one_row=True).checksum
    for pci_id in MODELS:
        assert f"operands {checksum:08x}" in known(pci_id, stage), MEASURE
    seeds = {
        factories(profile)[stage].context.seed
        for profile in ("quick", "acceptance", "soak", "upgrade")
        if stage in factories(profile)
    }
    assert len(seeds) == 1, "The other profiles no longer share the checksums of quick."


@pytest.mark.parametrize("pci_id", MODELS)
def test_the_other_stages_still_ask_the_known_questions(pci_id):
    for stage in "compute-special", "units-functions":
        random = np.random.default_rng(factories("quick")[stage].context.seed)
        seeds = zlib.crc32(random.integers(0, 2**32, 1024, np.uint32).data)
        assert f"seeds {seeds:08x}" in known(pci_id, stage), MEASURE
    atoms = zlib.crc32(new_cell(_SEED).atoms.data)
    assert f"atoms {atoms:08x}" in known(pci_id, "probe-pairs"), MEASURE


def test_the_cpu_computes_the_known_checksum_of_the_integer_product():
    """Integers are not rounded, so this proves the operands, the weights and the digest."""
    pair, precision = first_operands("gemm-int8"), factories("quick")["gemm-int8"].precision
    digest = Reference(pair, precision, DigestWeights(8192, 8192), np.zeros(0)).digests[0]
    measured = known("2330", "gemm-int8").get(f"operands {pair.checksum:08x}")
    assert measured, MEASURE
    assert f"{digest:016x}" == measured, CHANGED


@pytest.mark.parametrize("cuda", [12, 13])
def test_the_pinned_libraries_have_known_checksums(cuda):
    def pinned(package, parts):
        pattern = rf"^{package}[\w-]*==(\d+(\.\d+){{{parts - 1}}})"
        return re.search(pattern, "\n".join(requirements(f"cuda{cuda}")), re.MULTILINE)[1]

    names = f"cuBLASLt {pinned('nvidia-cublas', 3)}", f"NVRTC {pinned('nvidia-cuda-nvrtc', 2)}"
    wanted = {(model, f"{name}, CuPy {pinned('cupy', 3)}") for model in MODELS for name in names}
    assert wanted <= {(w.pci_id, w.library) for w in KNOWN if w.method == DIGEST_METHOD}, MEASURE
