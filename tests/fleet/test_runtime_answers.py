"""Checks that the controller validates what a host answers about its runtime."""

import pytest

from fleetburn.errors import FormatError
from fleetburn.fleet.runtime.answer import programs_of, request_of, result_of
from fleetburn.fleet.runtime.wheels import WheelTarget


@pytest.mark.parametrize("path", [None, 7, ["/p"], "p", "/{% x %}", "/p\n", "/\x1b", "/" * 5000])
def test_a_hosts_path_must_be_a_plain_full_one(path):
    with pytest.raises(FormatError):
        result_of({"python": "/p", "library": path})


@pytest.mark.parametrize(
    "damage",
    [
        {"folder_id": "../../outside"},
        {"target": None},
        {"target": {"python": "3.9", "machine": "x86_64"}},
        {"target": {"python": "3.12", "machine": "x86_64; reboot"}},
        {"files": [""] * 10_001},
    ],
)
def test_a_hosts_request_is_checked(damage):
    target = {"python": "3.12", "machine": "x86_64", "libc": "glibc 2.34"}
    valid = {"target": target, "files": [], "folder_id": "0f"}
    assert request_of(valid).target == WheelTarget("3.12", "x86_64", 34)
    with pytest.raises(FormatError):
        request_of(valid | damage)


@pytest.mark.parametrize("programs", [None, {}, {"gromacs": "gmx"}, {"gromacs": "/{{ x }}"}])
def test_a_hosts_programs_must_be_plain_full_paths(programs):
    with pytest.raises(FormatError):
        programs_of({"programs": programs}, ["gromacs"])
