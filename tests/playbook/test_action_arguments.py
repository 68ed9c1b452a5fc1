"""Checks that every action refuses a wrong step or argument before it does anything."""

import importlib
import json

import pytest
import yaml

from support.commands import ROOT
from support.site import Site

ACTIONS = sorted(path.stem for path in ROOT.glob("plugins/action/*.py"))
PLUGINS = "ansible_collections.fleetburn.gpu.plugins"


def steps_of(action):
    """Return the arguments of each of the action's steps."""
    members = vars(importlib.import_module(f"{PLUGINS}.action.{action}").ActionModule)
    return {name: each.arguments for name, each in members.items() if hasattr(each, "arguments")}


def wrong_calls(action):
    """Yield the arguments of a task, and words that its error must have."""
    if not (steps := steps_of(action)):
        yield {"colour": "red"}, "Unsupported parameters"
        return
    yield {}, "missing required arguments: step"
    yield {"step": "pol"}, "value of step must be one of"
    yield {"step": "warn"}, "value of step must be one of"  # a method, but not a step
    for step, arguments in steps.items():
        valid = {name: {} if spec["type"] == "dict" else True for name, spec in arguments.items()}
        yield {"step": step, **valid, "colour": "red"}, "colour"
        for name in arguments:
            yield {"step": step}, "missing required arguments"
            yield {"step": step, **valid, name: ["a list"]}, f"argument '{name}' is of type"


def test_a_wrong_step_or_argument_is_refused(tmp_path):
    site, errors = Site(tmp_path), tmp_path / "errors.json"
    site.hosts({"a": {}})
    calls = [(action, *call) for action in ACTIONS for call in wrong_calls(action)]
    tasks = [
        {f"fleetburn.gpu.{action}": arguments, "register": f"r{n}", "ignore_errors": True}
        for n, (action, arguments, _) in enumerate(calls)
    ]
    messages = ", ".join(f"r{n}.msg if r{n} is failed else ''" for n in range(len(calls)))
    tasks.append({"copy": {"content": f"{{{{ [{messages}] | to_json }}}}", "dest": str(errors)}})
    play = {"hosts": "all", "gather_facts": False, "tasks": tasks}
    assert site.play(playbook=site.own_playbook(play)).status == 0
    for call, message in zip(calls, json.loads(errors.read_text()), strict=True):
        assert call[-1] in message, call
    assert not site.state.exists()


@pytest.mark.parametrize("action", [action for action in ACTIONS if steps_of(action)])
def test_the_documentation_lists_each_step_and_argument(action):
    text = importlib.import_module(f"{PLUGINS}.modules.{action}").DOCUMENTATION
    options, steps = yaml.safe_load(text)["options"], steps_of(action)
    assert set(options["step"]["choices"]) == set(steps)
    for arguments in steps.values():
        for name, spec in arguments.items():
            assert options[name]["type"] == spec["type"]
