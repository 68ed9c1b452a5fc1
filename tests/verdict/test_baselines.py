"""Tests the comparison of each GPU with its own earlier burn."""

import dataclasses
import itertools
import json
import random
import shutil
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.model.limits import Limits
from fleetburn.model.record import Ballot, ClockEvent, Problem, Stats, record_of_problem
from fleetburn.report.judging import judge_run
from fleetburn.report.text import summary
from fleetburn.report.write import write_reports
from fleetburn.store.records import read_record
from fleetburn.store.run_folder import Baseline, RunFolder
from support.burns import unpacked
from support.commands import DATA, read_json, serious, write_yaml
from support.forked import fleetburn
from support.records import gpu, health, host, in_slot, saved_run

REGRESSED, UNCLEAR = ("regression", "fail", 0), ("unclear", "warn", 0)
NOT_COMPARED, NO_BASELINE = ("not_compared", "warn", 0), ("no_baseline", "incomplete", 0)
HOST_NO_BASELINE = ("no_baseline", "incomplete", None)
DAY_S = 86400


def upgrade_burn(folder, *more, **simulation):
    path = write_yaml(folder.with_suffix(".yml"), {"gpus": 2, "speed": 500, **simulation})
    return fleetburn("burn", "--profile", "upgrade", "--simulate", path, "--output", folder, *more)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("baseline") / "first"
    assert upgrade_burn(folder).status == 0
    return folder


@pytest.fixture(scope="module")
def probed(first_run):
    return replace(read_record(next(first_run.glob("records/*"))), host="a", boot=None)


@pytest.fixture
def runs(tmp_path):
    """Give a function that saves two runs of one or more records and returns their folders."""
    numbers = itertools.count()

    def save(before, after):
        before, after = ([each] if not isinstance(each, list) else each for each in (before, after))
        later = [replace(record, started_at=record.started_at + DAY_S) for record in after]
        return [saved_run(tmp_path / str(next(numbers)), *each).path for each in (before, later)]

    return save


@pytest.fixture
def compared(runs):
    def compare(before, after, **options):
        baseline, run = runs(before, after)
        return api.report(run, baseline=baseline, **options)

    return compare


def found(report, name="a"):
    findings = report.hosts[name].findings
    return {(f.code, f.severity, f.gpu) for f in findings if f.severity != "info"}


def messages(report, code, name="a"):
    return " | ".join(f.message for f in report.hosts[name].findings if f.code == code)


def differences(report, name="a"):
    return {dataclasses.astuple(each) for each in report.hosts[name].baseline.differences}


def with_stages(record, change, gpus=(0,)):
    def changed(card):
        return replace(card, stages=tuple(map(change, card.stages)))

    cards = (changed(card) if card.identity.index in gpus else card for card in record.gpus)
    return replace(record, gpus=tuple(cards))


def with_measures(record, change, gpus=(0,)):
    return with_stages(record, lambda s: replace(s, measures=tuple(map(change, s.measures))), gpus)


def scaled(record, which, factor, spread=None, gpus=(0,)):
    """Scale the measures that `which` names or selects. `spread` is a fraction of the median."""

    def change(m):
        if not (which(m) if callable(which) else m.name == which):
            return m
        m = replace(m, median=m.median * factor, best_sixth=m.best_sixth * factor)
        return m if spread is None else replace(m, spread=m.median * spread, repeats=9)

    return with_measures(record, change, gpus)


def with_workloads(record, name, gpus=(0,), **fields):
    def change(stage):
        is_selected = stage.workload.name.startswith(name)
        return replace(stage, workload=replace(stage.workload, **fields)) if is_selected else stage

    return with_stages(record, change, gpus)


def renamed(record, name):
    cards = (replace(g, identity=in_slot(g.identity, name, g.identity.index)) for g in record.gpus)
    return replace(record, host=name, gpus=tuple(cards))


def with_uuids(name, *uuids, shares=None, **fields):
    record = host(name, [gpu(share) for share in shares or [1] * len(uuids)], **fields)
    cards = (
        replace(card, identity=replace(card.identity, uuid=uuid))
        for card, uuid in zip(record.gpus, uuids, strict=True)
    )
    return replace(record, gpus=tuple(cards))


