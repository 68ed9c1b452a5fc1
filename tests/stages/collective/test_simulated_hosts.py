"""The stage `collective` on simulated hosts, from the plan to the verdict."""

import functools
import random
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.agent.supervisor import Controls, run_plan
from fleetburn.agent.telemetry import sensor_client
from fleetburn.errors import FormatError
from fleetburn.model.finding import SEVERITIES
from fleetburn.model.limits import Limits
from fleetburn.model.record import GroupTest, Incident
from fleetburn.plan.fit import fit_to_host
from fleetburn.plan.options import make_plan
from fleetburn.report.references_text import weak_references
from fleetburn.store.bounds import check_bounds
from fleetburn.store.codec import dumps, parse_json
from fleetburn.store.packing import pack, unpack
from fleetburn.verdict.judge import judge
from support.fleets import at_speed
from support.forked import fork_workers

TWO_PARTS = "collective-all-reduce,collective-all-to-all"


@pytest.fixture(autouse=True)
def _fast_starts(monkeypatch):
    fork_workers(monkeypatch)


def burn(*faults, name="node", host=None, **options):
    simulate = {"gpus": 4, "speed": 200, "faults": list(faults), **(host or {})}
    plan = make_plan({"simulate": simulate, "stages": TWO_PARTS, "duration": 12, **options})
    return run_plan(plan, name, Controls())


@functools.cache
def healthy(name="node"):
    return burn(name=name)


def judged(record, *others, **limits):
    return judge([record, *others], Limits(**limits)).hosts[record.host]


def serious(host):
    return {(f.code, f.severity, f.gpu) for f in host.findings if f.severity != "info"}


def corrupt(gpu, **keys):
    return {"gpu": gpu, "kind": "corrupt", "stage": "collective", **keys}


def slow(gpu, factor, **keys):
    return {"gpu": gpu, "kind": "slow", "factor": factor, **keys}


@pytest.mark.parametrize(
    ("model", "gib"), [("b200", 4), ("t4", 1), (["h100", "l40s", "h100", "a100"], 2)]
)
def test_a_healthy_host_passes_with_four_rates_and_a_sweep_of_sizes(model, gib):
    host = judged(burn(host={"model": model}, stages="collective"))
    assert (host.verdict, serious(host)) == ("pass", set())
    assert len({rate.stage for rate in host.rates}) == 4
    assert {rate.references for rate in host.rates} == {("physical",)}  # no GPU is its own peer
    sizes = {each.size for each in host.probes if each.stage == "collective-sizes"}
    assert (min(sizes), max(sizes)) == (4096, gib * 2**30)


@pytest.mark.parametrize("count", range(2, 9))
def test_a_flipped_bit_fails_only_its_gpu(count):
    bad = random.Random(count).randrange(count)
    record = burn(host={"gpus": count}, flip_bit=bad)
    host = judged(record)
    assert {gpu for _, severity, gpu in serious(host) if severity == "fail"} == {bad}
    assert ("planted_fault", "info") in {(each.code, each.severity) for each in host.findings}
    if count > 2:
        assert {gpu.verdict for gpu in host.gpus if gpu.index != bad} == {"pass"}
    assert unpack(parse_json(dumps(pack(record)))) == record


@pytest.mark.parametrize("count", [3, 5, 8])
def test_a_bad_link_fails_the_host_and_names_its_ends(count):
    a, b = sorted(random.Random(count).sample(range(count), 2))
    host = judged(burn(corrupt(b, how="always", peer=a), host={"gpus": count}))
    (failure,) = (each for each in host.findings if each.severity == "fail")
    assert (failure.code, failure.gpu, failure.action) == ("wrong_result", None, "repair")
    assert f"only between GPUs {a} and {b}" in failure.message


def test_a_bit_that_flips_once_in_memory_names_its_gpu_among_those_selected():
    host = judged(burn(corrupt(3), host={"gpus": 5}, gpus="1,3,4"))
    assert serious(host) >= {("wrong_result", "fail", 3)}
    assert [gpu.verdict for gpu in host.gpus] == ["pass", "fail", "pass"]


