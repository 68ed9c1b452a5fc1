"""Whether the driver can run CUDA. Standard library only, since nothing is installed yet."""

import contextlib
import ctypes
import re
import sys
import uuid
from pathlib import Path

from ...model.record import ProblemKind
from ...system.files import read_fact
from ..hardware import HardwareError
from .pci import BusGpu, gpus_on_bus

NOT_INSTALLED = "no NVIDIA driver is installed; install 525 or newer"
NOT_IN_CUDA = "NVML lists this GPU, but CUDA does not"
NO_DEVICE, _OTHER_VERSION = 100, 803

# CUDA errors that are no fault of the card, by their code. Any other one counts as a crash.
_MISMATCH = "the CUDA build does not suit this driver or GPU; use the other build or a newer driver"
NOT_THE_CARD: dict[int, tuple[ProblemKind, str]] = {
    2: ("not_run", "end what else uses this GPU's memory"),
    3: ("driver", "check that the nvidia_uvm module is loaded"),
    34: ("driver", "take the CUDA stub library off the library path"),
    35: ("driver", _MISMATCH),
    46: ("busy", "another process holds the GPU, or its compute mode prohibits work"),
    209: ("driver", _MISMATCH),
    222: ("driver", _MISMATCH),
    304: ("driver", "check access to /dev/nvidia*"),
    802: ("driver", "start Fabric Manager, at the driver's exact version"),
    803: ("driver", "the driver's library and kernel module differ; reboot"),
    804: ("driver", _MISMATCH),
}

# Errors of cuInit that one dead GPU cannot cause. The burn itself explains the others.
_WHOLE_HOST = (34, 35, 802, 803, 804)
_FIRST_DRIVER = {12: 525, 13: 580}


def driver_error(bus: list[BusGpu] | None, detail: str) -> HardwareError:
    """A driver cannot work without a GPU, so an empty bus is the better explanation."""
    if bus == []:
        return HardwareError("no_gpu", "there is no NVIDIA GPU on the PCI bus")
    if any(gpu.driver == "nouveau" for gpu in bus or ()):
        detail = "the nouveau driver holds a GPU; blacklist it, install NVIDIA's and reboot"
    return HardwareError("driver", detail)


def version_mismatch(library: str, root: Path = Path("/"), version: str = "") -> str:
    """Without a `version`, the library's is taken from the name of the file that was loaded."""
    loaded = re.search(rf"/{library}\.so\.(\d+\.[\d.]+)", read_fact(root / "proc/self/maps"))
    version = version or (loaded[1] if loaded else "another")
    module = read_fact(root / "sys/module/nvidia/version") or "one version"
    return (
        f"the driver's kernel module is {module} and its library {library} is {version}, "
        "as after an upgrade; reboot"
    )


def cuda_error(status: int, words: str) -> HardwareError:
    """Of a call on a GPU, once CUDA has started."""
    if status in NOT_THE_CARD:
        kind, advice = NOT_THE_CARD[status]
        return HardwareError(kind, f"{words}: {advice}")
    return HardwareError("crash", words)


def start_error(status: int) -> str:
    advice = NOT_THE_CARD[status][1] if status in NOT_THE_CARD else "read dmesg"
    if status == _OTHER_VERSION:
        advice = version_mismatch("libcuda")
    return f"CUDA does not start (error {status}): {advice}"


def libcuda(bus: list[BusGpu] | None = None) -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise driver_error(bus, NOT_INSTALLED) from None


def visible_uuids() -> list[str]:
    """The GPUs that CUDA lets this process see. Asking creates no context on any."""
    cuda, count = libcuda(), ctypes.c_int()
    status = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, NO_DEVICE):
        raise HardwareError("driver", start_error(status))
    found, answer = [], ctypes.create_string_buffer(16)
    for device in range(count.value):
        if cuda.cuDeviceGetUuid(answer, device) == 0:
            found.append(f"GPU-{uuid.UUID(bytes=answer.raw)}")
    return found


def create_context() -> None:
    """A head start on the first visible GPU. CuPy takes this context over, and meets any error."""
    with contextlib.suppress(HardwareError):
        cuda = libcuda()
        if cuda.cuInit(0) == 0:
            cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


def check_driver(cuda_major: int, root: Path = Path("/")) -> None:
    bus = gpus_on_bus(root)
    cuda = libcuda(bus)
    status = cuda.cuInit(0)
    if status in _WHOLE_HOST or (status and bus == []):
        raise driver_error(bus, start_error(status))
    version = ctypes.c_int()
    if cuda.cuDriverGetVersion(ctypes.byref(version)) == 0 and version.value < 1000 * cuda_major:
        raise HardwareError(
            "driver",
            f"the driver goes up to CUDA {version.value // 1000}.{version.value % 1000 // 10}, and "
            f"CUDA {cuda_major} needs driver {_FIRST_DRIVER[cuda_major]} or newer",
        )
