"""Checks how wheels are gathered for other machines, and chosen for a host."""

import zipfile

import pytest

from fleetburn.errors import UsageError
from fleetburn.fleet.runtime import payload, wheelhouse, wheels
from fleetburn.fleet.runtime import settings as runtime_settings
from fleetburn.fleet.runtime.wheels import WheelTarget


def wheel(path, *metadata):
    name, version, *_ = path.name.split("-")
    head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join([*head, *metadata]))
        archive.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0")
    return path.name


def test_gathering_follows_the_markers_of_the_other_machine(tmp_path, monkeypatch):
    index, gathered = tmp_path / "index", tmp_path / "gathered"
    index.mkdir()
    gathered.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    needs = (
        'native; python_version < "3.11" and sys_platform == "darwin" and extra == "fast"',
        'absent; sys_platform == "linux" or platform_machine != "arm64" or extra == "slow"',
    )
    expected = {
        wheel(index / "top-1-py3-none-any.whl", *(f"Requires-Dist: {each}" for each in needs)),
        wheel(index / "native-1-cp39-abi3-macosx_11_0_arm64.whl", "Requires-Dist: top"),
    }
    wheel(index / "native-2-cp39-abi3-manylinux2014_x86_64.whl")
    wheel(gathered / "top-2-py3-none-any.whl", "Requires-Python: >=3.12")  # for another Python
    (gathered / "top-1-py3-none-any.whl").write_text("cut short")

    def gather():
        found = wheelhouse.gather(gathered, WheelTarget("3.10", "arm64", None), ["top[fast]"])
        return {path.name for path in found}

    assert gather() == expected
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert gather() == expected  # with nothing to fetch
    with pytest.raises(UsageError, match=r"could not download the wheels for Python 3.14 on Linux"):
        wheelhouse.gather(gathered, WheelTarget("3.14", "aarch64"), ["absent"])


def test_a_host_is_given_the_wheels_of_its_own_kind_or_told_what_to_run():
    pip, old, new = (
        "pip-25.3-py3-none-any.whl",
        "numpy-2.2.6-cp310-cp310-manylinux2014_aarch64.whl",
        "numpy-2.3.5-cp314-cp314-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl",
    )
    names = ["notes.txt", "numpy-x.whl", f"../{old}", new.replace("2.3.5", "2.4.0"), old, new, pip]

    def choose(*target, cuda=None):
        packages = wheels.VenvPackages(payload.host_requirements(cuda), cuda)
        return wheels.choose_wheels(WheelTarget(*target), packages, names, "/wheels")

    assert choose("3.10", "aarch64", 17) == [pip, old]
    assert choose("3.14", "x86_64", 39) == [pip, new]
    with pytest.raises(UsageError, match=r"wheel of numpy==2.2.6 for .* -e wheels_arch=x86_64"):
        choose("3.10", "x86_64")
    with pytest.raises(UsageError, match=r"cupy-cuda13x.*backports.strenum.* -e wheels_cuda=13"):
        choose("3.10", "aarch64", cuda=13)
    with pytest.raises(UsageError, match=r"glibc 2.28 or newer"):
        choose("3.14", "x86_64", 26)


def test_the_gathering_variables_are_read_as_people_type_them():
    def read(**variables):
        return wheelhouse.read_wheel_settings(variables, lambda value: value)

    order = read(wheels_python=[3.10, "3.12"], wheels_arch="AMD64, arm64", wheels_cuda=13)
    assert (order.python, order.arch) == (("3.10", "3.12"), ("x86_64", "aarch64"))
    assert order.cuda == ("13",)
    with pytest.raises(UsageError, match="did you mean wheels_arch"):
        read(wheels_arc="x86_64")
    with pytest.raises(UsageError, match=r"wheels_python: '3.9' is not known"):
        read(wheels_python="3.9")


def test_a_missing_wheel_folder_is_accepted_and_two_sources_are_refused(tmp_path):
    assert runtime_settings.RUNTIME_PARSERS["wheels"](f"{tmp_path}/gone") == f"{tmp_path}/gone"
    with pytest.raises(UsageError, match="not both"):
        runtime_settings.RuntimeSettings(wheels="/a", host_wheels="/b")


def test_the_applications_wheels_are_gathered_on_request_and_a_host_says_how():
    def gathered(**variables):
        order = wheelhouse.read_wheel_settings(variables, lambda value: value)
        return {line.partition("==")[0] for *_, lines in order.parts() for line in lines}

    assert gathered(wheels_applications="true") - gathered() >= {"scipy", "torch", "py-rattler"}
    packages = wheels.VenvPackages(payload.pytorch_requirements(13), 13, for_applications=True)
    with pytest.raises(UsageError, match=r"torch==.* -e wheels_cuda=13 -e wheels_applications="):
        wheels.choose_wheels(wheels.WheelTarget("3.12", "x86_64"), packages, [], "/wheels")