@pytest.mark.parametrize(
    ("stage", "suspects"), [("all-reduce", "GPUs 0, 1, 2, 3"), ("all-to-all", "GPUs 1 and 2")]
)
def test_a_fault_that_does_not_come_back_fails_the_host_and_names_the_suspects(stage, suspects):
    host = judged(burn(corrupt(1, peer=2, stage=f"collective-{stage}")))
    assert serious(host) == {("wrong_result", "fail", None)}
    assert (
        f"none repeated it, so the cause cannot be told: {suspects} and" in host.findings[0].message
    )


def test_a_wrong_result_fails_the_host_even_if_the_burn_dies_before_any_retest():
    record = burn(corrupt(1, peer=2))

    def untraced(gpu):
        first = gpu.stages[0]
        return replace(
            gpu,
            stages=(
                replace(
                    first, wrong=0, mismatches=(), incident=replace(first.incident, retests=())
                ),
            ),
        )

    cut = replace(record, state="running", gpus=tuple(map(untraced, record.gpus)))
    assert ("wrong_result", "fail", None) in serious(judged(cut))


@pytest.mark.parametrize(
    ("kind", "code"), [("crash", "crash"), ("lost", "gpu_missing"), ("hang", "hang")]
)
def test_a_gpu_that_drops_out_takes_no_other_along(monkeypatch, kind, code):
    # The short timeout is for the ranks. On a busy machine, the sensors' process could miss it.
    sensors = sensor_client._RemoteSensors
    monkeypatch.setattr(sensor_client, "_RemoteSensors", lambda *given: sensors(*given[:2], 30))
    record = burn({"gpu": 2, "kind": kind}, hang_timeout=1 if kind == "hang" else 30)
    assert serious(judged(record)) == {(code, "fail", 2)}
    assert record.gpus[0].stages[1].workload.settings.startswith("3 GPUs (0, 1, 3)")


def test_the_heat_guard_stops_one_gpu_and_the_others_go_on():
    hot = {"gpu": 1, "kind": "reading", "name": "core_c", "after": 94}
    long, short = ({"kind": "collective", "part": "all-reduce", "duration": s} for s in (9000, 5))
    record = burn(hot, profile={"stages": [long, short]}, stages=None, duration=None)
    assert {gpu for _, severity, gpu in serious(judged(record)) if severity == "fail"} == {1}
    assert record.gpus[0].stages[1].checked


def test_a_slow_link_is_one_finding_of_the_host_against_each_reference():
    record, only_the_host = burn(slow(1, 0.7, peer=2), name="slow"), {("slow", "fail", None)}
    assert serious(judged(record)) == set()
    assert serious(judged(record, healthy("a"), healthy("b"))) == only_the_host
    assert serious(judged(healthy("a"), record, healthy("b"))) == set()
    assert judged(healthy("a"), healthy("b")).rates[0].references == ("physical", "peers")
    assert serious(judged(record, expected_rates={"collective-all-reduce": 350})) == only_the_host
    assert serious(judged(burn(slow(1, 0.05)))) == only_the_host


@pytest.mark.parametrize("model", ["a100", "h100", "b200", "gb200"])
@pytest.mark.parametrize(
    ("share", "severity"), [(0.7, None), (1 / 2, "warn"), (1 / 3, "fail")], ids=str
)
def test_a_board_at_half_of_its_usual_rate_does_not_pass_alone_or_among_its_like(
    model, share, severity
):
    record = burn(slow(1, share, peer=2), host={"model": model}, stages="collective-all-reduce")
    if model == "a100":  # a real one does not report the state of its NVSwitches
        gpus = (replace(gpu, before=replace(gpu.before, fabric_ready=None)) for gpu in record.gpus)
        record = replace(record, gpus=tuple(gpus))
    for others in ([], [replace(record, host=name) for name in "ab"]):
        found = {each for each in serious(judged(record, *others)) if each[0] == "slow"}
        assert found == ({("slow", severity, None)} if severity else set())


