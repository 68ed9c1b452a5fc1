"""Writes a report in every format."""

from pathlib import Path

from .. import codec
from ..files import write_atomically
from ..verdict.outcome import Report
from .folder import JSON_NAME, JUNIT_NAME
from .junit import junit_xml


def report_json(report: Report) -> str:
    return codec.dumps(report, indent=1) + "\n"


def write_reports(report: Report, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / JSON_NAME, report_json(report))
    write_atomically(folder / JUNIT_NAME, junit_xml(report))
