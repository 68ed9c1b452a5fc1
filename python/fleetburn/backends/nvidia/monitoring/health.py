"""Reads each field of `Health` from NVML. A reading that is unavailable raises NoAnswerError."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import pynvml

from ...hardware import process_label
from .nvlinks import NvLinks
from .nvml import Fields, NoAnswerError, ask, call, first_answer

_RECOVERY_ACTION = 230
_PCIE_CORRECTED, _BAD_TLP, _BAD_DLLP, _PCIE_NONFATAL, _PCIE_FATAL = 173, 176, 178, 179, 180
_FIELDS = (_RECOVERY_ACTION, _PCIE_CORRECTED, _BAD_TLP, _BAD_DLLP, _PCIE_NONFATAL, _PCIE_FATAL)
_CORRECTED = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED
_UNCORRECTED = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
_RETIREMENT_CAUSES = (
    pynvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS,
    pynvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR,
)

Readings = dict[str, Callable[[], Any]]


class HealthReader:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._nvlinks = functools.cache(lambda: NvLinks(handle))

    def readings(self) -> Readings:
        get, links = self._get, self._nvlinks
        fields = functools.cache(lambda: Fields(self._handle, _FIELDS))
        rows = functools.cache(lambda: get("RemappedRows"))
        return {
            "ecc_mode": lambda: get("EccMode")[0],
            "ecc_corrected": lambda: get("TotalEccErrors", _CORRECTED, pynvml.NVML_VOLATILE_ECC),
            "ecc_uncorrected": lambda: get(
                "TotalEccErrors", _UNCORRECTED, pynvml.NVML_VOLATILE_ECC
            ),
            "remapped_rows": lambda: rows()[0] + rows()[1],
            "remap_pending": lambda: rows()[2],
            "remap_failed": lambda: rows()[3],
            "retirement_pending": lambda: get("RetiredPagesPendingStatus"),
            "recovery_action": lambda: fields()[_RECOVERY_ACTION],
            "pcie_width": lambda: get("CurrPcieLinkWidth"),
            "pcie_generation": lambda: get("CurrPcieLinkGeneration"),
            "pcie_replays": lambda: get("PcieReplayCounter"),
            "pcie_corrected": lambda: fields()[_PCIE_CORRECTED],
            "pcie_bad_packets": lambda: fields()[_BAD_TLP] + fields()[_BAD_DLLP],
            "pcie_nonfatal": lambda: fields()[_PCIE_NONFATAL],
            "pcie_fatal": lambda: fields()[_PCIE_FATAL],
            "nvlinks_up": lambda: links().up(),
            "nvlink_errors": lambda: links().errors(),
            "nvlink_recoveries": lambda: links().recoveries(),
            "power_limit_w": lambda: get("EnforcedPowerLimit") / 1000,
            "mig": lambda: get("MigMode")[0],
            "processes": lambda: tuple(_describe(p.pid) for p in get("ComputeRunningProcesses")),
        }

    def slow_readings(self) -> Readings:
        """Return the readings that are too slow to take under load. Most come from flash memory."""
        get = self._get
        return {
            "inforom_corrupt": self._inforom_corrupt,
            "ecc_lifetime_uncorrected": lambda: get(
                "TotalEccErrors", _UNCORRECTED, pynvml.NVML_AGGREGATE_ECC
            ),
            "sram_worn_out": self._sram_worn_out,
            "retired_pages": lambda: sum(len(get("RetiredPages", c)) for c in _RETIREMENT_CAUSES),
            "repair_pending": lambda: int(any(get("RepairStatus"))),
            "fabric_ready": self._fabric_ready,
        }

    def _inforom_corrupt(self) -> int:
        try:
            call("nvmlDeviceValidateInforom", self._handle)
        except NoAnswerError as error:
            if error.code != pynvml.NVML_ERROR_CORRUPTED_INFOROM:
                raise
            return 1
        return 0

    def _sram_worn_out(self) -> int:
        status = self._filled("SramEccErrorStatus", pynvml.c_nvmlEccSramErrorStatus_v1_t())
        return int(status.bThresholdExceeded)

    def _fabric_ready(self) -> int:
        """Return 1 if the GPU has registered with Fabric Manager. Only Hopper and later tell."""
        fabric = first_answer(
            lambda: self._filled("GpuFabricInfoV", pynvml.c_nvmlGpuFabricInfoV_t()),
            lambda: self._filled("GpuFabricInfo", pynvml.c_nvmlGpuFabricInfo_t()),
        )
        if fabric.state == pynvml.NVML_GPU_FABRIC_STATE_NOT_SUPPORTED:
            raise NoAnswerError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        registered = fabric.status in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_SUPPORTED)
        return int(fabric.state == pynvml.NVML_GPU_FABRIC_STATE_COMPLETED and registered)

    def _filled(self, name: str, structure: Any) -> Any:
        self._get(name, ctypes.byref(structure))
        return structure

    def _get(self, name: str, *arguments: Any) -> Any:
        return call(f"nvmlDeviceGet{name}", self._handle, *arguments)


def _describe(pid: int) -> str:
    try:
        return process_label(ask("nvmlSystemGetProcessName", pid), pid)
    except UnicodeDecodeError:
        return process_label(None, pid)
