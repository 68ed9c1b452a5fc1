"""Tests the rules on applications, against peers, declared rates and a baseline."""

import itertools
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.errors import FormatError, UsageError
from fleetburn.model.events import XidEvent
from fleetburn.model.limits import Limits
from fleetburn.model.record import Ballot, Mismatch
from fleetburn.plan.limits import limit_changes
from fleetburn.store.records import parse_record, record_text
from fleetburn.verdict.interim import failures_so_far
from fleetburn.verdict.judge import judge
from support.application_records import DCG, GMS, GST, OWN, host, ran, refused
from support.commands import DATA
from support.records import findings, saved_run

NOT_RUN, BUSY, SLOW = ("not_run", "incomplete"), ("busy", "incomplete"), ("slow", "fail")
REGRESSED, WRONG_RESULT = ("regression", "fail"), ("wrong_result", "fail")
WRONG = {"wrong": 1, "mismatches": (Mismatch(3, "", 1, 0, (), (), detail="the loss is NaN"),)}
LMR = replace(DCG, code="lmr")


def serious(judged):
    return [finding for finding in judged.findings if finding.severity != "info"]


def codes(judged):
    return {(finding.code, finding.severity) for finding in serious(judged)}


def judged(*gpus, **limits):
    return judge([host("a", *gpus)], Limits(**limit_changes(limits, None))).hosts["a"]


def beside_peers(stage, noisy=False, **limits):
    return judged([stage], *[[ran(GMS, noisy=noisy)]] * 3, **limits)


def voted(digest):
    return {"ballots": (Ballot("weights", digest),)}


@pytest.fixture
def compared(tmp_path):
    numbers = itertools.count()

    def compare(before, after):
        then, now = (
            saved_run(tmp_path / str(next(numbers)), host("a", stages, started_at=at)).path
            for stages, at in ((before, 1e9), (after, 2e9))
        )
        return api.report(now, baseline=then).hosts["a"]

    return compare


def test_healthy_applications_pass():
    stages = [ran(GMS), ran(GST), ran(DCG, **voted("a")), ran(OWN, loaded_s=500)]
    result = judged(stages, stages)
    assert (result.verdict, result.findings) == ("pass", ())


@pytest.mark.parametrize("others", [[], [ran(GST)]])
def test_a_reason_that_gpus_and_stages_share_is_one_finding(others):
    stages = [refused(GMS, "it is missing"), refused(DCG, "it is missing"), *others]
    result = judged(*[stages] * 8)
    assert [(f.code, f.gpu, f.message) for f in serious(result)] == [
        ("not_run", None, "GMS-40k, DCG: it is missing")
    ]
    assert {result.verdict, *(gpu.verdict for gpu in result.gpus)} == {"incomplete"}
    assert not result.skipped


def test_a_skipped_stage_is_judged_only_on_its_wrong_results():
    partly = ran(GMS, 1, skipped="its output was not understood")
    assert [(f.code, f.gpu) for f in beside_peers(partly).findings] == [("not_run", 0)]
    result = beside_peers(refused(GMS, "it ended", checked=4, **WRONG))
    assert codes(result) == {WRONG_RESULT, NOT_RUN}
    assert result.findings[0].message == "GMS-40k: 1 of 4 results wrong; the loss is NaN"


@pytest.mark.parametrize(
    ("spec", "used", "advice"),
    [
        (OWN, 0, "GPU build"),
        (replace(OWN, expect="GPU"), 0, "GPU build"),
        (DCG, 0, "GPU build"),
        (OWN, None, "`expect`"),
        (replace(OWN, expect="GPU"), None, None),
        (DCG, None, None),
        (OWN, 1, "`expect`"),
        (replace(OWN, expect="GPU"), 1, None),
        (OWN, 3, None),
        (GST, 0, None),  # fleetburn's own kernel, which may end before NVML notices
    ],
)
def test_a_real_gpu_must_show_that_it_was_used(spec, used, advice):
    found = serious(judged([ran(spec, used=used)]))
    expected = [("not_run", True)] if advice else []
    assert [(f.code, advice in f.advice) for f in found] == expected
    assert findings(host("a", [ran(spec, used=used)], simulated=True)) == set()


