"""Tests retests, in which hosts are burned again and judged against an earlier run's fleet."""

import json
import shutil
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.model.limits import Limits
from fleetburn.model.record import Ballot
from fleetburn.report.text import summary
from fleetburn.store.records import read_record
from fleetburn.store.run_folder import RunFolder
from support.commands import fleetburn, read_json, serious
from support.records import gpu, host, saved_run


def two_gpus(name, share=1.0, digest="aa", **fields):
    return host(name, [gpu(share, stage={"ballots": (Ballot("q", digest),)})] * 2, **fields)


@pytest.fixture
def fleet(tmp_path):
    return saved_run(
        tmp_path / "fleet", two_gpus("a"), two_gpus("b"), two_gpus("c"), two_gpus("bad", 0.5)
    ).path


def retest(path, fleet, *records):
    folder = RunFolder.begin(path, [record.host for record in records], Limits(), fleet)
    for record in records:
        folder.save(record)
    return folder.path


def codes(report):
    return {
        name: {f.code for f in each.findings if f.severity != "info"}
        for name, each in report.hosts.items()
    }


@pytest.mark.parametrize(
    ("record", "code"),
    [
        (two_gpus("bad", 0.88), "slow"),
        (two_gpus("bad", digest="bb"), "wrong_result"),
        (host("bad", [gpu()]), "gpu_missing"),
        (two_gpus("bad", facts={"driver": "1.2"}), "odd_one_out"),
    ],
)
def test_a_fault_that_passes_alone_is_found_against_the_saved_fleet(tmp_path, fleet, record, code):
    alone = saved_run(tmp_path / "alone", record).path
    assert codes(api.report(alone)) == {"bad": set()}
    assert codes(api.report(alone, fleet=fleet)) == {"bad": {code}}
    kept = retest(tmp_path / "kept", fleet, record)
    shutil.rmtree(fleet)
    assert codes(api.report(kept)) == {"bad": {code}}


def test_a_host_that_fails_only_against_the_fleet_gets_its_bundle(tmp_path, fleet):
    run = saved_run(tmp_path / "run", two_gpus("bad", 0.88))
    fleetburn("bundle", run.path, "--fleet", fleet, "--bug-report-timeout", "0")
    assert list(run.path.glob("bundles/*")) == [run.bundle_path("bad")]


def test_saved_hosts_are_only_peers_even_if_they_failed_or_are_damaged(tmp_path, fleet):
    (fleet / "records/c.json").write_text("{")
    report = api.report(retest(tmp_path / "run", fleet, two_gpus("a")))
    assert (list(report.hosts), report.verdict, report.saved_peers) == (["a"], "pass", 2)
    assert "Also compared with 2 saved hosts of an earlier run" in summary(report)


def test_repeated_retests_in_the_fleets_folder_use_each_hosts_latest_record(fleet):
    retest(fleet, fleet, two_gpus("a", 1.2), two_gpus("b", 1.2))
    report = api.report(retest(fleet, fleet, two_gpus("bad")))
    assert (codes(report), report.saved_peers) == ({"bad": {"slow"}}, 3)
    assert len(list(fleet.glob("earlier/*/records/*"))) == 4 + 2


def test_neither_its_own_earlier_burn_nor_a_simulated_host_is_a_peer(tmp_path):
    earlier = [replace(two_gpus("node7"), host="node7.site"), two_gpus("rehearsal", simulated=True)]
    fleet = saved_run(tmp_path / "fleet", *earlier).path
    done = fleetburn(
        "report", saved_run(tmp_path / "run", two_gpus("node7")).path, "--fleet", fleet, "--json"
    )
    assert json.loads(done.out)["saved_peers"] == 0
    assert "has no other host that can be a peer" in done.err


@pytest.mark.parametrize("name", ["nowhere", "fleet/run.json", "fleet/records"])
def test_a_wrong_fleet_is_refused_before_anything_moves(tmp_path, fleet, name):
    before = set(tmp_path.rglob("*"))
    with pytest.raises(api.UsageError, match=r"the fleet .* holds no records"):
        api.burn(1, output=fleet, simulate={"gpus": 1}, fleet=tmp_path / name)
    with pytest.raises(api.UsageError, match=r"the fleet .* holds no records"):
        api.report(fleet, fleet=tmp_path / name)
    assert set(tmp_path.rglob("*")) == before


def test_a_refused_retest_leaves_the_fleet_as_it_was(fleet):
    before = set(fleet.rglob("*"))
    with pytest.raises(api.UsageError, match="fp8"):
        api.burn(1, output=fleet, simulate={"model": "t4"}, precision="fp8", fleet=fleet)
    assert set(fleet.rglob("*")) == before


def test_a_host_retested_by_hand(tmp_path, burn_arguments):
    api.burn(5, output=tmp_path / "first", simulate={"speed": 100}, stages="gemm-bf16")
    first = read_record(next(tmp_path.glob("first/records/*")))
    card = replace(first.gpus[0], identity=replace(first.gpus[0].identity, uuid="GPU-other"))
    fleet = saved_run(tmp_path / "fleet", replace(first, host="other", gpus=(card,))).path
    arguments = burn_arguments({"gpu": 0, "kind": "slow", "factor": 0.88}, gpus=1)
    done = fleetburn(*arguments, "5", "--stages", "gemm-bf16", "--fleet", fleet)
    (judged,) = read_json(tmp_path / "run/report.json")["hosts"].values()
    assert (done.status, serious(judged)) == (1, {("slow", "fail", 0)})
    assert "below the median of the other hosts" in done.out
    assert "Also compared with 1 saved host of" in done.out


@pytest.mark.parametrize("why", ["another power limit", "unreadable"])
def test_an_unusable_saved_fleet_is_reported(tmp_path, fleet, why):
    record = two_gpus("bad", 0.88)
    if why == "unreadable":
        for path in fleet.glob("records/*"):
            path.write_text(json.dumps(read_json(path), indent=1))
    else:
        limited = replace(record.gpus[0].before, power_limit_w=710)
        record = replace(record, gpus=tuple(replace(each, before=limited) for each in record.gpus))
    assert "not_compared" in codes(api.report(retest(tmp_path / "run", fleet, record)))["bad"]
