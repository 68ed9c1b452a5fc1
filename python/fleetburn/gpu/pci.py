"""What the kernel knows of the GPUs, whether or not the driver works."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"  # NVSwitches and a card's audio function have others


@dataclass(frozen=True)
class BusGpu:
    address: str
    hidden: bool  # given to vfio or another driver, or kept out of this container or cgroup


def gpus_on_bus(root: Path) -> list[BusGpu] | None:
    """None where the bus cannot be seen."""
    devices = sorted(root.glob("sys/bus/pci/devices/*"))
    if not devices:
        return None
    return [
        BusGpu(device.name, _hidden(root, device))
        for device in devices
        if _read(device / "vendor") == _NVIDIA
        and _read(device / "class").startswith(_DISPLAY_CLASS)
    ]


def server_model(root: Path) -> str | None:
    return _read(root / "sys/class/dmi/id/product_name") or None


def local_cpus(root: Path, address: str) -> set[int] | None:
    """The CPUs on a device's NUMA node. None where the kernel knows no node."""
    device = root / "sys/bus/pci/devices" / address
    if not _read(device / "numa_node").isdigit():
        return None
    spans = re.findall(r"(\d+)(?:-(\d+))?", _read(device / "local_cpulist"))
    return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}


def _hidden(root: Path, device: Path) -> bool:
    driver = device / "driver"
    if not driver.is_symlink():
        return False
    if driver.readlink().name != "nvidia":
        return True
    information = _read(root / "proc/driver/nvidia/gpus" / device.name / "information")
    minor = re.search(r"Device Minor:\s*(\d+)", information)
    if not minor or re.search(r"GPU Excluded:\s*Yes", information):
        return True
    try:
        os.close(os.open(root / f"dev/nvidia{minor[1]}", os.O_RDONLY))
    except OSError as error:
        # A GPU that failed to start has its node, and answers with an I/O error.
        return isinstance(error, FileNotFoundError | PermissionError)
    return False


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""
