"""Checks how a host fetches LAMMPS's source, and looks for the applications' prerequisites."""

import functools
import http.server
import io
import sys
import tarfile
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.fleetburn.gpu.plugins.module_utils import lammps_source
from ansible_collections.fleetburn.gpu.plugins.module_utils.programs import SetupError
from ansible_collections.fleetburn.gpu.plugins.modules.applications import ApplicationSetup
from ansible_collections.fleetburn.gpu.plugins.modules.prerequisites import problem_with


@pytest.mark.parametrize(
    ("path", "more", "words"),
    [
        (None, {}, "X is missing"),
        ("/", {}, "Is a directory"),
        (__file__, {"program": True}, "is no program"),
        (sys.executable, {"program": True, "package": "no_such"}, "lacks the package no_such"),
    ],
)
def test_a_missing_or_unusable_prerequisite_is_reported(path, more, words):
    assert words in problem_with("X", path, "get it", **more)


def test_an_arm_host_is_told_to_name_its_own_build(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    module = SimpleNamespace(params={"state_dir": tmp_path, "wanted": {"gromacs": ""}})
    with pytest.raises(SetupError, match=r"burnin_runtime_gromacs.* this host is aarch64"):
        ApplicationSetup(module).run()


SOURCE = {"bench/data.rhodo": b"atoms", "src/main.cpp": b"int main() {}"}
PINNED = replace(lammps_source.LAMMPS, digest=lammps_source.digest_of(SOURCE))


@pytest.fixture
def pack(tmp_path):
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
    lammps_source.unpack(PINNED, f"http://{address}/source.tar", out := tmp_path / "out")
    files = (path for path in out.rglob("*") if path.is_file())
    assert {str(path.relative_to(out)): path.read_bytes() for path in files} == SOURCE


def test_a_wrong_source_is_refused_with_its_cause_and_without_a_password(tmp_path, pack, address):
    def refusal(source):
        with pytest.raises(SetupError, match="set burnin_runtime_lammps_source") as error:
            lammps_source.unpack(PINNED, str(source), tmp_path / "out")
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
    assert "secret" not in refusal(f"http://{address}/with a space?token=secret")


def test_a_wrong_source_of_kokkos_names_its_own_variable(tmp_path, pack):
    with pytest.raises(SetupError, match=r"set burnin_runtime_kokkos_source .* Kokkos 4\.5\.01"):
        lammps_source.unpack(lammps_source.KOKKOS, str(pack(SOURCE)), tmp_path / "out")