@pytest.mark.parametrize("seed", range(15))
def test_slower_collectives_never_improve_a_verdict_and_fail_no_gpu_or_other_host(seed):
    draw = random.Random(seed)

    def at(share, name):
        gpus = (
            replace(gpu, stages=tuple(at_speed(stage, share) for stage in gpu.stages))
            for gpu in healthy().gpus
        )
        return replace(healthy(), host=name, gpus=tuple(gpus))

    others = {f"n{n}": draw.choice((1, 1, draw.uniform(0.2, 1))) for n in range(draw.randrange(5))}
    fleet, ranks = [at(share * draw.gauss(1, 0.02), name) for name, share in others.items()], []
    for share in (1, *sorted((draw.uniform(0.4, 1) for _ in range(3)), reverse=True), 0.3):
        hosts = judge([at(share, "node"), *fleet], Limits()).hosts
        slow_on = {(n, f.gpu) for n in hosts for f in hosts[n].findings if f.code == "slow"}
        assert slow_on <= {(n, None) for n, each in {**others, "node": share}.items() if each < 1}
        severities = [f.severity for f in hosts["node"].findings if f.code == "slow"]
        ranks.append(min(map(SEVERITIES.index, [*severities, "info"])))
    assert ranks == sorted(ranks, reverse=True)
    assert SEVERITIES[ranks[-1]] == "fail"


def test_ranks_that_share_a_gpu_draw_no_advice_to_declare_rates():
    assert weak_references([judged(healthy())])
    assert not weak_references([judged(burn(host={"gpus": 1}, shared_gpu_ranks=2))])


def test_a_wrong_result_is_all_that_is_said_of_the_gpu_whose_collectives_it_ended():
    record = burn(host={"gpus": 1}, shared_gpu_ranks=4, flip_bit=0, stages="collective-all-reduce")
    assert serious(judged(record)) == {("wrong_result", "fail", 0)}


def test_site_policy_cannot_pass_a_required_collective_that_hung():
    def hung(gpu):
        incident = Incident("all-reduce", (0, 1, 2, 3), GroupTest((0, 1, 2, 3), "hang"))
        first = replace(gpu.stages[0], skipped="it ended at its first failure", incident=incident)
        return replace(gpu, stages=(first, *gpu.stages[1:]))

    record = replace(healthy(), gpus=tuple(map(hung, healthy().gpus)))
    assert serious(judged(record)) == {("hang", "fail", None)}
    assert judged(record, severity={"hang": "info"}).verdict == "incomplete"


@pytest.mark.parametrize("build", ["no NVLinks", "no peer access", "bridged"])
def test_a_host_whose_gpus_meet_over_pcie_is_held_only_to_that(build):
    record = burn(slow(1, 0.01))  # under 4 GB/s

    def rebuilt(gpu):
        if build == "bridged":
            return replace(gpu, identity=replace(gpu.identity, name="NVIDIA H100 NVL"))
        if build == "no NVLinks":
            return replace(gpu, under_load=replace(gpu.under_load, nvlinks_up=0))
        peer, first = (gpu.identity.index + 1) % 4, gpu.stages[0]
        work = replace(first.workload, name="links-peer", settings="staged", peer=peer, unit="")
        return replace(
            gpu,
            stages=(
                *gpu.stages,
                replace(first, workload=work, rate=None, worst_sustained_rate=None),
            ),
        )

    def codes(gpus):
        return {code for code, _, _ in serious(judged(replace(record, gpus=gpus)))}

    assert "slow" in codes(record.gpus)
    assert "slow" not in codes(tuple(map(rebuilt, record.gpus)))


def test_a_slower_collective_is_one_regression_of_the_host(tmp_path):
    options = {"stages": "collective-all-reduce", "simulate": {"gpus": 3, "speed": 200}}
    api.burn(10, output=tmp_path / "before", **options)
    options["simulate"]["faults"] = [slow(1, 0.7, peer=2)]
    report = api.burn(10, output=tmp_path / "after", baseline=tmp_path / "before", **options)
    assert [serious(host) for host in report.hosts.values()] == [{("regression", "fail", None)}]