def at_rate(share, deviation=0.0, windows=50):
    first = gpu().stages[0].rate
    stats = Stats(windows, *[first.stats.mean * share] * 3, first.stats.mean * deviation)
    return host("a", [gpu(share, stage={"rate": replace(first, stats=stats)})])


def launches(m):
    return m.name in ("launch", "launch-cores-busy", "launch-core-0-busy")


def pairs_at(*sizes):
    return lambda m: m.name == "pairs" and m.size in sizes


def test_slower_launches_fail_a_burn_and_its_folder_keeps_the_baseline(first_run, tmp_path):
    baseline, run = shutil.copytree(first_run, tmp_path / "before"), tmp_path / "run"
    slower = {"gpu": 1, "kind": "slow", "stage": "probe-launch", "factor": 1 / 1.3}
    done = upgrade_burn(run, "--baseline", baseline, seed=2, faults=[slower])
    ((name, judged),) = read_json(run / "report.json")["hosts"].items()
    assert (done.status, serious(judged)) == (1, {("regression", "fail", 1)})
    figures = judged["baseline"]["figures"]
    assert len(figures) == len(judged["probes"]) + len(judged["rates"]) > 2 * 100
    assert {(f["gpu"], f["stage"]) for f in figures if f["result"] == "regression"} == {
        (1, "probe-launch")
    }
    assert judged["baseline"]["digests"] > 0
    assert "worse than the baseline; the limit is" in done.out
    assert "regression" in (run / "junit.xml").read_text()

    shutil.rmtree(baseline)
    moved = run.rename(tmp_path / "moved")
    again = fleetburn("report", moved, "--json")
    assert (again.status, json.loads(again.out)) == (1, read_json(moved / "report.json"))
    as_data = json.loads(json.dumps(dataclasses.asdict(api.report(moved))))
    assert as_data == read_json(moved / "report.json")
    fleetburn("bundle", moved, "--bug-report-timeout", "0")
    files = unpacked(RunFolder(moved).bundle_path(name))
    assert files["baseline.txt"].count("regression") == sum(
        f["result"] == "regression" for f in figures
    )
    assert "to-gpu-pinned-far at 4 KiB" in files["probes.txt"]


def test_probes_are_shown_briefly_without_a_baseline(tmp_path, probed):
    for hosts in ([probed], [probed, renamed(scaled(probed, "launch", 100), "b")]):
        report = api.report(saved_run(tmp_path, *hosts).path)
        lines = [line for line in summary(report).splitlines() if line.startswith("probe-")]
        assert (report.hosts["a"].baseline, 10 < len(lines) < 30) == (None, True)
        assert any("pairs at 1,000 atoms" in line for line in lines)
    *_, lowest, _, highest, unit = next(line.split() for line in lines if " launch " in line)
    assert (float(highest) / float(lowest), unit) == (pytest.approx(100, rel=0.05), "us")


def test_one_gpus_probes_have_one_column():
    lines = summary(api.report(DATA / "upgrade-runs/short-1")).splitlines()
    assert ["PROBE", "MEASUREMENT", "MEDIAN", "UNIT"] in map(str.split, lines)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (at_rate(1.2), set()),
        (at_rate(0.975), set()),
        (at_rate(0.96), {REGRESSED}),
        (at_rate(0.96, deviation=0.12), {UNCLEAR}),
        (at_rate(0.96, windows=1), {UNCLEAR}),
        (at_rate(0.92, windows=1), {REGRESSED}),
        (at_rate(1, deviation=0.3), {("unclear", "warn", None)}),
    ],
)
def test_a_rate_regresses_beyond_both_its_limit_and_its_noise(compared, after, expected):
    assert found(compared(at_rate(1), after)) == expected


