"""Runs the playbook driver_upgrade. tests/fleet/upgrade has the many cases of its logic."""

import json
import re
import shlex

import pytest

from support.commands import ROOT, finish, serious, start, without_gpu
from support.site import Site, ansible_program

NEW = ("-e", "nvidia_driver_version=580")


def on_570(*faults):
    return {"burnin_simulate": {"speed": 100, "driver": "570.172.08", "faults": list(faults)}}


def failures(done):
    """Return the state with which each host failed the playbook."""
    return dict(re.findall(r'fatal: \[(\w+)\].*"msg": "not .*"state": "(.*)"', done.out))


def published(done):
    return json.loads(re.search(r"RUN: (.*)", done.out)[1])


def upgrade(site, *arguments):
    site.env["ANSIBLE_SHOW_CUSTOM_STATS"] = "true"
    return site.play(*NEW, *arguments, playbook=site.playbook("driver_upgrade"))


def test_it_halts_at_a_slow_canary_and_says_how_to_roll_back(slurm_with, tmp_path):
    slurm, site, updates = slurm_with("a", "b", "c"), Site(tmp_path), tmp_path / "updates"
    slow = {"gpu": "all", "kind": "slow", "stage": "probe-launch", "factor": 0.6, "driver": 580}
    spell = slow | {"kind": "spell", "duration": 120}
    site.hosts(
        {"a": on_570(spell), "b": on_570(slow), "c": {}},
        **on_570(),
        driver_upgrade_canaries=2,
        burnin_stages="probe-launch",
        burnin_report_bug_report_timeout=0,
        burnin_slurm_drain=True,
        burnin_slurm_resume_simulated=True,
        burnin_slurm_scontrol=["sh", "-c", f'tee -a {updates} | scontrol "$@"', "sh"],
    )
    halted = upgrade(site)
    assert halted.status != 0
    assert "HALTED: a canary failed: b" in halted.out
    assert site.verdicts() == {"a": "pass", "b": "fail", "c": "incomplete"}
    assert serious(site.report()["hosts"]["b"]) == {("regression", "fail", 0)}
    assert site.report()["hosts"]["a"]["baseline"]["remeasured"][0]["recovered"]
    assert (site.run_dir / "bundles/b.tar.gz").exists()
    # No node took jobs between its baseline and its verdict.
    told = " ".join(map(":".join, re.findall(r"Name=(\S+) State=(\w+)", updates.read_text())))
    assert told == "a,b,c:DRAIN a,b:DRAIN a:RESUME b:DRAIN c:UNDRAIN"
    assert list(slurm.out_of_service()) == ["b"]

    assert failures(halted) == {"b": "failed", "c": "untouched"}
    assert halted.text.count("[ERROR]") <= 1
    result = published(halted)["driver_upgrade_result"]
    assert (result["verdict"], result["hosts"]["a"]) == ("fail", "upgraded")

    (rollback,) = re.findall(r"^  ansible-playbook (.*)", halted.out, re.MULTILINE)
    program = [ansible_program("ansible-playbook"), *shlex.split(rollback), "--check"]
    checked = finish(start(program, site.folder, site.env))
    assert checked.status == 0
    assert re.findall(r"Would roll back .* to 570.172.08: (.*)", checked.out) == ["b, a"]


def test_check_mode_tells_the_canary_of_the_example_and_changes_nothing(tmp_path):
    site = Site(tmp_path)
    site.inventory = ROOT / "examples/upgrade_hosts.yml"
    done = upgrade(site, "--check", "--limit", "node1", "-e", f"burnin_state_dir={site.state}")
    assert done.status == 0
    assert re.findall(r"Would upgrade (.*) to 580: (.*)", done.out) == [("the canaries", "node1")]
    assert "The canaries may be others" in done.out
    assert {path.name for path in tmp_path.iterdir()} <= {"ansible"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["driver_upgrade", "driver_rollback", "signoff", "start", "status", "collect", "stop"]
)
def test_every_playbook_that_needs_junit_xml_says_how_to_get_it(tmp_path, name):
    site = Site(tmp_path)
    site.hosts({"a": {}})
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['junit_xml'] = None")
    site.env["PYTHONPATH"] = str(tmp_path)
    done = site.play(*NEW, playbook=site.playbook(name))
    assert done.status != 0
    assert "pip install junit-xml" in " ".join(done.text.split())
    assert "junit_xml" not in done.text.replace(str(tmp_path), "")


@without_gpu
def test_one_host_that_cannot_have_the_driver_stops_all(tmp_path):
    site = Site(tmp_path)
    real = {"burnin_simulate": "", "ansible_become": False, "nvidia_driver_mirror": str(tmp_path)}
    site.hosts({"simulated": {}, "real": real})
    done = upgrade(site, "--check")  # a test must never change this machine's driver
    assert done.status != 0
    assert "the new driver is refused on 1 host: real" in done.text
    assert "Take the baseline" not in done.out
