"""A real GPU's identity and sensors. Every NVML call goes through `ask`."""

import ctypes
from typing import Any

import pynvml

from ..errors import UsageError
from ..hardware import HardwareError, Sample
from ..record import Health, Identity

# Field numbers are nvml.h's. The binding's names for some have changed their meaning.
_MEMORY_TEMPERATURE = 82
_INSTANT_POWER = 186
_SHUTDOWN_MARGIN = 193
_RECOVERY_ACTION = 230
_EVENT_COUNTERS = {0x4: 74, 0x10: 76, 0x20: 269, 0x40: 270, 0x80: 271}  # nanoseconds, by bit
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")  # by value type
_MAX_XIDS_A_CALL = 1000
_PCIE_ROUTES = {
    pynvml.NVML_TOPOLOGY_INTERNAL: "one board",
    pynvml.NVML_TOPOLOGY_SINGLE: "one PCIe switch",
    pynvml.NVML_TOPOLOGY_MULTIPLE: "PCIe switches",
    pynvml.NVML_TOPOLOGY_HOSTBRIDGE: "a host bridge",
    pynvml.NVML_TOPOLOGY_NODE: "one NUMA node",
    pynvml.NVML_TOPOLOGY_SYSTEM: "two NUMA nodes",
}


def start(library_path: str | None) -> None:
    """Raises pynvml.NVMLError if the driver does not work."""
    if library_path:
        try:
            pynvml.nvmlLib = ctypes.CDLL(library_path)  # the binding has no option for it
        except OSError as error:
            raise UsageError(f"cannot load NVML from {library_path}: {error}") from None
    pynvml.nvmlInit()


def can_be_shared(uuid: str) -> bool:
    mode = ask("nvmlDeviceGetComputeMode", pynvml.nvmlDeviceGetHandleByUUID(uuid))
    return mode in (None, pynvml.NVML_COMPUTEMODE_DEFAULT)


def route_between(uuid: str, other_uuid: str) -> str:
    """In words."""
    pair = [pynvml.nvmlDeviceGetHandleByUUID(each) for each in (uuid, other_uuid)]
    nvlink = ask("nvmlDeviceGetP2PStatus", *pair, pynvml.NVML_P2P_CAPS_INDEX_NVLINK)
    if nvlink == pynvml.NVML_P2P_STATUS_OK:
        return "NVLink"
    ancestor = ask("nvmlDeviceGetTopologyCommonAncestor", *pair)
    return f"PCIe through {_PCIE_ROUTES.get(ancestor, 'an unknown route')}"


def ask(function: str, *arguments: Any) -> Any:
    """NVML's answer, or None where this card or driver has none. A sick GPU is an error."""
    try:
        return getattr(pynvml, function)(*arguments)
    except pynvml.NVMLError as error:
        _raise_if_sick(error.value)
        return None


def _raise_if_sick(code: int) -> None:
    if code == pynvml.NVML_ERROR_GPU_IS_LOST:
        raise HardwareError("lost", "NVML says that it has fallen off the bus") from None
    if code == pynvml.NVML_ERROR_RESET_REQUIRED:
        raise HardwareError("reset_required", "NVML says that it needs a reset") from None


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000