def test_hosts_with_other_gpu_counts_are_no_peers():
    two = burn(slow(1, 0.6), name="two", host={"gpus": 2})
    assert serious(judged(two, healthy("a"), healthy("b"))) <= {("gpu_missing", "fail", None)}


def test_a_gpu_that_is_slow_on_its_own_explains_its_host_s_collectives():
    host = judged(burn(slow(1, 0.05), stages="compute-fma,collective-all-reduce"))
    assert serious(host) == {("slow", "fail", 1)}


def test_a_visitor_on_one_gpu_excuses_the_rate_but_not_the_host():
    record = burn(slow(1, 0.05))
    visited = replace(record.gpus[0], visits=1, visitors=("python",))
    found = serious(judged(replace(record, gpus=(visited, *record.gpus[1:]))))
    assert found == {("busy", "incomplete", None), ("busy", "warn", 0)}


def test_nvlink_errors_count_against_the_time_under_load_on_the_links():
    gpu = healthy().gpus[0]
    own = replace(gpu.stages[0], workload=replace(gpu.stages[0].workload, name="pulse", unit=""))

    def severities(*stages, **counts):
        after = replace(gpu.after, **counts or {"nvlink_errors": 100_000})
        erring = replace(gpu, after=after, stages=stages)
        host = judged(replace(healthy(), gpus=(erring, *healthy().gpus[1:])))
        return [each.severity for each in host.findings if each.code == "nvlink"]

    assert severities(replace(own, loaded_s=3600)) == ["info"]
    assert severities(replace(own, loaded_s=3240), replace(gpu.stages[1], loaded_s=360)) == ["fail"]
    assert severities(replace(own, loaded_s=20000), replace(gpu.stages[1], loaded_s=5)) == ["info"]
    quick = replace(own, loaded_s=54), replace(gpu.stages[1], loaded_s=6)
    assert severities(*quick, nvlink_errors=700) == ["fail"]
    assert severities(*quick, nvlink_errors=500) == ["info"]
    assert severities(*quick, nvlink_recoveries=1) == ["warn"]


@pytest.mark.parametrize("name", ["quick", "acceptance", "soak"])
def test_a_lone_gpu_gives_the_time_of_the_collectives_to_its_other_stages(name):
    plan = make_plan({"profile": name})
    own = [s for s in plan.stages if s.kind != "collective" and s.peer_hop is None]
    factor = plan.duration_s / sum(each.duration_s for each in own)
    seconds = [s.duration_s for s in fit_to_host(plan, {0: 90}).stages if s.duration_s]
    assert seconds == pytest.approx([factor * each.duration_s for each in own])


def test_the_stage_changes_no_later_stage_s_operands():
    gemm, part = {"kind": "gemm", "duration": 3}, {"kind": "collective", "duration": 1}
    ballots = [
        burn(host={"gpus": 2}, profile={"stages": stages}, stages=None)
        .gpus[0]
        .stages[-1]
        .ballots[0]
        for stages in ([gemm], [part, gemm])
    ]
    assert ballots[0] == ballots[1]


def test_only_a_built_in_profile_leaves_the_stage_optional():
    own = {"stages": [{"kind": "collective", "duration": 1}]}
    asked = [{}, {"stages": "collective"}, {"stages": "collective-sizes"}, {"profile": own}]
    essential = [make_plan(options).stages[-1].is_essential for options in asked]
    assert essential == [False, True, True, True]


@pytest.mark.parametrize("ranks", [(0, 9), (0,), (1, 1), (-1, 0)])
def test_a_record_whose_ranks_do_not_exist_is_refused(ranks):
    record = burn(corrupt(1), host={"gpus": 2}, stages="collective-all-reduce")
    (stage,) = record.gpus[0].stages
    test = replace(stage.incident.test, ranks=ranks, sightings=())
    damaged = replace(stage, incident=replace(stage.incident, test=test))
    with pytest.raises(FormatError, match="failed collective"):
        check_bounds(
            replace(record, gpus=(replace(record.gpus[0], stages=(damaged,)), record.gpus[1]))
        )
