"""The NVML, PCI and driver code, on a real H100's saved answers and a made-up /sys."""

import collections
import ctypes
import importlib
import os
import sys
import uuid
from types import SimpleNamespace
from unittest import mock

import pynvml
import pytest

from fleetburn.gpu.driver import check_driver
from fleetburn.gpu.machine import real_machine
from fleetburn.gpu.numa import near
from fleetburn.hardware import HardwareError
from support.commands import DATA, read_json

ADDRESS = "0000:00:06.0"


class SavedNvml:
    def __init__(self):
        self.saved = saved = read_json(DATA / "h100-nvml.json")
        self.fields = {id_: (code, value) for id_, code, value in saved["fields"].values()}
        self.calls = saved["calls"] | {
            "nvmlInit": None,
            "nvmlDeviceGetCount": 1,
            "nvmlDeviceGetHandleByIndex": "handle",
            "nvmlSystemGetDriverVersion": saved["driver"],
        }

    def load(self):
        self.calls |= self.saved["calls_after"]
        self.fields |= {
            id_: (code, value) for id_, code, value in self.saved["fields_after"].values()
        }

    def fail(self, error, *names):
        self.calls |= {name: {"error": f"NVMLError_{error}"} for name in names}

    def call(self, name, *arguments):
        if name == "nvmlDeviceGetFieldValues":
            return [self._field(id_) for id_ in arguments[1]]
        key = f"{name}{list(arguments[1:]) or ''}"
        answer = self.calls.get(key, {"error": "NVMLError_FunctionNotFound"})
        if isinstance(answer, dict) and "error" in answer:
            raise getattr(pynvml, answer["error"])()
        return SimpleNamespace(**answer) if isinstance(answer, dict) else answer

    def _field(self, id_):
        code, value = self.fields[id_]
        field = pynvml.c_nvmlFieldValue_t(fieldId=id_, nvmlReturn=code)
        field.value.ullVal = 0xDEADBEEF_DEADBEEF  # what a narrower type leaves behind
        if code == 0 and abs(value) < 1000:
            field.valueType, field.value.siVal = pynvml.NVML_VALUE_TYPE_SIGNED_INT, value
        elif code == 0:
            field.valueType, field.value.ullVal = pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG, value
        return field


@pytest.fixture
def nvml(monkeypatch):
    saved = SavedNvml()
    for name in dir(pynvml):
        if name.startswith(("nvmlInit", "nvmlDevice", "nvmlSystem", "nvmlEventSet")):
            monkeypatch.setattr(pynvml, name, lambda *a, name=name: saved.call(name, *a))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return saved


def plug(root, address, driver="nvidia", minor=None, vendor="0x10de", class_="0x030200"):
    device = root / "sys/bus/pci/devices" / address
    device.mkdir(parents=True)
    (device / "vendor").write_text(f"{vendor}\n")
    (device / "class").write_text(f"{class_}\n")
    if driver:
        (device / "driver").symlink_to(f"../../drivers/{driver}")
    if minor is not None:
        information = root / "proc/driver/nvidia/gpus" / address / "information"
        information.parent.mkdir(parents=True)
        information.write_text(f"Device Minor: \t {minor}\nGPU Excluded:\t No\n")
    (root / "dev").mkdir(exist_ok=True)
    (root / "dev/nvidia1").touch()


def test_it_reads_the_h100(nvml, tmp_path):
    (gpu,) = real_machine(tmp_path).gpus
    who = gpu.identity
    assert (who.pci_address, who.pci_id, who.capability, who.serial) == (
        ADDRESS,
        "2330",
        90,
        "1650000000001",
    )
    assert (who.core_limit_c, who.memory_limit_c, who.shutdown_c) == (87, 95, 95)
    nvml.load()
    sample = gpu.sample()
    assert (sample.core_c, sample.memory_c, sample.power_w, sample.sm_clock_mhz) == (
        45,
        43,
        604.226,
        1965,
    )
    assert sample.event_bits == 0x4
    assert sample.event_counters_s == {
        0x4: pytest.approx(121.5, abs=0.2),
        0x10: 0,
        0x20: 0,
        0x40: 0,
        0x80: 0,
    }
    health = gpu.health()
    assert (health.pcie_width, health.power_limit_w, health.ecc_uncorrected, health.processes) == (
        16,
        700,
        0,
        (),
    )