class NvmlSensors:
    def __init__(self, index: int) -> None:
        """Raises pynvml.NVMLError if the GPU cannot even be named."""
        self._handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        self.identity = self._identify(index, pynvml.nvmlDeviceGetUUID(self._handle))
        self._xid_events = self._watch_xids()

    def sample(self) -> Sample:
        fields = self._fields(_MEMORY_TEMPERATURE, *_EVENT_COUNTERS.values())
        return Sample(
            core_c=self._core_c(),
            memory_c=fields.get(_MEMORY_TEMPERATURE) or None,  # cards with no sensor may say 0
            power_w=_watts(self._get("PowerUsage")),
            sm_clock_mhz=self._get("ClockInfo", pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=self._get("ClockInfo", pynvml.NVML_CLOCK_MEM),
            event_bits=self._get_either(
                "CurrentClocksEventReasons", "CurrentClocksThrottleReasons"
            ),
            event_counters_s={
                bit: fields[field] / 1e9
                for bit, field in _EVENT_COUNTERS.items()
                if field in fields
            },
        )

    def instant_power_w(self) -> float | None:
        # On cards that lack the field, the plain reading is the instant one.
        return _watts(self._fields(_INSTANT_POWER).get(_INSTANT_POWER) or self._get("PowerUsage"))

    def health(self) -> Health:
        _, _, remap_pending, remap_failed = self._get("RemappedRows") or (None,) * 4
        mig, _ = self._get("MigMode") or (None, None)
        processes = self._get("ComputeRunningProcesses")
        return Health(
            ecc_corrected=self._ecc_errors(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
            ecc_uncorrected=self._ecc_errors(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
            remap_pending=remap_pending,
            remap_failed=remap_failed,
            pcie_width=self._get("CurrPcieLinkWidth"),
            pcie_generation=self._get("CurrPcieLinkGeneration"),
            pcie_replays=self._get("PcieReplayCounter"),
            power_limit_w=_watts(self._get("EnforcedPowerLimit")),
            recovery_action=self._fields(_RECOVERY_ACTION).get(_RECOVERY_ACTION),
            mig=mig,
            processes=None if processes is None else tuple(_describe(p.pid) for p in processes),
        )

    def free_bytes(self) -> int | None:
        memory = self._get("MemoryInfo")
        return int(memory.free) if memory else None

    def new_xids(self) -> list[int] | None:
        if self._xid_events is None:
            return None
        codes: list[int] = []
        while len(codes) < _MAX_XIDS_A_CALL:
            event = ask("nvmlEventSetWait_v2", self._xid_events, 0)
            if event is None:
                break
            codes.append(event.eventData)
        return codes

    def _identify(self, index: int, uuid: str) -> Identity:
        pci, memory = self._get("PciInfo"), self._get("MemoryInfo")
        capability = self._get("CudaComputeCapability")
        core_limit_c, shutdown_c = self._core_limits()
        return Identity(
            index=index,
            uuid=uuid,
            name=self._get("Name") or "unknown GPU",
            pci_address=pci and f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0",
            pci_id=pci and f"{pci.pciDeviceId >> 16:04x}",
            serial=self._get("Serial"),
            vbios=self._get("VbiosVersion"),
            capability=capability and 10 * capability[0] + capability[1],
            memory_bytes=memory and memory.total,
            default_power_limit_w=_watts(self._get("PowerManagementDefaultLimit")),
            core_limit_c=core_limit_c,
            memory_limit_c=self._threshold(pynvml.NVML_TEMPERATURE_THRESHOLD_MEM_MAX),
            shutdown_c=shutdown_c,
        )

    def _core_limits(self) -> tuple[float | None, float | None]:
        """The operating and the shutdown limit. From Ada on, a card may give only margins."""
        limit = self._threshold(pynvml.NVML_TEMPERATURE_THRESHOLD_GPU_MAX)
        shutdown = self._threshold(pynvml.NVML_TEMPERATURE_THRESHOLD_SHUTDOWN)
        core_c, margin = self._core_c(), self._get("MarginTemperature")
        if limit is None and core_c is not None and margin is not None:
            limit = core_c + margin
        shutdown_margin = self._fields(_SHUTDOWN_MARGIN).get(_SHUTDOWN_MARGIN)
        if shutdown is None and limit is not None and shutdown_margin is not None:
            shutdown = limit - shutdown_margin
        return limit or self._threshold(pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN), shutdown

    def _watch_xids(self) -> Any:
        try:
            events = pynvml.nvmlEventSetCreate()
            pynvml.nvmlDeviceRegisterEvents(
                self._handle, pynvml.nvmlEventTypeXidCriticalError, events
            )
        except pynvml.NVMLError:
            return None
        return events

    def _core_c(self) -> Any:
        return self._get_either("TemperatureV", "Temperature", pynvml.NVML_TEMPERATURE_GPU)

    def _threshold(self, which: int) -> Any:
        return self._get("TemperatureThreshold", which) or None

    def _ecc_errors(self, which: int) -> Any:
        return self._get("TotalEccErrors", which, pynvml.NVML_VOLATILE_ECC)

    def _get(self, name: str, *arguments: Any) -> Any:
        return ask(f"nvmlDeviceGet{name}", self._handle, *arguments)

    def _get_either(self, current: str, older: str, *arguments: Any) -> Any:
        """Older drivers lack the current call, and newer ones will drop the older."""
        answer = self._get(current, *arguments)
        return self._get(older, *arguments) if answer is None else answer

    def _fields(self, *fields: int) -> dict[int, Any]:
        """Those that answer. Each has its own return code and type, which the binding ignores."""
        answers = {}
        for field in self._get("FieldValues", list(fields)) or ():
            _raise_if_sick(field.nvmlReturn)
            if field.nvmlReturn == pynvml.NVML_SUCCESS and field.valueType < len(_VALUE_MEMBERS):
                answers[field.fieldId] = getattr(field.value, _VALUE_MEMBERS[field.valueType])
        return answers


def _describe(pid: int) -> str:
    try:
        return f"{ask('nvmlSystemGetProcessName', pid) or 'a process'} (PID {pid})"
    except UnicodeDecodeError:
        return f"a process (PID {pid})"