@pytest.mark.parametrize(
    ("which", "factor", "expected"),
    [
        (launches, 1.3, {REGRESSED}),
        (launches, 1.1, set()),
        (launches, 0.5, set()),
        (lambda m: m.name in ("launch", "cpu-time-a-launch"), 1.3, {REGRESSED}),
        (lambda m: "core-0" in m.name, 1.5, {REGRESSED}),
        (lambda m: m.family == "tail", 3, {REGRESSED}),
        ("cpu-time-a-launch", 2, {REGRESSED}),
        (pairs_at(1000, 3000), 0.85, {REGRESSED}),
        (lambda m: m.name == "to-gpu-pageable" and m.size < 2**16, 0.5, {REGRESSED}),
        ("to-gpu-beside-kernel", 0, {REGRESSED}),
        # Outliers that nothing confirms
        ("launch", 5, {UNCLEAR}),
        ("graph-p99", 50, {UNCLEAR}),
        ("to-gpu-beside-kernel", 0.7, {UNCLEAR}),
        (pairs_at(12_000), 0.5, {UNCLEAR}),
        (pairs_at(1000, 1_000_000), 0.85, {UNCLEAR}),
    ],
)
def test_a_probe_regression_needs_a_second_measurement(compared, probed, which, factor, expected):
    assert found(compared(probed, scaled(probed, which, factor))) == expected


def test_an_outlier_is_a_regression_if_most_peers_share_it(compared, probed):
    before = [renamed(probed, name) for name in "abc"]
    after = [scaled(record, "graph", 1.5, gpus=(0, 1)) for record in before]
    assert compared(before, [after[0], *before[1:]]).totals.failed == 0
    assert compared(before, [*after[:2], before[2]]).totals.failed == 2
    canary = replace(after[0], facts=replace(probed.facts, driver="999.1"))
    assert REGRESSED in found(compared(before, [canary, *before[1:]]))


def test_outliers_all_over_a_fleet_fail_no_host(compared, probed):
    rng, before = random.Random(1), [renamed(probed, f"n{n}") for n in range(40)]
    measures = [m for stage in probed.gpus[0].stages for m in stage.measures]

    def with_an_outlier(record, index):
        outlier = rng.choice(measures)
        factor = {"latency": 1.5, "tail": 4}.get(outlier.family, 0.55)
        is_outlier = lambda m: (m.name, m.size) == (outlier.name, outlier.size)  # noqa: E731
        return scaled(record, is_outlier, factor, gpus=(index,))

    totals = compared(before, [with_an_outlier(with_an_outlier(r, 0), 1) for r in before]).totals
    assert (totals.failed, totals.warned) == (0, 40)


def test_a_noisy_measurement_is_always_reported(compared, probed):
    assert found(compared(probed, scaled(probed, launches, 1.3, spread=0.5))) == {UNCLEAR}
    report = compared(probed, scaled(probed, "graph", 1, spread=0.5))
    unclear = [c.name for c in report.hosts["a"].baseline.figures if c.result == "unclear"]
    assert (report.verdict, unclear) == ("pass", ["graph"])
    assert "the noise of probe-launch graph is" in summary(report)
    all_noisy = scaled(probed, lambda m: m.family == "latency", 1, spread=0.5, gpus=(0, 1))
    assert found(compared(probed, all_noisy)) == {("unclear", "warn", None)}


@pytest.mark.parametrize("family", ["kernel", "copy", "pageable", "overlap", "latency", "tail"])
def test_each_family_has_a_limit_of_its_own(runs, probed, family):
    factor = 4 if family in ("latency", "tail") else 0.4

    def is_selected(m):
        return family == ("pageable" if "pageable" in m.name else m.family)

    baseline, run = runs(probed, scaled(probed, is_selected, factor))
    names = [name for name in vars(Limits()) if name.startswith("regression_")]
    own = f"regression_{family}_percent"
    others = {name: 1000 for name in names if name != own}
    assert found(api.report(run, baseline=baseline, limits=others)) == {REGRESSED}
    assert found(api.report(run, baseline=baseline, limits={own.upper(): "1000 %"})) == set()


def test_a_baseline_of_zero_is_safe(compared, probed):
    report = compared(scaled(probed, lambda m: True, 0), probed)
    assert found(report) == {NOT_COMPARED}
    assert "the baseline measured nothing in probe-pairs" in messages(report, "not_compared")
    assert found(compared(at_rate(0), at_rate(1))) == {NO_BASELINE}


