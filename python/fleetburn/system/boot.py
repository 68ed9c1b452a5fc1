"""Identifies this machine and its current boot."""

import hashlib
import socket
from pathlib import Path

from ..model.record import Boot, Record
from .files import read_fact


def read_boot_id() -> str:
    return read_fact(Path("/proc/sys/kernel/random/boot_id"))


def this_boot() -> Boot | None:
    boot_id = read_boot_id()
    # The name is included, since hosts that were made from one image may share a machine ID.
    machine = f"{socket.gethostname()}/{read_fact(Path('/etc/machine-id'))}"
    return Boot(hashlib.sha256(machine.encode()).hexdigest()[:16], boot_id) if boot_id else None


def made_here(record: Record, boot: Boot | None) -> bool:
    return bool(boot and record.boot and record.boot.machine == boot.machine)