@pytest.mark.parametrize("rate", [1, 1000])
def test_work_on_the_cpu_is_not_judged_and_is_no_peer_or_voter(rate):
    on_cpu = host("cpu", *[[ran(DCG, rate, used=0, **voted("a"))]] * 2)
    on_gpu = host("gpu", [ran(DCG, **voted("b"))], [ran(DCG)])
    assert findings(on_cpu, on_gpu) == {("cpu", None, *NOT_RUN)}


def test_a_program_that_still_runs_may_yet_use_its_gpu():
    early = [ran(OWN, 1, used=0, finished=False, loaded_s=60)]
    assert failures_so_far(host("a", early, [ran(OWN)], state="running"), Limits()) == ()


@pytest.mark.parametrize(
    ("rate", "limits", "expected"),
    [
        (87, {}, set()),
        (85, {}, {("slow", "warn")}),
        (80, {}, {SLOW}),
        (87, {"noisy_slow_percent": "12 %"}, {SLOW}),
        (87, {"link_slow_percent": 12}, set()),
        (100, {"expected_rates": {"GMS-40K": 130}}, set()),
        (100, {"expected_rates": {"gms-40k": 135}}, {SLOW}),
    ],
)
def test_a_noisy_rate_has_wider_limits(rate, limits, expected):
    assert codes(beside_peers(ran(GMS, rate, noisy=True), noisy=True, **limits)) == expected


@pytest.mark.parametrize(
    ("rate", "limits", "expected"),
    [
        (70, {}, set()),
        (60, {}, {("slow", "warn")}),
        (45, {}, {SLOW}),
        (70, {"cpu_paced_slow_percent": "25 %"}, {SLOW}),
    ],
)
def test_a_cpu_paced_rate_has_the_widest_limits(rate, limits, expected):
    peers = [[ran(LMR, noisy=True)]] * 3
    assert codes(judged([ran(LMR, rate, noisy=True)], *peers, **limits)) == expected


@pytest.mark.parametrize(("package", "fails"), [("GPU package", False), ("Kokkos", True)])
def test_lammps_has_the_widest_limits_only_where_it_idles_the_gpu(compared, package, fails):
    usual, slow = (ran(LMR, rate, noisy=True, library=package) for rate in (100, 78))
    assert (SLOW in codes(judged([slow], *[[usual]] * 3))) == fails
    assert (REGRESSED in codes(compared([usual], [slow]))) == fails


def test_three_healthy_runs_on_an_h100_neither_regress_nor_lag_against_each_other():
    """Judge runs that benchmarks/applications.py made.

    Their identities and paths were replaced, and the GROMACS stages were marked `noisy`.
    """
    runs = sorted((DATA / "application-runs").iterdir())
    for run, baseline in itertools.permutations(runs, 2):
        found = api.report(run, baseline=baseline).hosts["h100"]
        assert codes(found) <= {("not_compared", "warn")}  # when the baseline is the later run
        assert found.baseline.digests == 5
    records = [parse_record((run / "records/h100.json").read_bytes()) for run in runs]
    fleet = judge([replace(each, host=f"h{n}") for n, each in enumerate(records)], Limits())
    assert [{f.code for f in each.findings} & {"slow"} for each in fleet.hosts.values()] == [
        set()
    ] * 3


@pytest.mark.parametrize(
    ("rate", "wait", "limits", "expected"),
    [
        (87, 5, {}, {SLOW}),
        (87, 6, {}, {BUSY}),
        (92, 6, {}, {BUSY}),
        (50, 6, {}, {SLOW}),
        (10, 60, {}, {BUSY}),
        (99, 60, {}, set()),
        (87, 6, {"cpu_wait_percent": "10%"}, {SLOW}),
    ],
)
def test_a_wait_for_a_cpu_excuses_what_it_can_explain(rate, wait, limits, expected):
    assert codes(beside_peers(ran(GMS, rate, cpu_wait_percent=wait), **limits)) == expected


