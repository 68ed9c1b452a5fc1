"""Finds events in kernel-log lines, as dmesg, journalctl, syslog or /dev/kmsg writes them.

No prefix is parsed. The first words that start a known message decide what a line is, so text
further on, such as a process name, cannot.
"""

import functools
import json
import re
from collections import deque
from typing import NamedTuple

from ..model.record import EventKind, KernelEvent, pci_slot

_LINE_LENGTH = 500
_REMEMBERED = 256
_NVLINK_XIDS = range(144, 151)  # their lines say whether they are fatal
_OFF_THE_BUS = 79

# Every repeat is bounded or anchored, which keeps each search linear.
_HEX = "[0-9a-fA-F]"
_SLOT = rf"(?:{_HEX}{{4,8}}:)?{_HEX}{{2}}:{_HEX}{{2}}"
_ADDRESS = re.compile(rf"(?<!{_HEX}){_SLOT}(?:\.[0-7])?")
_FUNCTION = rf"{_SLOT}\.[0-7]"

_COLOUR_OR_NUL = re.compile(r"\x1b\[[0-9;]{0,20}[mK]|\x00+")
_ESCAPED_NEWLINE = re.compile(r"\\x0a|#012")
_PROCESS_NAME = re.compile(r"name=[^,]{0,64},")
_REPEATED = re.compile(r"message repeated ([1-9][0-9]{0,11}) times: \[")
_OTHER_PROGRAM = re.compile(r"\w(?<!kernel)\[[0-9]{1,10}\]: | sudo: ")
_START = re.compile(
    r"NVRM:|SXid \(|PCIe Bus Error: |AER: (?:Multiple )?(?:Unc|C)orrect|\[Hardware Error\]:"
    r"|aer_status: |aer_uncor_severity: "
    r"|\] (?:RxErr|BadTLP|BadDLLP|Rollover|Timeout|NonFatalErr|CorrIntErr|HeaderOF)"
)

_XID = re.compile(r"NVRM:\s+Xid\s+\(([^)]{0,60})\):\s+([0-9]{1,9})\b")
_SXID = re.compile(r"SXid \(([^)]{0,60})\):\s+([0-9]{1,9}),\s+(Non-?)?[Ff]atal\b")
_FATALITY = re.compile(r"\b(Non-?)?[Ff]atal\b")
_OPENING = re.compile(rf"The NVIDIA GPU ({_FUNCTION})")
_NAMED_GPU = re.compile(rf"GPU (?:at )?(?:PCI:)?({_SLOT}(?:\.[0-7])?)")
_UNSUPPORTED = re.compile(
    "in this system (?:is not supported by|requires use of the NVIDIA open)"
    "|supported through the NVIDIA"
)

_DEVICE = re.compile(rf"({_FUNCTION}):\s+(?:AER:\s+)?(?:\[[ 0-9]{{2}})?$")
_RECEIVED = re.compile(
    rf"error (?:message )?received(?::| from) (?:({_FUNCTION})|id=({_HEX}{{4}}))"
)
_FIRMWARE = re.compile(rf"\s*(?:Error [0-9]+, type: (\w+)|device_id: ({_FUNCTION}))")
_FIRMWARE_FATALITY = {"corrected": False, "recoverable": True, "fatal": True}


class _Opening(NamedTuple):
    """The line that names the GPU in a message that says only later what is wrong with it."""

    address: str | None
    kind: EventKind  # what a line of its shape usually leads to
    raw: str


