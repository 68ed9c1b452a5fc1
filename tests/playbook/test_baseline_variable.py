"""Runs the playbook with `burnin_report_baseline`."""

import shutil

import pytest

from fleetburn import api
from support.burns import unpacked
from support.commands import read_json, serious
from support.site import Site, simulated


@pytest.mark.slow
def test_a_fleet_that_is_slower_throughout_fails_against_its_baseline(tmp_path):
    site = Site(tmp_path)
    stages = "gemm-bf16,probe-pairs,probe-launch"
    site.variables |= {"burnin_profile": "upgrade", "burnin_stages": stages}
    site.hosts({"a": None}, burnin_duration=12)
    assert site.play().status == 0
    slow = {"gpu": "all", "kind": "slow", "stage": "gemm-bf16", "factor": 0.94}
    spell = {"gpu": "all", "kind": "spell", "stage": "probe-launch", "factor": 0.6, "duration": 6}
    slower = simulated(slow, spell, gpus=1)
    site.hosts({"a": slower}, burnin_duration=12, burnin_report_bug_report_timeout=0)
    keep = {"ansible.builtin.copy": {"content": "{{ burnin_result | to_json }}", "dest": "facts"}}
    playbook = site.own_playbook(
        {"import_playbook": site.playbook("burnin"), "vars": {"burnin_report_fail_hosts": False}},
        {"hosts": "all", "gather_facts": False, "tasks": [keep]},
    )
    done = site.play("-e", "burnin_report_baseline=run", playbook=playbook)
    assert "Against the baseline of" in done.out
    assert serious(site.report()["hosts"]["a"]) == {("regression", "fail", 0)}
    (figure,) = read_json(tmp_path / "facts")["baseline"]["figures"]
    assert (figure["stage"], figure["result"]) == ("gemm-bf16", "regression")
    assert site.report()["hosts"]["a"]["baseline"]["remeasured"][0]["recovered"]
    in_the_bundle = unpacked(site.run_dir / "bundles/a.tar.gz")
    assert "pairs at 1,000 atoms" in in_the_bundle["probes.txt"]
    assert "pairs at 1,000 atoms" in in_the_bundle["baseline.txt"]
    shutil.rmtree(site.run_dir / "earlier")
    assert api.report(site.run_dir).verdict == "fail"