@pytest.mark.parametrize("seed", range(4))
def test_absurd_values_do_not_break_the_reports(runs, probed, seed):
    rng = random.Random(seed)

    def absurd(m):
        field = rng.choice(["median", "spread", "repeats", "size"])
        numbers = [0, -1, 10**29] + ([5e-324, 2e-9] if field in ("median", "spread") else [])
        return replace(m, **{field: rng.choice(numbers)})

    baseline, run = runs(*(with_measures(probed, absurd) for _ in range(2)))
    report = write_reports(RunFolder(run), {}, baseline=baseline)
    assert read_json(run / "report.json")["verdict"] == report.verdict != "pass"
    assert "bad_record" not in summary(report)


def test_a_copy_that_lost_its_fast_route_is_a_regression(compared, probed):
    def staged(stage):
        if stage.workload.peer is None:
            return stage
        stats = replace(stage.rate.stats, mean=20)
        return replace(stage, rate=replace(stage.rate, stats=stats), second_rate=None)

    after = with_workloads(with_stages(probed, staged), "links-peer", settings="staged")
    report = compared(probed, after)
    assert REGRESSED in found(report)
    assert differences(report) == {(0, "route of copies", "NVLink (simulated)", "staged")}


def test_what_else_changed_is_shown(compared):
    def upgraded(version):
        card = gpu(identity={"vbios": f"96.{version}"})
        record = host("a", [card], facts={"driver": f"58{version}.1", "kernel": f"6.{version}"})
        return with_workloads(record, "", library=f"cuBLASLt 13.{version}, CuPy 14")

    report = compared(upgraded(0), upgraded(1))
    assert differences(report) == {
        (None, "driver", "580.1", "581.1"),
        (None, "kernel", "6.0", "6.1"),
        (None, "CUDA libraries", "cuBLASLt 13.0", "cuBLASLt 13.1"),
        (0, "VBIOS", "96.0", "96.1"),
    }
    assert found(report) == {("libraries_changed", "warn", None)}
    assert ["driver", "580.1", "581.1", "a"] in map(str.split, summary(report).splitlines())


def test_another_power_limit_leaves_only_the_loads_and_kernels_out(compared, probed):
    capped = replace(probed.gpus[0], before=replace(probed.gpus[0].before, power_limit_w=500))
    report = compared(replace(probed, gpus=(capped, probed.gpus[1])), probed)
    assert found(report) == {NO_BASELINE}
    assert differences(report) == {(0, "power limit", "500 W", "700 W")}
    stages = {c.stage for c in report.hosts["a"].baseline.figures if c.gpu == 0}
    assert stages & {"gemm-bf16", "probe-pairs", "probe-launch"} == {"probe-launch"}


@pytest.mark.parametrize(
    ("libraries", "question", "version", "must_be_equal"),
    [
        (("x 1", "x 1"), "q", None, True),
        (("x 1", "x 2"), "q", None, False),
        (("", "x 1"), "q", None, False),
        (("", ""), "q", None, False),
        (("x 1", "x 1"), "another algorithm", None, False),
        (("x 1", "x 1"), "q", "99.0", False),
    ],
)
def test_checksums_are_compared_only_where_they_must_be_equal(
    compared, libraries, question, version, must_be_equal
):
    before, after = (
        with_workloads(host("a", [gpu(stage={"ballots": (ballot,)})]), "", library=library)
        for ballot, library in zip(
            (Ballot("q", "1"), Ballot(question, "2")), libraries, strict=True
        )
    )
    report = compared(before, replace(after, fleetburn=version or after.fleetburn))
    assert (("wrong_result", "fail", 0) in found(report)) == must_be_equal
    assert report.hosts["a"].baseline.digests == must_be_equal
    assert bool(messages(report, "libraries_changed")) == (libraries[1] == "x 2")
    unexplained = not must_be_equal and libraries[1] != "x 2"
    assert ("checksums not compared" in messages(report, "not_compared")) == unexplained