def test_an_older_driver_answers_through_the_older_calls(nvml, tmp_path):
    nvml.fail(
        "FunctionNotFound", "nvmlDeviceGetTemperatureV[0]", "nvmlDeviceGetCurrentClocksEventReasons"
    )
    nvml.fields |= dict.fromkeys((269, 270, 271), (2, None))
    sample = real_machine(tmp_path).gpus[0].sample()
    assert (sample.core_c, sample.event_bits, set(sample.event_counters_s)) == (38, 1, {0x4, 0x10})


def test_temperature_limits_follow_from_margins(nvml, tmp_path):
    nvml.fail("NotSupported", *(f"nvmlDeviceGetTemperatureThreshold[{n}]" for n in range(4)))
    who = real_machine(tmp_path).gpus[0].identity
    assert (who.core_limit_c, who.memory_limit_c, who.shutdown_c) == (87, None, 95)


def test_any_reading_may_be_unsupported(nvml, tmp_path):
    nvml.fail("NotSupported", *(set(nvml.saved["calls"]) - {"nvmlDeviceGetUUID"}))
    nvml.fields = dict.fromkeys(nvml.fields, (3, None))
    (gpu,) = real_machine(tmp_path).gpus
    assert set(vars(gpu.health()).values()) == {None}
    assert not any(vars(gpu.sample()).values())
    assert gpu.new_xids() is None


