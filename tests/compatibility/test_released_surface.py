"""Today's code keeps each release's commands, API, variables, facts and metrics."""

import shlex

import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from compatibility import observe
from compatibility.compare import assert_kept
from compatibility.versions import RELEASES, TODAY

COMMANDS = [
    pytest.param(release, name, id=f"{release.name}-{name}")
    for release in RELEASES
    for name in release.surface["commands"]
]


@pytest.mark.parametrize("part", ["flags", "api", "profiles", "collection"])
def test_no_name_or_default_is_removed_or_changed(release, part):
    assert_kept(release, part, release.surface[part], getattr(observe, part)(TODAY))


@pytest.mark.parametrize(("origin", "name"), COMMANDS)
def test_a_command_line_keeps_its_status_its_plan_and_its_output(origin, name, tmp_path):
    inputs = origin.surface["inputs"]
    seen = observe.call(TODAY, inputs["commands"][name], inputs["files"], origin, tmp_path)
    assert_kept(origin, f"command {name}", origin.surface["commands"][name], seen)


def test_the_inputs_try_every_flag_limit_and_variable(release):
    surface, inputs = release.surface, release.surface["inputs"]
    for command, flags in surface["flags"].items():
        lines = (line for line in inputs["commands"].values() if line.startswith(f"{command} "))
        tried = {word for line in lines for word in shlex.split(line)}
        assert {*flags} - {"-h", "--help", "--version"} <= tried, command
    assert {*surface["commands"]["burn by default"]["limits"]} == {*inputs["files"]["limits.yml"]}
    tried = {name for case in inputs["variables"] for name in case["variables"]}
    assert {name for role in surface["collection"]["roles"].values() for name in role} <= tried


def test_each_role_declares_types_that_take_the_typical_values(release):
    """Ansible checks these when a role is listed in an operator's own play."""
    for role, options in observe.role_options(TODAY).items():
        for case in release.surface["inputs"]["variables"]:
            given = {name: value for name, value in case["variables"].items() if name in options}
            assert ArgumentSpecValidator(options).validate(given).error_messages == [], role


@pytest.mark.slow
def test_the_playbooks_take_every_variable(release, tmp_path):
    cases = release.surface["inputs"]["variables"]
    assert observe.check_variables(TODAY, cases, tmp_path).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("part", ["facts and metrics", "default wheels"])
def test_a_playbook_keeps_its_results(release, part, tmp_path):
    seen = getattr(observe, part.replace(" ", "_"))(TODAY, tmp_path)
    assert_kept(release, part, release.surface[part], seen)