def test_changed_settings_are_reported_as_not_compared(compared, probed):
    report = compared(probed, with_workloads(probed, "gemm-bf16", settings="tiny"))
    assert found(report) == {NOT_COMPARED}
    assert "the settings differ in gemm-bf16 (tiny" in messages(report, "not_compared")
    only = at_rate(1)
    assert found(compared(only, with_workloads(only, "", settings="tiny"))) == {NO_BASELINE}
    soak = replace(only, fitted_stages=(replace(only.stages[0], duration_s=3600),))
    assert "the duration differs in gemm-bf16" in messages(compared(soak, only), "no_baseline")


def test_probes_that_ran_on_other_cpus_cannot_pass(compared, probed):
    slower = scaled(probed, launches, 2)
    report = compared(probed, with_workloads(slower, "probe-launch", settings="one of 4 CPUs"))
    assert found(report) == {NO_BASELINE}
    assert "probe-launch (one of 4 CPUs" in messages(report, "no_baseline")


def test_swapped_runs_warn(runs):
    before, after = runs(at_rate(1), at_rate(0.95))
    assert found(api.report(before, baseline=after)) == {("not_compared", "warn", None)}


def test_a_run_without_the_baselines_probes_warns(compared, probed):
    kept = [n for n, spec in enumerate(probed.stages) if spec.kind != "probe"]
    cards = tuple(replace(g, stages=tuple(g.stages[n] for n in kept)) for g in probed.gpus)
    plain = replace(probed, gpus=cards, fitted_stages=tuple(probed.stages[n] for n in kept))
    assert "only the baseline has probe-pairs" in messages(compared(probed, plain), "not_compared")
    assert "only this run has probe-pairs" in messages(compared(plain, probed), "not_compared")


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        (host("b", [gpu()]), HOST_NO_BASELINE),
        (host("a", [gpu()], simulated=True), HOST_NO_BASELINE),
        (record_of_problem("a", Problem("unreachable", "no route")), HOST_NO_BASELINE),
        (host("a", [gpu(stage={"wrong": 1})]), NO_BASELINE),
        (host("a", [gpu(stage={"finished": False})], state="interrupted"), NO_BASELINE),
        (host("a", [gpu(visits=5, visitors=("python",))]), NO_BASELINE),
        (host("a", [gpu(before=health(power_limit_w=400))]), NO_BASELINE),
        (host("a", [gpu(events=[dataclasses.astuple(ClockEvent(0x40, 99, 99))])]), NOT_COMPARED),
    ],
)
def test_an_unusable_baseline_is_reported(compared, before, expected):
    assert found(compared(before, host("a", [gpu()]))) == {expected}


def test_a_baseline_that_is_the_same_run_or_damaged_or_deleted_is_reported(tmp_path):
    record = host("a", [gpu()])
    first = saved_run(tmp_path / "first", record).path
    assert found(api.report(first, baseline=first)) == {HOST_NO_BASELINE}
    run = RunFolder.begin(tmp_path / "run", ["a"], Limits(), baseline=Baseline.at(first))
    run.save(record)
    (run.path / "baseline-records/a.json").write_text("{")
    assert "not valid JSON" in messages(judge_run(run), "no_baseline")
    shutil.rmtree(run.path / "baseline-records")
    assert found(judge_run(run)) == {HOST_NO_BASELINE}


def test_a_gpu_that_was_shared_is_not_blamed(compared):
    after = host("a", [gpu(0.95, visits=1, visitors=("python",))])
    assert found(compared(at_rate(1), after)) == {("busy", "incomplete", 0)}


def test_gpus_are_followed_between_slots_and_hosts(compared):
    before = [with_uuids("a", "1", "2", "3", shares=[1.05, 1, 1]), with_uuids("b", "4", "5", "6")]
    after = [with_uuids("a", "4", "3", "2"), with_uuids("b", "5", "6", "1")]
    report = compared(before, after)
    assert (found(report), found(report, "b")) == (set(), {("regression", "fail", 2)})
    assert "this card was GPU 0 of a in the baseline" in messages(report, "gpu_changed", "b")
    assert {(0, "host", "b", "a"), (1, "index", "2", "1")} <= differences(report)


