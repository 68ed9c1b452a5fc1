"""Checks the commands that playbooks print."""

import json

import pytest
from ansible.parsing.splitter import parse_kv

from fleetburn.errors import UsageError
from fleetburn.fleet.invocation import Invocation, read_invocation, refuse_split_values
from support.commands import ROOT


@pytest.mark.parametrize(
    "variables",
    [
        {"ansible_become_pass": "hush"},
        {"api_key": "hush"},
        {"site": {"bmc": {"password": "hush"}}},
        {"burnin_runtime_pip_args": "--index-url https://me:hush@mirror/simple"},
        {"burnin_runtime_pip_args": ["--proxy", "me:hush@proxy:3128"]},
        {"burnin_runtime_conda_mirror": "https://mirror/t/hush/conda-forge"},
        {"burnin_runtime_lammps_source": "https://store/lammps.tgz?sig=hush"},
        {"burnin_runtime_kokkos_source": "https://store/kokkos.tgz?hush"},
    ],
    ids=str,
)
def test_a_secret_is_named_and_never_kept(variables):
    plain = {"ansible_ssh_private_key_file": "/key"}
    call = read_invocation("", {"extra_vars": [json.dumps(variables | plain)]}, json.loads)
    later = Invocation().after(call)
    assert "hush" not in repr(call)
    assert later.secrets == tuple(variables)
    assert later.variables == ("-e", "ansible_ssh_private_key_file=/key")


@pytest.mark.parametrize(
    ("program", "mode", "playbook", "expected"),
    [
        ("scripts/burnin", "stop", "fleetburn.gpu.stop", "scripts/burnin burnin"),
        ("", "collect", "fleetburn.gpu.collect", "ansible-playbook fleetburn.gpu.burnin"),
        ("", "collect", "site/collect.yml", "ansible-playbook fleetburn.gpu.burnin"),
        ("", "stop", f"{ROOT}/playbooks/stop.yml", f"ansible-playbook {ROOT}/playbooks/burnin.yml"),
        ("", "burnin", "site.yml", "ansible-playbook site.yml"),
    ],
)
def test_a_retest_names_a_playbook_that_burns(program, mode, playbook, expected):
    assert Invocation(program, playbooks=(playbook,)).burn_command(mode) == expected


@pytest.mark.parametrize("name", ["burnin_duration", "nvidia_driver_version", "Wheels_dir"])
def test_a_value_that_ansible_cut_at_a_space_is_refused_without_showing_the_rest(name):
    with pytest.raises(UsageError, match=name) as refusal:
        refuse_split_values([{"site": "a"}, {name: "1", "_raw_params": "hush"}])
    assert "hush" not in str(refusal.value)
    refuse_split_values([{"note": "not", "_raw_params": "ours"}, {name: "1"}])


@pytest.mark.parametrize(
    "text",
    [
        "burnin_duration = 1h",
        "burnin_duration: 1h",
        "burnin_duration 1h",
        "burnin_runtime_pip_args=--pre --index-url=https://me:hush@mirror/simple",
        "burnin_runtime_pip_args=--index-url https://mirror/simple?token=hush",
    ],
)
def test_no_part_of_what_was_meant_for_a_variable_is_dropped_unseen(text):
    with pytest.raises(UsageError, match=r"sets burnin_\w+ has words") as refusal:
        refuse_split_values([parse_kv(text)])
    assert "hush" not in str(refusal.value)
    refuse_split_values([parse_kv("burnin_duration='1 h' site-name=a burnin_report_dir=/runs")])
