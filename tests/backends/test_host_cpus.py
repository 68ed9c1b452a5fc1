"""Tests how the host's CPU cores are chosen for probes, and divided among programs."""

import os
import threading
import time

import pytest

from fleetburn.backends.nvidia.host import cores as cores_module
from fleetburn.backends.nvidia.host.core_shares import share_cores
from fleetburn.backends.nvidia.host.cores import HostCores

ADDRESS = "0000:00:06.0"


def numa_host(root, own):
    """Write a /sys with three CPU nodes and a memory-only node, like a Grace Hopper's GPU."""
    device, nodes = root / "sys/bus/pci/devices" / ADDRESS, root / "sys/devices/system/node"
    cpus = {0: "0-3", 1: "4-7", 2: "8-11", 5: ""}
    files = {
        device / "numa_node": own,
        device / "local_cpulist": cpus.get(own, "0-11"),
        nodes / "online": "0-2,5",
        nodes / "node1/distance": "32 10 12 80",
        **{nodes / f"node{node}/cpulist": listed for node, listed in cpus.items()},
    }
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")


@pytest.mark.parametrize(
    ("own", "allowed", "chosen", "busy"),
    [
        (1, range(12), {"near": {7}, "far": {3}}, ("all", "core-0")),
        (1, range(4, 12), {"near": {7}, "far": {11}}, ("all",)),
        (1, range(4, 8), {"near": {7}}, ("all",)),
        (1, range(4), {"near": {3}}, ("all", "core-0")),
        (-1, range(12), {"near": {11}}, ("all", "core-0")),
        (-1, [0], {"near": {0}}, ()),
    ],
)
def test_a_probe_chooses_among_the_cpus_that_it_may_use(
    monkeypatch, tmp_path, own, allowed, chosen, busy
):
    numa_host(tmp_path, own)
    monkeypatch.setattr(cores_module, "allowed_cpus", lambda: set(allowed))
    monkeypatch.setattr(cores_module, "on_cpus", lambda cpus: cpus)
    cores = HostCores(ADDRESS, tmp_path)
    assert ({node: cores.on(node) for node in cores.nodes}, cores.can_be_busy) == (chosen, busy)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_busy_cores_spin_while_python_runs_and_stop_after_an_error():
    cores, before = HostCores(None), set(threading.enumerate())

    def fail_once_they_spin():
        with cores.on("near"), cores.busy("all"):
            spinners = set(threading.enumerate()) - before
            placed = sorted(
                cpu for each in spinners for cpu in os.sched_getaffinity(each.native_id)
            )
            assert placed == cores.others
            for thread in spinners:
                while time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) < 0.02:
                    time.sleep(0.005)
            raise KeyError

    with pytest.raises(KeyError):
        fail_once_they_spin()
    assert set(threading.enumerate()) <= before
    assert len(os.sched_getaffinity(0)) == len(cores.others) + 1


@pytest.mark.parametrize("nodes", [(0, 0, 1, 1), (0, 0, 0, 1), (0, 0, 0, 0), (None, 1, 0)])
def test_gpus_get_equally_many_whole_cores_of_their_own_and_near_ones_first(tmp_path, nodes):
    def write(path, text):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)

    for cpu in range(32):
        write(
            f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list",
            f"{cpu % 16},{cpu % 16 + 16}",
        )
    addresses = [f"0000:0{n}:00.0" for n in range(len(nodes))]
    for address, node in zip(addresses, nodes, strict=True):
        write(f"sys/bus/pci/devices/{address}/numa_node", str(-1 if node is None else node))
        write(f"sys/bus/pci/devices/{address}/local_cpulist", "8-15,24-31" if node else "0-7,16-23")
    shares = share_cores(addresses, set(range(32)), tmp_path)
    each = 16 // len(nodes)
    assert len({cpu for share in shares for cpu in share.own}) == 2 * each * len(nodes)
    assert all(len({cpu % 16 for cpu in share.own}) == share.cores == each for share in shares)
    for node, share in zip(nodes, shares, strict=True):
        near = sum(cpu // 8 == node for cpu in share.own)
        assert node is None or near >= min(each, 8 // nodes.count(node))
    few = share_cores(addresses, {0, 16, 1}, tmp_path)
    assert {(share.own, share.cores) for share in few} == {((0, 1, 16), 1)}