def test_a_renamed_host_is_known_by_its_gpus(compared):
    report = compared(with_uuids("a.site", "1", "2"), with_uuids("a", "1", "2", shares=[0.96, 1]))
    assert (found(report), report.only_in_baseline) == ({REGRESSED}, 0)


@pytest.mark.parametrize(
    ("uuids", "plan", "expected", "words"),
    [
        (("GPU-1", "GPU-3"), {}, ("gpu_changed", "warn", 1), "GPU-3 replaced GPU-2"),
        (("GPU-1", "GPU-2", "GPU-3"), {}, ("gpu_changed", "warn", 2), "GPU-3 was added"),
        (("GPU-1",), {}, ("gpu_missing", "fail", None), "lost: GPU 1, GPU-2"),
        (("GPU-1",), {"expect_gpus": 1}, ("gpu_changed", "warn", None), "lost: GPU 1, GPU-2"),
    ],
)
def test_replaced_added_and_lost_gpus_are_named(compared, uuids, plan, expected, words):
    report = compared(with_uuids("a", "GPU-1", "GPU-2"), with_uuids("a", *uuids, plan=plan))
    assert found(report) == {expected}
    assert words in messages(report, expected[0])


@pytest.mark.parametrize("plan", [{}, {"expect_gpus": 2}])
def test_a_lost_gpu_is_one_finding_however_many_rules_miss_it(compared, plan):
    before = [with_uuids(name, f"{name}0", f"{name}1") for name in "abc"]
    report = compared(before, [with_uuids("a", "a0", plan=plan), *before[1:]])
    (missing,) = (f for f in report.hosts["a"].findings if f.code == "gpu_missing")
    assert (missing.severity, missing.measured, missing.limit) == ("fail", 1, 2)
    assert "1 GPU found" in missing.message
    assert "lost: GPU 1, a1" in missing.message


@pytest.mark.parametrize(
    "hiding",
    [
        {"facts": {"hidden_gpus": 1}},
        {"facts": {"gpu_count": 2}, "problems": (Problem("hidden", "no permission", 1),)},
    ],
)
def test_a_newly_hidden_gpu_cannot_pass_unless_the_plan_leaves_it_out(compared, hiding):
    before = with_uuids("a", "GPU-1", "GPU-2")
    report = compared(before, with_uuids("a", "GPU-1", **hiding))
    assert found(report) == {("not_run", "incomplete", None)}
    assert "GPU-2" in messages(report, "not_run")
    chosen = with_uuids("a", "GPU-1", plan={"gpus": (0,)}, **hiding)
    assert not messages(compared(before, chosen), "not_run").count("now hidden")


def test_gpus_that_share_a_uuid_are_matched_by_index(compared):
    before = [with_uuids("a", "same"), with_uuids("b", "same", shares=[1.05])]
    report = compared(before, before)
    assert found(report) == found(report, "b") == {NOT_COMPARED}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_real_records_of_every_format_are_baselines(runs, version):
    stored = DATA / f"format-{version}/h100-pass"
    record = read_record(stored / "records/localhost.json")

    def slower(stage):
        rate = stage.rate and replace(stage.rate.stats, mean=0.95 * stage.rate.stats.mean)
        return replace(stage, rate=rate and replace(stage.rate, stats=rate), second_rate=None)

    for after, expected in ((record, set()), (with_stages(record, slower), {REGRESSED})):
        _, run = runs(record, with_workloads(after, "compute", library="NVRTC 13.0"))
        assert found(api.report(run, baseline=stored), "localhost") == expected


def test_two_burns_of_real_h100s_a_percent_apart_do_not_regress(compared):
    folder = DATA / "format-1/h100-every-stage/records"
    first, second = (renamed(read_record(path), "a") for path in folder.iterdir())
    for report in (compared(first, second), compared(second, first)):
        assert len(report.hosts["a"].baseline.figures) == 18
        assert not messages(report, "regression")


