"""What `fleetburn check` prints."""

from ..model.record import GpuRecord, Record
from ..model.report import HostReport
from .text import findings_of
from .wording import SIMULATED, counted, figure, printable, table

_TITLES = ("GPU", "MODEL", "VERDICT", "PCI ADDRESS", "MODULE", "SERIAL", "VBIOS")
_SETTINGS = ("ECC", "WATTS", "PCIE", "NVLINKS")


def check_summary(record: Record, judged: HostReport) -> str:
    rows = [
        (
            str(gpu.index),
            gpu.name,
            gpu.verdict,
            gpu.pci_address or "-",
            figure(gpu.module),
            gpu.serial or "-",
            gpu.vbios or "-",
            *_settings(own),
        )
        for gpu, own in zip(judged.gpus, record.gpus, strict=True)
    ]
    count = counted(len(rows), "GPU")
    driver = f", driver {judged.driver}" if judged.driver else ""
    verdict = f"{judged.verdict.upper()}: {count} checked{driver}; nothing was burned"
    blocks = [
        table([(*_TITLES, *_SETTINGS), *rows]) if rows else [],
        findings_of(record.host, judged) if judged.findings else [],
        [printable(verdict + f" ({SIMULATED})" * record.simulated)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _settings(gpu: GpuRecord) -> tuple[str, ...]:
    health = gpu.after or gpu.before
    return (
        {None: "-", 0: "off"}.get(health.ecc_mode, "on"),
        figure(health.power_limit_w),
        f"x{health.pcie_width}" if health.pcie_width else "-",
        figure(health.nvlinks_up and health.nvlinks_up.bit_count()),
    )