def test_a_starved_stage_does_not_lower_the_median_or_excuse_other_stages():
    starved = [ran(GMS, 70, cpu_wait_percent=30), ran(GST)]
    result = judged(
        [ran(GMS, 70), ran(GST)], starved, [starved[0], ran(GST, 80)], [ran(GMS), ran(GST)]
    )
    found = {(f.gpu, f.code, f.message.split()[0]) for f in result.findings}
    assert found == {
        *((0, "slow", "GMS-40k"), (1, "busy", "GMS-40k")),
        *((2, "busy", "GMS-40k"), (2, "slow", "GST")),
    }
    assert "waited for a CPU for 30% of the time" in result.findings[-1].message


def test_a_host_that_is_starved_throughout_warns():
    gpus = ([ran(GMS, rate, cpu_wait_percent=30)] for rate in (100, 100, 99))
    assert codes(judged(*gpus)) == {("busy", "warn")}


@pytest.mark.parametrize("wait", [1, 6])
def test_a_gpu_that_is_slower_than_its_starved_peers_fails(wait):
    peers = [[ran(GMS, cpu_wait_percent=6)]] * 3
    result = judged([ran(GMS, 30, cpu_wait_percent=wait)], *peers)
    assert [(f.code, f.gpu) for f in result.findings if f.severity == "fail"] == [("slow", 0)]


def test_a_host_with_unique_settings_warns():
    def pair(name, library):
        return host(name, *[[ran(GMS, library=library), ran(GST)]] * 2)

    usual, odd = [pair("a", "Program 1"), pair("b", "Program 1")], pair("c", "Program 2")
    assert findings(*usual, odd) == {("c", None, "not_compared", "warn")}
    (finding,) = judge([*usual, odd], Limits()).hosts["c"].findings
    assert finding.message.endswith("it ran with Program 2, but they ran with Program 1")
    assert findings(*usual, odd, pair("d", "Program 2")) == findings(odd) == set()


def test_a_gpu_that_alone_cannot_run_a_program_is_suspected():
    (finding,) = serious(judged([refused(OWN, "it died")], [ran(OWN)]))
    assert (finding.gpu, "suspect this GPU" in finding.advice) == (0, True)


def test_training_checksums_are_compared_within_one_version():
    same, odd = [ran(DCG, **voted("a"))], [ran(DCG, **voted("b"))]
    assert [(f.code, f.gpu) for f in judged(same, odd, same).findings] == [("wrong_result", 1)]
    assert judged(same, [ran(DCG, 50, library="Program 2", **voted("b"))], same).verdict == "pass"


@pytest.mark.parametrize(
    ("at_s", "severity"), [(5, "fail"), (15, "warn"), (21, "warn"), (28, "fail")]
)
def test_a_fault_in_an_operators_program_may_be_its_own_bug(at_s, severity):
    record = host("a", [ran(spec, began_at_s=10 * n) for n, spec in enumerate((GMS, OWN, DCG))])
    record = replace(record, gpus=(replace(record.gpus[0], xids=(XidEvent(31, at_s, 1),)),))
    assert findings(record) == {("a", 0, "xid", severity)}


def test_a_fault_that_ends_the_only_application_still_fails():
    record = host("a", [refused(GMS, "it crashed", began_at_s=1)])
    record = replace(record, gpus=(replace(record.gpus[0], xids=(XidEvent(13, 5, 1),)),))
    assert findings(record) == {("a", 0, "xid", "fail"), ("a", None, *NOT_RUN)}


@pytest.mark.parametrize(
    ("rate", "words"),
    [(0.00123, "0.000615 images/s, 50.0% below the declared rate (0.00123)"), (1e12, "500G")],
)
def test_declared_rates_of_any_size(rate, words):
    (finding,) = judged([ran(OWN, rate / 2)], expected_rates={" Program-OWN": rate}).findings
    assert words in finding.message
    assert finding.limit == pytest.approx(0.85 * rate)


