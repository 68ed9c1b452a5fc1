"""What the role installs for the applications, and how their burns are followed. No Ansible."""

import functools
import http.server
import io
import sys
import tarfile
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.fleetburn.gpu.plugins.module_utils import lammps_source
from ansible_collections.fleetburn.gpu.plugins.module_utils.prerequisite import Prerequisite
from ansible_collections.fleetburn.gpu.plugins.module_utils.programs import Refusal
from ansible_collections.fleetburn.gpu.plugins.modules.applications import Installation
from ansible_collections.fleetburn.gpu.python.fleetburn.errors import FormatError, UsageError
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.jobs.answers import Answer, HostJob
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.jobs.existing import same_plan
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.jobs.polling import Poll
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.jobs.state import JobState
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.runtime import payload, wheels
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.runtime import wheelhouse as gathering
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.runtime.answer import programs_of
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.runtime.applications import (
    Wanted,
    prerequisites,
    wanted_for,
)
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.settings import read_settings
from ansible_collections.fleetburn.gpu.python.fleetburn.model.progress import Progress
from ansible_collections.fleetburn.gpu.python.fleetburn.store import codec
from ansible_collections.fleetburn.gpu.python.fleetburn.store.run_folder import RunFolder


def settings(**variables):
    return read_settings({f"burnin_{k}": v for k, v in variables.items()}, lambda value: value)


def wanted(**variables):
    given = settings(**{"runtime_applications": " Yes", **variables})
    return wanted_for(given.plan, given.runtime)


def test_only_what_is_asked_for_needed_and_not_named_is_installed():
    assert wanted(profile="applications", runtime_applications=None) == Wanted()
    assert wanted(profile="acceptance") == Wanted()
    assert wanted(stages="gst") == Wanted(scipy=True)
    assert wanted(stages="GMS,NST", runtime_gromacs="gmx_mpi") == Wanted(pytorch=True)
    assert wanted(stages="LGT", runtime_pytorch="~/torch/bin/python") == Wanted()
    assert set(wanted(stages="LMR", runtime_lammps="/opt/lmp").programs) == {"lammps_inputs"}
    assert set(wanted(stages="LMC", runtime_lammps_inputs="/src").programs) == {"lammps"}


def sought(**variables):
    given = settings(**variables)
    return [(each.title, each.path) for each in prerequisites(given.plan, given.runtime)]


def test_a_check_looks_for_whatever_is_needed_and_not_installed():
    assert sought(profile="acceptance", runtime_gromacs="/opt/gmx") == []
    assert sought(profile="applications", runtime_applications=True) == []
    assert sought(profile="applications") == [
        ("GROMACS", "gmx"),
        ("LAMMPS", "lmp"),
        ("LAMMPS's source", None),
        ("PyTorch", None),
        ("SciPy", None),
    ]
    assert sought(stages="NST", runtime_python="/py") == [("PyTorch", "/py")]
    named = {"runtime_python": "/py", "runtime_pytorch": "/torch", "runtime_lammps_inputs": "/src"}
    assert sought(stages="LMC,GRU,DCG", runtime_applications=True, **named) == [
        ("LAMMPS's source", "/src/examples/colloid/in.colloid"),
        ("PyTorch", "/torch"),
        ("SciPy", "/py"),
    ]


@pytest.mark.parametrize(
    ("path", "more", "words"),
    [
        (None, {}, "X is missing"),
        ("/", {}, "Is a directory"),
        (__file__, {"program": True}, "is no program"),
        (sys.executable, {"program": True, "package": "no_such"}, "lacks the package no_such"),
    ],
)
def test_what_is_there_but_of_no_use_is_a_lack(path, more, words):
    assert words in Prerequisite("X", path, "get it", **more).complaint()


def test_only_simulated_hosts_get_the_builds_for_cpus():
    real, simulated = (wanted(stages="GMS,LMC", simulate=host) for host in (None, {"gpus": 1}))
    assert "nompi_cuda" in real.programs["gromacs"]
    assert "cuda-nvcc" in real.programs["lammps"]
    assert "cuda" not in "".join(simulated.programs.values())


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("runtime_gromacs", "bin/gmx", "full path on the host"),
        ("runtime_lammps", "$HOME/lmp", "full path on the host"),
        ("runtime_lammps_inputs", "lammps", "full path on the host"),
        ("runtime_pytorch", True, "not a path"),
        ("runtime_conda_mirror", "mirror.example.org/conda-forge", "begin it with https://"),
        ("runtime_applications", "gromacs", "gromacs"),
        ("gromacs", "/opt/gmx", "did you mean burnin_runtime_gromacs"),
    ],
)
def test_a_wrong_variable_is_named(name, value, words):
    with pytest.raises(UsageError, match=f"burnin_{name}.*{words}"):
        settings(**{name: value})


def test_a_burn_with_installed_programs_is_the_same_plan_unless_another_is_named():
    asked = settings(stages="GMS").plan
    had = replace(asked, programs=replace(asked.programs, gromacs="/state/gmx"))
    assert same_plan(had, asked)
    assert not same_plan(had, settings(stages="GMS", runtime_gromacs=" /opt/gmx\r\n").plan)


