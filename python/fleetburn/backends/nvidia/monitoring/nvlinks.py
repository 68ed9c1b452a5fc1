"""Reads which of a GPU's NVLinks are up, and totals their errors."""

from typing import Any

import pynvml

from .nvml import Field, Fields, NoAnswerError, ask, call

# Each generation has its own counters: fields for Hopper (161 to 163) and for Blackwell (208, 215),
# and a call for the cards before.
_ERROR_FIELDS, _RECOVERY_FIELDS = (161, 163, 208), (162, 215)
_ERROR_COUNTERS = (
    pynvml.NVML_NVLINK_ERROR_DL_REPLAY,
    pynvml.NVML_NVLINK_ERROR_DL_CRC_FLIT,
    pynvml.NVML_NVLINK_ERROR_DL_CRC_DATA,
)
_RECOVERY_COUNTERS = (pynvml.NVML_NVLINK_ERROR_DL_RECOVERY,)


class NvLinks:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        links = range(pynvml.NVML_NVLINK_MAX_LINKS)
        self._links = [link for link in links if self._state(link) is not None]
        self.errors = _CounterTotal(handle, self._links, _ERROR_FIELDS, _ERROR_COUNTERS).read
        self.recoveries = _CounterTotal(
            handle, self._links, _RECOVERY_FIELDS, _RECOVERY_COUNTERS
        ).read

    def up(self) -> int:
        if not self._links:
            raise NoAnswerError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return sum(1 << link for link in self._links if self._state(link))

    def _state(self, link: int) -> int | None:
        """Return a link's state, or None if it does not exist. Raise if NVML could not be asked."""
        try:
            return int(call("nvmlDeviceGetNvLinkState", self._handle, link))
        except NoAnswerError as error:
            if error.reason in ("failed", "no_permission"):
                raise
            return None


class _CounterTotal:
    """Totals counters by their increases, so that one that appears or vanishes adds nothing."""

    def __init__(
        self, handle: Any, links: list[int], fields: tuple[int, ...], counters: tuple[int, ...]
    ) -> None:
        self._handle = handle
        self._fields = [(field, link) for link in links for field in fields]
        self._counters = [(counter, link) for link in links for counter in counters]
        self._latest: dict[Field, int] = {}
        self._total: int | None = None

    def read(self) -> int:
        values = self._from_fields() or self._from_calls()
        if not values:
            raise NoAnswerError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        grown = sum(max(0, value - self._latest.get(key, value)) for key, value in values.items())
        self._total = sum(values.values()) if self._total is None else self._total + grown
        self._latest |= values
        return self._total

    def _from_fields(self) -> dict[Field, int]:
        return Fields(self._handle, self._fields).answered() if self._fields else {}

    def _from_calls(self) -> dict[Field, int]:
        answers = (
            ((counter, link), ask("nvmlDeviceGetNvLinkErrorCounter", self._handle, link, counter))
            for counter, link in self._counters
        )
        return {key: value for key, value in answers if value is not None}