def test_a_misspelt_expected_rate_is_reported():
    stages = [ran(GMS), ran(DCG)]
    assert codes(judged(stages, expected_rates={"GMS-40000": 500})) == {("not_compared", "warn")}
    assert codes(judged(stages, expected_rates={"GMS-40k": 99, "GMS-1M": 9, "LMR": 5})) == set()
    for rates, words in (
        ({"GMS": 1}, "such as gms-40k"),
        ({"dgc": 1}, "a known key"),
        ({"DCG": 1, "dcg": 2}, "set twice"),
    ):
        with pytest.raises(UsageError, match=words):
            judged(stages, expected_rates=rates)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (ran(GMS), ran(GMS, 95), {REGRESSED}),
        (ran(GMS, 0.001), ran(GMS, 0.00095), {REGRESSED}),
        (ran(GMS, noisy=True), ran(GMS, 86, noisy=True), set()),
        (ran(GMS, noisy=True), ran(GMS, 84, noisy=True), {REGRESSED}),
        (ran(GMS), ran(GMS, 86, noisy=True), set()),
        (ran(LMR, noisy=True), ran(LMR, 55, noisy=True), set()),
        (ran(LMR, noisy=True), ran(LMR, 45, noisy=True), {REGRESSED}),
        (ran(LMR), ran(LMR, 95), {REGRESSED}),
        (ran(GMS, cpu_wait_percent=20), ran(GMS, cpu_wait_percent=1), {("not_compared", "warn")}),
        (refused(GMS, "missing"), ran(GMS), {("no_baseline", "incomplete")}),
        (ran(GMS, 1, used=0), ran(GMS), {("no_baseline", "incomplete")}),
        (ran(GMS), refused(GMS, "missing"), {NOT_RUN}),
        (ran(GMS, **voted("a")), ran(GMS, 1, used=0, **voted("b")), {NOT_RUN}),
        (ran(DCG, **voted("a")), ran(DCG, **voted("b")), {WRONG_RESULT}),
    ],
)
def test_against_a_baseline(compared, before, after, expected):
    assert codes(compared([before, ran(GST)], [after, ran(GST)])) == expected


def test_a_starved_stage_is_not_a_regression_but_another_stage_is(compared):
    before, starved = [ran(GMS), ran(GST)], ran(GMS, 80, cpu_wait_percent=20)
    result = compared(before, [starved, ran(GST, 90)])
    found = [(f.code, f.message.split()[0]) for f in serious(result) if f.severity != "warn"]
    assert found == [("regression", "GST"), ("busy", "GMS-40k")]
    assert [figure.result for figure in result.baseline.figures] == ["unclear", "regression"]
    assert REGRESSED in codes(compared(before, [ran(GMS, 30, cpu_wait_percent=6), ran(GST)]))


def test_another_version_of_a_program_is_not_compared_and_is_no_cuda_library(compared):
    result = compared([ran(GMS), ran(GST)], [ran(GMS, 50, library="Program 2"), ran(GST)])
    assert codes(result) == {("not_compared", "warn")}
    assert [(d.what, d.before, d.after) for d in result.baseline.differences] == [
        ("programs", "Program 1", "Program 2")
    ]


@pytest.mark.parametrize(
    "stage",
    [
        ran(GMS, used=101),
        ran(GMS, cpu_wait_percent=-1),
        refused(GMS, "x" * 20_001),
        ran(GMS, mismatches=(Mismatch(0, "", 1, 0, (), (), detail="x" * 20_001),)),
        (replace(OWN, name="x" * 1000), ran(OWN)[1]),
    ],
)
def test_a_record_past_its_bounds_is_refused(stage):
    with pytest.raises(FormatError, match="it has"):
        parse_record(record_text(host("a", [stage])))
