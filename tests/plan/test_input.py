"""Options and files as people type and save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetburn.errors import UsageError
from fleetburn.model.memory_amount import MemoryAmount, memory_amount
from fleetburn.model.plan import Plan
from fleetburn.model.stage_types import rate_names
from fleetburn.parsing import values
from fleetburn.plan.limits import limit_changes
from fleetburn.plan.options import OPTIONS, make_plan
from fleetburn.stages.gemm.definition import GemmSpec
from fleetburn.stages.units.definition import UnitsSpec
from fleetburn.store import codec
from support.commands import ROOT

EXAMPLE = (ROOT / "examples/simulation.yml").read_text()


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [(90, 90), ("90", 90), (" 90s ", 90), ("10m", 600), ("10 MIN", 600), ("1h30m", 5400),
     ("1h 30m", 5400), ("1.5H", 5400), (2.5, 2.5), ("3 days", 259200)],
)  # fmt: skip
def test_durations(typed, seconds):
    assert make_plan({"duration": typed}).duration_s == pytest.approx(seconds)


@pytest.mark.parametrize(
    "typed",
    [
        0,
        -5,
        "0.1",
        "ten",
        "1h30",
        "1:30",
        "1,5h",
        "10ms",
        "nan",
        "inf",
        "31d",
        True,
        [60],
        "9" * 999,
    ],
)
def test_wrong_durations(typed):
    with pytest.raises(UsageError, match=r"^duration: .* is not a duration"):
        make_plan({"duration": typed})


@pytest.mark.parametrize(
    "typed", ["0,2,3", "3, 2, 0", "0 2 3", "0,2-3", [0, "2", 3], (0, 2, 3), "[0, 2, 3]"]
)
def test_gpu_lists(typed):
    assert make_plan({"gpus": typed}).gpus == (0, 2, 3)


@pytest.mark.parametrize(
    "typed", ["x", "none", "-1", "0,,2", "3-1", "0.2", "0-99999999999", [], True]
)
def test_wrong_gpu_lists(typed):
    with pytest.raises(UsageError, match=r"^gpus: "):
        make_plan({"gpus": typed})


@pytest.mark.parametrize("typed", [10, "10", "10%", " 10 % ", 10.0])
def test_percentages(typed):
    assert limit_changes(None, typed) == {"slow_percent": 10}


def test_a_duration_scales_every_stage_of_a_profile():
    stages = [
        {"kind": "GEMM", "duration": "1m", "precision": "FP32"},
        {"kind": "gemm", "duration": "3m"},
    ]
    plan = make_plan({"profile": {"stages": stages}, "duration": 20})
    assert [(stage.duration_s, stage.precision) for stage in plan.stages] == [
        (5, "fp32"),
        (15, None),
    ]


@pytest.mark.parametrize(
    ("name", "seconds"), [(None, 60), ("Quick", 60), ("acceptance", 3600), ("soak", 86400)]
)
def test_built_in_profiles(name, seconds):
    plan = make_plan({"profile": name})
    assert plan.duration_s == pytest.approx(seconds)
    assert set(names(plan)) == {
        *rate_names(),
        "pulse",
        *(f"units-{work}" for work in UnitsSpec.variants),
        "collective-sizes",
        "collective-beside-gemm",
    }
    assert codec.loads(Plan, codec.dumps(plan)) == plan


def names(plan):
    return [stage.stage_name(90) for stage in plan.stages]


@pytest.mark.parametrize("typed", [["fp64", "FP8"], "fp64,fp8", " FP64, fp8 ", "['fp64', 'fp8']"])
def test_an_entry_shares_its_time_among_the_variants_that_it_lists(typed):
    stages = [
        {"kind": "gemm", "duration": 10, "precision": typed},
        {"kind": "memory", "duration": 3},
    ]
    plan = make_plan({"profile": {"stages": stages, "repeat": "2"}})
    assert [stage.duration_s for stage in plan.stages] == [5, 5, 1, 1, 1] * 2
    assert names(plan)[:3] == ["gemm-fp64", "gemm-fp8", "memory-sequential"]


def test_chosen_stages_get_the_whole_duration():
    plan = make_plan({"stages": "pulse, Memory-Random"})
    assert (names(plan), plan.duration_s) == (["memory-random", "pulse"], pytest.approx(60))
    with pytest.raises(UsageError, match="no stage pulse"):
        make_plan({"stages": "pulse", "profile": {"stages": [{"kind": "gemm", "duration": 1}]}})
    with pytest.raises(UsageError, match="size: no stage of this run"):
        make_plan({"stages": "pulse", "size": 1024})


def test_one_precision_makes_one_stage_of_all_the_products():
    plan = make_plan({"precision": "fp32", "size": "2048", "memory": "50 %"})
    assert plan.stages[0] == GemmSpec(32.4, "fp32", "mixed", 2048, MemoryAmount(0.5), required=True)
    assert [stage.kind for stage in plan.stages].count("gemm") == 1
    assert {stage.memory for stage in plan.stages if stage.kind == "memory"} == {MemoryAmount(0.5)}


@pytest.mark.parametrize(
    ("typed", "amount"),
    [("50%", MemoryAmount(0.5)), (0.5, MemoryAmount(0.5)), ("100 %", MemoryAmount()),
     ("2GiB", MemoryAmount(size_bytes=2**31)), ("2g", MemoryAmount(size_bytes=2**31)),
     ("1.5 GB", MemoryAmount(size_bytes=15 * 10**8)), ("512mib", MemoryAmount(size_bytes=2**29))],
)  # fmt: skip
def test_amounts_of_memory(typed, amount):
    assert memory_amount(typed) == amount


@pytest.mark.parametrize(
    "typed", [50, "0", "0%", "101%", "-1GiB", "1,5GB", "lots", "9" * 99 + "GB"]
)
def test_wrong_amounts_of_memory(typed):
    with pytest.raises(UsageError, match=r"^memory: "):
        make_plan({"memory": typed})


@pytest.mark.parametrize(
    "content",
    [
        EXAMPLE.replace("\n", "\r\n").encode(),
        EXAMPLE.encode("utf-8-sig"),
        EXAMPLE.encode("utf-16"),
        EXAMPLE.upper().encode(),
        EXAMPLE.replace(": 8", ': "8"').replace("0.8", "80 %").replace("0x24", "36").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "host.yml").write_bytes(content)
    plan = make_plan({"simulate": tmp_path / "host.yml"})
    assert plan == make_plan({"simulate": ROOT / "examples/simulation.yml"})
    assert codec.loads(Plan, codec.dumps(plan)) == plan


def test_a_mapping_may_come_as_text():
    assert make_plan({"simulate": '{"model":"t4"}'}).simulation.models == ("t4",)
    assert limit_changes("{slow_percent: 5}", None) == {"slow_percent": 5}


@pytest.mark.parametrize(
    ("option", "merged", "spelled_out"),
    [
        (
            "profile",
            """
            stages:
              - &first {kind: gemm, duration: 10, precision: fp64}
              - &second
                DURATION: 20
                <<: *first
              - {<<: *second, precision: fp8}
              - <<: [{duration: 5, size: 2048}, *second]
            """,
            """
            stages:
              - {kind: gemm, duration: 10, precision: fp64}
              - {kind: gemm, duration: 20, precision: fp64}
              - {kind: gemm, duration: 20, precision: fp8}
              - {kind: gemm, duration: 5, precision: fp64, size: 2048}
            """,
        ),
        (
            "simulate",
            "{<<: {gpus: 2}, faults: [&hang {gpu: 0, kind: hang}, {<<: *hang, gpu: 1}]}",
            "{gpus: 2, faults: [{gpu: 0, kind: hang}, {gpu: 1, kind: hang}]}",
        ),
        (
            "limits",
            "models: {T4: &a {slow_percent: 15, core_limit_c: 80}, L4: {<<: *a, slow_percent: 9}}",
            "models: {T4: {slow_percent: 15, core_limit_c: 80}, "
            "L4: {slow_percent: 9, core_limit_c: 80}}",
        ),
    ],
    ids=["profile", "simulate", "limits"],
)
def test_merge_keys_are_read(tmp_path, option, merged, spelled_out):
    def read(text):
        (path := tmp_path / "file.yml").write_text(text)
        return limit_changes(path, None) if option == "limits" else make_plan({option: path})

    assert read(merged) == read(spelled_out)


def test_the_longest_profile_may_merge_in_every_stage():
    first = "&a {kind: gemm, duration: 9, precision: fp8, size: 2048, operands: exact, memory: 50%}"
    plan = make_plan({"profile": f"{{stages: [{first}{', {<<: *a}' * 999}]}}"})
    assert plan.stages == plan.stages[:1] * 1000


def test_merges_of_merges_do_not_multiply():
    levels = (f"&m{n + 1} {{<<: [{', '.join([f'*m{n}'] * 8)}]}}" for n in range(50))
    text = f"{{stages: [&m0 {{kind: gemm, duration: 9}}, {', '.join(levels)}]}}"
    assert make_plan({"profile": text}).duration_s == 9 * 51


WIDE = f"a: &a {{{', '.join(f'k{n}: 1' for n in range(400))}}}\nb: [{'{<<: *a}, ' * 400}]"
LONG = f"a: &a [{'{}, ' * 400}]\nb: [{'{<<: *a}, ' * 400}]"
BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 8)}]\n"
    for old, new in zip("abcdefghij", "bcdefghijk", strict=True)
)


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("simulate", "modle: h100", "did you mean model"),
        ("simulate", "model: h101", "did you mean h100"),
        ("simulate", "gpus: 2\nGPUs: 4", "line 2: gpus is set twice"),
        ("simulate", "gpus: 1000", "from 0 to 64"),
        ("simulate", "{model: [t4, t4], gpus: 3}", "gpus is 3, but model lists 2"),
        ("simulate", "speed: 1,5", "decimals with a point"),
        ("simulate", "{}", "it is empty"),
        ("simulate", "", "the file is empty"),
        ("simulate", "h100", "not a mapping"),
        ("simulate", "faults: [{gpu: 1, kind: hang}]", "no GPU 1 among 1"),
        ("simulate", "faults: [{gpu: 0, kind: slow}]", "entry 1: factor is missing"),
        ("simulate", "faults: [{gpu: 0, kind: hang, factor: 1}]", "not a known key"),
        ("simulate", "faults: [{gpu: 0, kind: slow, factor: 1, stage: gem}]", "did you mean gemm"),
        ("simulate", "faults: [{gpu: 0, kind: melt}]", "not a known kind"),
        ("simulate", "model: [", "not valid YAML"),
        pytest.param("simulate", "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("simulate", "#" * 300_000, "limit of 256 KiB", id="large"),
        pytest.param(
            "simulate", "model:\n " + BOMB.replace("\n", "\n "), "not known", id="aliases"
        ),
        pytest.param("simulate", WIDE, "line 2: << copies over 100,000 keys", id="wide merges"),
        pytest.param("simulate", LONG, "line 2: << copies over 100,000 keys", id="long merges"),
        ("simulate", "<<: {gpus: 2}\n<<: {speed: 2}", "line 2: << is set twice; write"),
        ("simulate", "<<: {gpus: 2, GPUs: 3}", "line 1: gpus is set twice"),
        ("simulate", "<<: {gpus: 2}\ngpus: 3\ngpus: 4", "line 3: gpus is set twice"),
        ("simulate", "<<: {modle: t4}", "did you mean model"),
        ("simulate", "gpus: 2\n<<: base", "line 2: << merges only mappings"),
        ("simulate", "<<: [[{gpus: 2}]]", "<< merges only mappings"),
        ("simulate", "'<<': {gpus: 2}", "'<<' is not a known key"),
        ("simulate", "<<: *absent", "undefined alias 'absent'"),
        ("simulate", "&itself {<<: *itself}", "recursive"),
        ("profile", "stages: []", "at least one"),
        ("profile", "stages: [{kind: gemm}]", "duration is missing"),
        ("profile", "stages: [{kind: gemm, duration: 1:30}]", "not a duration"),
        ("profile", "stages: [{kind: gemm, duration: 9, precision: fp4}]", "precision: 'fp4'"),
        ("profile", "stages: [{kind: gemm, duration: 9, precision: []}]", "a list of 1 to"),
        ("profile", "stages: [{kind: gemm, duration: 9, size: 3000}]", "try 2816 or 3072"),
        ("profile", "stages: [{kind: gemm, duration: 9, size: 512}]", "from 1024 to 32768"),
        ("profile", "stages: [{kind: memory, duration: 9, size: 1024}]", "not a known key"),
        ("profile", "stages: [{kind: link, duration: 9}]", "did you mean links"),
        ("profile", "stages: [{kind: pulse, duration: 9, frequencies: 0}]", "from 0.1 to 200"),
        ("profile", "stages: [{kind: pulse, duration: 9, frequencies: '0,5'}]", "with a point"),
        ("profile", "{repeat: 999, stages: [{kind: links, duration: 9}]}", "3996 stages"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, option, text, message):
    (tmp_path / "file.yml").write_text(text)
    with pytest.raises(UsageError, match=message) as refusal:
        make_plan({option: str(tmp_path / "file.yml")})
    assert "file.yml" in str(refusal.value)
    assert len(str(refusal.value)) < 600


KEYS = st.sampled_from(
    ["kind", "gpu", "gpus", "faults", "stages", "duration", "model", "name", "x"]
)
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["gemm", "slow", "reading"])
)
DOCUMENTS = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8
)


@given(st.sampled_from(OPTIONS), DOCUMENTS)
def test_any_value_gives_a_plan_or_a_usage_error(option, value):
    try:
        plan = make_plan({option: value})
    except UsageError:
        return
    assert 1 <= round(plan.duration_s) <= values.MAX_DURATION_S