@pytest.mark.parametrize(
    ("setting", "visible", "problems"),
    [
        ("0", ["ours"], []),
        ("0,1,2", ["ours"], []),
        ("1", ["another"], ["hidden"]),
        ("1,-1,0", ["another"], ["hidden"]),
        ("", [], ["hidden"]),
        ("0,1", ["another"], ["not_run"]),  # it was named, so it may well be dead
    ],
)
def test_cuda_visible_devices_hides_a_gpu_but_no_dead_one(
    nvml, monkeypatch, tmp_path, setting, visible, problems
):
    ours = uuid.UUID(nvml.calls["nvmlDeviceGetUUID"].removeprefix("GPU-"))

    def count(pointer):
        pointer._obj.value = len(visible)
        return 0

    def identify(answer, device):
        answer.raw = ours.bytes if visible[device] == "ours" else bytes(16)
        return 0

    library = SimpleNamespace(
        cuInit=lambda flags: 0 if visible else 100, cuDeviceGetCount=count, cuDeviceGetUuid=identify
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    machine = real_machine(tmp_path)
    assert [problem.kind for problem in machine.problems] == problems
    assert len(machine.gpus) == 1 - len(problems)


@pytest.mark.parametrize(("code", "kind"), [(15, "lost"), (16, "reset_required")])
def test_a_sick_gpu_is_not_an_unsupported_reading(nvml, tmp_path, code, kind):
    (gpu,) = real_machine(tmp_path).gpus
    nvml.fields[82] = (code, None)
    with pytest.raises(HardwareError) as error:
        gpu.sample()
    assert error.value.problem.kind == kind
    nvml.fail("Unknown", "nvmlDeviceGetHandleByIndex")
    assert [(p.kind, p.gpu) for p in real_machine(tmp_path).problems] == [("lost", 0)]


@pytest.mark.parametrize(
    ("second", "problems", "hidden"),
    [
        ({"driver": None}, ["not_in_driver"], 0),
        ({"minor": 1}, ["not_in_driver"], 0),
        ({"driver": "vfio-pci"}, [], 1),
        ({"minor": 5}, [], 1),  # a container without its device node
        ({}, [], 1),  # or without its entry in /proc
        ({"driver": None, "class_": "0x068000"}, [], 0),  # an NVSwitch
        ({"driver": None, "vendor": "0x1a03"}, [], 0),  # the BMC's display
    ],
)
def test_a_gpu_on_the_bus_is_in_the_driver_or_hidden_or_missing(
    nvml, tmp_path, second, problems, hidden
):
    plug(tmp_path, ADDRESS, minor=0)
    plug(tmp_path, "0000:00:07.0", **second)
    machine = real_machine(tmp_path)
    assert ([p.kind for p in machine.problems], machine.facts.hidden_gpus) == (problems, hidden)


@pytest.mark.parametrize(
    ("error", "vendor", "kind", "advice"),
    [
        ("LibraryNotFound", "0x10de", "driver", "install 525"),
        ("DriverNotLoaded", "0x10de", "driver", "modprobe"),
        ("LibRmVersionMismatch", "0x10de", "driver", "reboot"),
        ("DriverNotLoaded", "0x8086", "no_gpu", "no NVIDIA GPU"),
    ],
)
def test_no_driver_is_told_from_no_gpu(nvml, tmp_path, error, vendor, kind, advice):
    plug(tmp_path, ADDRESS, driver=None, vendor=vendor)
    nvml.fail(error, "nvmlInit")
    with pytest.raises(HardwareError, match=advice) as raised:
        real_machine(tmp_path)
    assert raised.value.problem.kind == kind


@pytest.mark.parametrize(
    ("status", "supported", "wanted", "refusal"),
    [
        (0, 12000, 12, None),
        (999, 13000, 12, None),  # perhaps one dead GPU, which the burn will name
        (0, 11080, 12, "CUDA 11.8, and CUDA 12 needs driver 525"),
        (0, 12090, 13, "needs driver 580"),
        (802, 13000, 12, "Fabric Manager"),
    ],
)
def test_the_driver_check(monkeypatch, tmp_path, status, supported, wanted, refusal):
    def version(pointer):
        pointer._obj.value = supported
        return 0

    library = SimpleNamespace(cuInit=lambda flags: status, cuDriverGetVersion=version)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    if refusal is None:
        assert check_driver(wanted, tmp_path) is None
    else:
        with pytest.raises(HardwareError, match=refusal):
            check_driver(wanted, tmp_path)


def test_instant_power_falls_back_on_the_plain_reading(nvml, tmp_path):
    (gpu,) = real_machine(tmp_path).gpus
    nvml.fields[186] = (0, 912_000)
    assert gpu.instant_power_w() == 912
    nvml.fields[186] = (3, None)
    assert gpu.instant_power_w() == gpu.sample().power_w


@pytest.mark.parametrize(
    ("node", "cpus", "where"),
    [("1", "{last},4000-4003", "on its"), ("1", "4000", "outside"), ("-1", "{last}", "unknown")],
)
def test_pinned_memory_is_taken_on_the_gpus_numa_node(tmp_path, node, cpus, where):
    allowed = os.sched_getaffinity(0)
    plug(tmp_path, ADDRESS)
    device = tmp_path / "sys/bus/pci/devices" / ADDRESS
    (device / "numa_node").write_text(f"{node}\n")
    (device / "local_cpulist").write_text(cpus.format(last=max(allowed)))
    with near(ADDRESS, tmp_path) as words:
        assert where in words
        assert os.sched_getaffinity(0) == ({max(allowed)} if where == "on its" else allowed)
    assert os.sched_getaffinity(0) == allowed


@pytest.mark.parametrize("zero_at", range(16))
def test_a_gpu_with_a_zero_byte_in_its_uuid_is_recognised(monkeypatch, zero_at):
    raw = bytes(0 if place == zero_at else 0xAB for place in range(16))

    def count(pointer):
        pointer._obj.value = 1
        return 0

    def identify(answer, device):
        answer.raw = raw
        return 0

    library = SimpleNamespace(cuInit=lambda _: 0, cuDeviceGetCount=count, cuDeviceGetUuid=identify)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: library)
    cupy = mock.MagicMock()
    properties = {"major": 9, "uuid": raw[:zero_at]}
    cupy.runtime.getDeviceProperties.return_value = collections.defaultdict(int, properties)
    cupy.runtime.deviceGetAttribute.return_value = 2
    cupy.runtime.memGetInfo.return_value = (1, 1)
    for name in ("cupy", "cupy.cuda", "fleetburn.gpu.cublaslt"):
        monkeypatch.setitem(sys.modules, name, cupy)
    open_context = importlib.import_module("fleetburn.gpu.cuda").open_context
    del sys.modules["fleetburn.gpu.cuda"]  # it holds on to the stand-ins
    assert open_context(f"GPU-{uuid.UUID(bytes=raw)}").capability == 90
    with pytest.raises(HardwareError, match="another GPU"):
        open_context(f"GPU-{uuid.UUID(bytes=raw[::-1])}")