def test_a_bad_baseline_is_refused_before_anything_moves(tmp_path):
    output = saved_run(tmp_path / "output", host("a", [gpu()])).path
    saved_run(tmp_path / "cut", host("a", [gpu()], simulated=True, state="interrupted"))
    (saved_run(tmp_path / "damaged", host("a", [gpu()])).records / "a.json").write_text("{")
    before = set(tmp_path.rglob("*"))
    for name, why in {
        "nowhere": "holds no records",
        "output/run.json": "holds no records",
        "output": "a simulated GPU and a real one",
        "cut": "cut short",
        "damaged": "not valid JSON",
    }.items():
        with pytest.raises(api.UsageError, match=why):
            api.burn(1, output=output, simulate={"gpus": 1}, baseline=tmp_path / name)
    for given in ("", tmp_path / "nowhere"):
        assert fleetburn("report", output, "--baseline", given).status == 2
    assert set(tmp_path.rglob("*")) == before


def test_a_run_may_reuse_its_baselines_folder(tmp_path):
    saved_run(tmp_path, at_rate(1))
    run = RunFolder.begin(tmp_path, ["a"], Limits(), baseline=Baseline.at(tmp_path))
    run.save(at_rate(0.95))
    assert found(judge_run(run)) == {REGRESSED}


def test_a_run_that_regressed_does_not_become_its_retests_baseline(tmp_path):
    def burn(baseline):
        run = RunFolder.begin(tmp_path, ["a"], Limits(), baseline=Baseline.at(baseline))
        run.save(replace(at_rate(0.95), started_at=at_rate(1).started_at + DAY_S))
        return found(write_reports(run, {}))

    saved_run(tmp_path, at_rate(1))
    assert burn(tmp_path) == {REGRESSED}
    files = set(tmp_path.rglob("*"))
    with pytest.raises(api.UsageError, match="baseline-records to keep"):
        burn(tmp_path)
    assert set(tmp_path.rglob("*")) == files
    assert burn(tmp_path / "baseline-records") == {REGRESSED}


def test_a_folder_adopts_a_baseline_only_with_the_reports_that_are_written_into_it(runs, tmp_path):
    (fast, run), (slow, _) = runs(at_rate(1), at_rate(0.95)), runs(at_rate(0.95), [])
    write_reports(RunFolder(run), {}, tmp_path / "elsewhere", baseline=fast)
    assert api.report(run).verdict == "pass"
    assert fleetburn("report", run, "--baseline", fast, "--output", run).status == 1
    assert api.report(run).verdict == "fail"
    write_reports(RunFolder(run), {}, run, baseline=slow)
    assert api.report(run).verdict == "pass"
    assert len(list(run.glob("earlier/*/baseline-records/a.json"))) == 1


def voters(name, digests):
    return host(name, [gpu(stage={"ballots": (Ballot("q", digest),)}) for digest in digests])


WRONG = ("wrong_result", "fail", 0)


@pytest.mark.parametrize(
    ("then", "now", "expected"),
    [
        ("x11", "111", {NO_BASELINE}),
        ("x 1 1", "1 1 1", {NO_BASELINE}),
        ("x 1 1", "1", {NO_BASELINE}),  # the other hosts are only in the baseline
        ("x 1 1", "x", {WRONG}),
        ("x 1 1", "y", {WRONG}),
        ("1 1 x", "1", set()),
        ("1 1 x", "x", {WRONG}),
        ("x 1", "1", {NO_BASELINE}),
        ("x 1", "x", {NO_BASELINE}),
        ("x 1", "y", {WRONG}),
        ("1 x", "1 1", set()),
    ],
)
def test_the_baselines_vote_says_which_checksum_was_right(compared, then, now, expected):
    """Each word is a host, and each of its letters is one GPU's checksum."""
    before, after = (list(map(voters, "abc", run.split())) for run in (then, now))
    assert found(compared(before, after)) == expected


@pytest.mark.parametrize(("model", "expected"), [("H100", set()), ("A100", {REGRESSED})])
def test_regression_limits_may_differ_by_model(runs, model, expected):
    before, after = runs(at_rate(1), at_rate(0.95))
    limits = {"models": {model: {"regression_rate_percent": 8}}}
    assert found(judge_run(RunFolder(after), limits, baseline=before)) == expected