class LogParser:
    """Gives each event at the first line that tells it, and skips the lines that repeat it."""

    def __init__(self) -> None:
        self._expected: dict[tuple[object, ...], None] = {}  # lines that may follow, oldest first
        self._openings: deque[_Opening] = deque(maxlen=_REMEMBERED)
        self._firmware_fatal: bool | None = None  # of the firmware's report that is being printed

    def feed(self, line: str) -> list[KernelEvent]:
        """The events that are complete with this line, or with this record of /dev/kmsg."""
        if "\x1b" in line or "\0" in line:
            line = _COLOUR_OR_NUL.sub("", line)
        if not _START.search(line):
            return []
        if '"MESSAGE"' in line:
            line = _journal_message(line)
        events = []
        for text in line.split("\n"):
            if start := _START.search(text):
                events += self._read_line(text.rstrip(), start.start())
        return events

    def _read_line(self, line: str, start: int) -> list[KernelEvent]:
        prefix, raw, count = line[:start], line[:_LINE_LENGTH], 1
        if ": " in prefix:
            if _OTHER_PROGRAM.search(prefix):  # it only quotes the kernel
                return []
            if repeated := _REPEATED.search(prefix):
                count = int(repeated[1])
        if "\\x0a" not in line and "#012" not in line:
            event = self._read(prefix, line[start:], raw, count)
            return [event] if event else []
        events = [
            self._read(part[: found.start()], part[found.start() :], raw, count)
            for part in _ESCAPED_NEWLINE.split(_PROCESS_NAME.sub("", line))
            if (found := _START.search(part))
        ]
        return [event for event in events if event]

    def _read(self, prefix: str, message: str, raw: str, count: int) -> KernelEvent | None:
        if xid := _XID.match(message):
            address, code = _address(xid[1]), int(xid[2])
            fatal = _fatality(message[xid.end() :]) if code in _NVLINK_XIDS else None
            if code == _OFF_THE_BUS:
                self._expect("lost", pci_slot(address))
            return KernelEvent("xid", code, address, fatal, count, lines=(raw,))
        if message.startswith("NVRM:"):
            return self._read_driver(message.removeprefix("NVRM:"), raw, count)
        if message.startswith("SXid"):
            if not (sxid := _SXID.match(message)):
                return None
            address, code = _address(sxid[1]), int(sxid[2])
            return KernelEvent("sxid", code, address, not sxid[3], count, lines=(raw,))
        error = self._read_pcie(prefix, message)
        return KernelEvent("aer", None, *error, count, lines=(raw,)) if error else None

    def _read_driver(self, text: str, raw: str, count: int) -> KernelEvent | None:
        if opened := _OPENING.search(text):
            rest = text[opened.end() :].strip()
            if not rest or rest.startswith("(PCI ID"):
                self._openings.append(
                    _Opening(_address(opened[1]), "driver" if rest else "lost", raw)
                )
        kind = self._kind_of(text)
        if kind is None:
            return None
        named = _NAMED_GPU.search(text)
        address, lines = _address(named[1]) if named else None, [raw]
        concludes = "off the bus and" in text or "in this system" in text
        if concludes and (opening := self._take_opening(None if opened else kind)):
            address, lines = opening.address, list(dict.fromkeys((opening.raw, raw)))
        if kind == "lost" and self._was_expected("lost", pci_slot(address)):
            return None
        return KernelEvent(kind, None, address, None, count, lines=tuple(lines))

    def _kind_of(self, text: str) -> EventKind | None:
        if "API mismatch" in text or _UNSUPPORTED.search(text):
            return "driver"
        if "fallen off the bus" in text:
            return "lost"
        if "RmInitAdapter failed" in text:
            return "init_failed"
        if "is already bound to" in text:
            self._expect("not probed")
            return "driver"
        if "probe routine was not called" in text:  # all that an older driver says of the above
            return None if self._was_expected("not probed") else "driver"
        if "Failed to update Rx Detect Link mask" in text:
            self._expect("link mask")
            return "nvlink"
        if "postRxDetLinkMask failed" in text:
            return None if self._was_expected("link mask") else "nvlink"
        return None

    def _take_opening(self, kind: EventKind | None) -> _Opening | None:
        """The latest one, and of the right shape if the messages of several GPUs are mixed."""
        if not self._openings:
            return None
        fitting = (opening for opening in reversed(self._openings) if opening.kind == kind)
        opening = next(fitting, self._openings[-1])
        self._openings.remove(opening)
        return opening

    def _read_pcie(self, prefix: str, message: str) -> tuple[str | None, bool] | None:
        """The address of a new error, and whether it is uncorrected."""
        if message.startswith("[Hardware Error]:"):
            return self._read_firmware(message.removeprefix("[Hardware Error]:"))
        device = _DEVICE.search(prefix[-48:])
        address = _address(device[1]) if device else None
        if message.startswith("AER:"):  # the root port announces what a device will detail
            if not (received := _RECEIVED.search(message)):
                return None
            source = received[1] or _requester(address, int(received[2], 16))
            return self._announce(_address(source), "Uncorrect" in message[: received.start()])
        if message.startswith("aer_status"):  # only a later line tells whether it was corrected
            self._expect("status", address)
            return None
        if message.startswith("PCIe Bus Error"):
            fatal = message.startswith("PCIe Bus Error: severity=Uncorrect")
        elif self._was_expected("status", address):
            fatal = message.startswith("aer_uncor_severity")
        else:
            return None
        return None if self._was_expected("aer", address, fatal) else (address, fatal)

    def _read_firmware(self, text: str) -> tuple[str | None, bool] | None:
        """Of a firmware report's sections, only one about PCIe has a line with a device's ID."""
        if not (field := _FIRMWARE.match(text)):
            return None
        fatal, self._firmware_fatal = self._firmware_fatal, _FIRMWARE_FATALITY.get(field[1])
        if field[2] and fatal is not None:
            return self._announce(_address(field[2]), fatal)
        return None

    def _announce(self, address: str | None, fatal: bool) -> tuple[str | None, bool]:
        self._expect("aer", address, fatal)
        return address, fatal

    def _expect(self, *line: object) -> None:
        self._expected[line] = None
        if len(self._expected) > _REMEMBERED:
            del self._expected[next(iter(self._expected))]

    def _was_expected(self, *line: object) -> bool:
        """True only once: the same line on its own, later, is a new event."""
        return self._expected.pop(line, False) is None


def _journal_message(line: str) -> str:
    """The kernel's text in an entry of `journalctl -o json`. Any other line stays as it is."""
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return line
    if not isinstance(entry, dict) or not isinstance(message := entry.get("MESSAGE"), str):
        return line
    return message if entry.get("_TRANSPORT", "kernel") == "kernel" else ""


def _fatality(text: str) -> bool | None:
    # The last word counts: a process name comes first, and may hold a comma.
    negations = _FATALITY.findall(_PROCESS_NAME.sub("", text))
    return not negations[-1] if negations else None


@functools.lru_cache(maxsize=_REMEMBERED)
def _address(text: str) -> str | None:
    if not (found := _ADDRESS.search(text)):
        return None
    *_, domain, bus, device = ("0", *found[0].lower().split(":"))
    return f"{int(domain, 16):04x}:{bus}:{device}"


def _requester(port: str | None, number: int) -> str:
    """Older kernels give a source as 16 bits, which lie in the domain of the port."""
    domain = port.partition(":")[0] if port else "0000"
    return f"{domain}:{number >> 8:02x}:{number >> 3 & 31:02x}.{number & 7}"