@pytest.mark.parametrize("programs", [None, {}, {"gromacs": "gmx"}, {"gromacs": "/{{ x }}"}])
def test_a_hosts_programs_must_be_plain_full_paths(programs):
    with pytest.raises(FormatError):
        programs_of({"programs": programs}, ["gromacs"])


def test_an_arm_host_is_told_to_name_its_own_build(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    module = SimpleNamespace(params={"state_dir": tmp_path, "wanted": {"gromacs": ""}})
    with pytest.raises(Refusal, match=r"burnin_runtime_gromacs.* this host is aarch64"):
        Installation(module).carry_out()


def test_the_applications_wheels_are_gathered_on_request_and_a_host_says_how():
    def gathered(**variables):
        order = gathering.read_order(variables, lambda value: value)
        return {line.partition("==")[0] for *_, lines in order.parts() for line in lines}

    assert gathered(wheels_applications="true") - gathered() >= {"scipy", "torch", "py-rattler"}
    packages = wheels.Packages(payload.pytorch_requirements(13), 13, for_applications=True)
    with pytest.raises(UsageError, match=r"torch==.* -e wheels_cuda=13 -e wheels_applications="):
        wheels.choose_wheels(wheels.Target("3.12", "x86_64"), packages, [], "/wheels")


SOURCE = {"bench/data.rhodo": b"atoms", "src/main.cpp": b"int main() {}"}


@pytest.fixture
def pack(tmp_path, monkeypatch):
    monkeypatch.setattr(lammps_source, "DIGEST", lammps_source.digest_of(SOURCE))

    def packed(files, top="lammps", compression="gz"):
        with tarfile.open(tmp_path / "source.tar", f"w:{compression}") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(f"{top}/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return tmp_path / "source.tar"

    return packed


@pytest.fixture
def address(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(("top", "compression"), [("lammps-tag", "gz"), ("./lammps", "xz")])
def test_any_packaging_of_the_source_gives_only_its_pinned_files(
    tmp_path, pack, address, top, compression
):
    others = {"doc/manual": b"", "src/KOKKOS/kokkos.cpp": b"", "cmake/Modules/../../../x": b""}
    pack(others | SOURCE, top, compression)
    lammps_source.unpack(f"http://{address}/source.tar", out := tmp_path / "out")
    files = (path for path in out.rglob("*") if path.is_file())
    assert {str(path.relative_to(out)): path.read_bytes() for path in files} == SOURCE


def test_a_wrong_source_is_refused_with_its_cause_and_without_a_password(tmp_path, pack, address):
    def refusal(source):
        with pytest.raises(Refusal, match="set burnin_runtime_lammps_source") as error:
            lammps_source.unpack(str(source), tmp_path / "out")
        assert not (tmp_path / "out").exists()
        return str(error.value)

    assert "another version" in refusal(pack(SOURCE | {"src/main.cpp": b"changed"}))
    assert "another version" in refusal(pack(SOURCE | {"src/more.cpp": b""}))
    archive = pack(SOURCE)
    archive.write_bytes(archive.read_bytes()[:60])
    assert "could not be read" in refusal(archive)
    message = refusal(f"http://me:secret@{address}/absent?token=secret")
    assert "404" in message
    assert "secret" not in message


PROGRAM = {"kind": "program", "name": "x", "command": "x", "rate": "(.+)", "unit": "u"}


@pytest.fixture
def burn(tmp_path, monkeypatch):
    """Polls a host that stands at the end of a stage of 10 s, and returns its status each time."""

    def follow(stage, answers, minutes):
        given, start = settings(profile={"stages": [stage | {"duration": 10}]}), time.time()
        state, statuses = JobState("a", "run", "id", given, "here", status="burning"), []
        (tmp_path / "records").mkdir(exist_ok=True)
        for minute in range(minutes):
            monkeypatch.setattr("time.time", lambda now=start + 60 * minute: now)
            progress = codec.dumps(Progress(time.time(), "burning", 10, 10, 0, ()))
            job = HostJob("id", True, False, False, "", progress, "", "", "")
            result = {"answer": codec.dumps(Answer("/state", "boot", 1e6, "580.1", job))}
            if minute and not answers:
                result = {"failed": True, "problem": "unreachable", "msg": "no route"}
            state = Poll(state, RunFolder(tmp_path)).take(result) if state.live else state
            statuses.append(state.status)
        return statuses

    return follow


def test_a_host_that_answers_is_followed_however_long_its_application_takes(burn):
    assert set(burn({"kind": "GST"}, answers=True, minutes=45)) == {"burning"}


def test_a_silent_host_has_the_time_that_its_applications_may_still_take(burn):
    stages = ({"kind": "gemm"}, {"kind": "GST"}, PROGRAM | {"timeout": "20m"})
    assert [burn(stage, False, 30).index("ended") for stage in stages] == [3, 4, 22]
