"""Merges the checksums of real, passed burns into the table that fleetburn ships.

    PYTHONPATH=python python scripts/known_checksums.py [--trust-one-card] RECORD_OR_RUN...

A wrong entry would fail every healthy GPU of its model. So nothing is written if a record is unfit
or two checksums conflict, and a checksum that only one card has ever given is left out.
"""

import argparse
import json
import runpy
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetburn.errors import FormatError
from fleetburn.model.limits import Limits
from fleetburn.model.record import DIGEST_METHOD, Record
from fleetburn.store.records import read_record
from fleetburn.system.files import write_atomically
from fleetburn.verdict.checksums.work import Work, work_of
from fleetburn.verdict.judge import judge

Table = dict[Work, dict[str, str]]

TABLE = Path(__file__).parents[1] / "python/fleetburn/verdict/checksums/table.py"
# CI watches the code of only these stages. Training is left out because cuDNN chooses its
# algorithms on the host, and no record names them.
_WATCHED = ("pulse", "combined", "compute-special", "units-functions", "probe-pairs")
_HEAD = '''"""Lists the checksums of healthy cards. Only scripts/known_checksums.py writes this."""

from .work import Work

DRIVERS = {drivers}

KNOWN: dict[Work, dict[str, str]] = {{
'''


class RefusedError(Exception):
    """The records cannot be merged."""


@dataclass(frozen=True)
class Measured:
    work: Work
    question: str
    digest: str
    card: str  # its UUID
    path: Path

    def __str__(self) -> str:
        return f"{self.path}: {self.work.stage} ({self.question}) gave {self.digest}"


@dataclass(frozen=True)
class Merged:
    """The checksums that the table did not have."""

    added: list[Measured]
    unconfirmed: list[Measured]


def merge(paths: Sequence[Path], table_path: Path, trust_one_card: bool) -> Merged:
    """Add the records' checksums to the table."""
    module = runpy.run_path(str(table_path), run_name="fleetburn.verdict.checksums.table")
    table: Table = module["KNOWN"]
    records = {file: _read(file) for path in paths for file in _record_files(path)}
    measured = [each for path, record in records.items() for each in _measured(path, record)]
    new = _new(table, measured)
    for path, record in records.items():
        _refuse_unless_passed(path, record)
    confirmed, merged = _confirmed(table, measured), Merged([], [])
    for each in new:
        if trust_one_card or each.digest in confirmed:
            table.setdefault(each.work, {})[each.question] = each.digest
            merged.added.append(each)
        else:
            merged.unconfirmed.append(each)
    drivers = {*module["DRIVERS"], *(r.facts.driver for r in records.values() if r.facts)}
    write_atomically(table_path, table_text(table, filter(None, drivers)))
    return merged


def _record_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (files := sorted(path.glob("records/*.json"))):
        raise RefusedError(f"{path}: this folder has no records")
    return files


def _read(path: Path) -> Record:
    try:
        record = read_record(path)
    except (OSError, FormatError) as error:
        raise RefusedError(f"{path}: {error}") from None
    if record.simulated:
        raise RefusedError(f"{path}: its GPUs are simulated")
    if record.plan and record.plan.flip_bit is not None:
        raise RefusedError(f"{path}: a fault was injected")
    if record.digest_method != DIGEST_METHOD:
        methods = f"{record.digest_method}, and today's is {DIGEST_METHOD}"
        raise RefusedError(f"{path}: its checksums were made by method {methods}")
    return record


def _measured(path: Path, record: Record) -> Iterator[Measured]:
    for gpu in record.gpus:
        for stage in gpu.stages:
            work = work_of(record, gpu.identity, stage.workload)
            is_watched = work.stage.startswith("gemm-") or work.stage in _WATCHED
            # A part of the key that was not read could hide a difference.
            if is_watched and work.pci_id and work.library and work.multiprocessors:
                for ballot in stage.ballots:
                    yield Measured(work, ballot.question, ballot.digest, gpu.identity.uuid, path)


def _new(table: Table, measured: Sequence[Measured]) -> list[Measured]:
    """Return the checksums that the table lacks, and refuse any conflict."""
    new: dict[tuple[Work, str], Measured] = {}
    for each in measured:
        if known := table.get(each.work, {}).get(each.question):
            if known != each.digest:
                raise RefusedError(f"{each}, but the table has {known}")
        elif (first := new.setdefault((each.work, each.question), each)).digest != each.digest:
            raise RefusedError(f"{each}, but {first.path} has {first.digest}")
    return list(new.values())


def _refuse_unless_passed(path: Path, record: Record) -> None:
    host = judge([record], Limits()).hosts[record.host]
    if reasons := [each.message for each in host.findings if each.blocks]:
        raise RefusedError(f"{path}: it did not pass: {reasons[0]}")


def _confirmed(table: Table, measured: Sequence[Measured]) -> set[str]:
    """Return the checksums that the table has under any key, or that two cards gave.

    Another model or library confirms a checksum too, since no fault gives it by chance.
    """
    cards: dict[str, set[str]] = defaultdict(set)
    for each in measured:
        cards[each.digest].add(each.card)
    known = {digest for answers in table.values() for digest in answers.values()}
    return known | {digest for digest, givers in cards.items() if len(givers) > 1}


def table_text(table: Table, drivers: Iterable[str]) -> str:
    """Return the module's source, as ruff would format it."""
    lines = []
    for work, answers in sorted(table.items()):
        lines.append("    Work(")
        for name, value in work._asdict().items():
            literal = json.dumps(value) if isinstance(value, str) else value
            lines.append(f"        {name}={literal},")
        lines.append("    ): {")
        lines += [f"        {json.dumps(q)}: {json.dumps(d)}," for q, d in sorted(answers.items())]
        lines.append("    },")
    return _HEAD.format(drivers=json.dumps(sorted(drivers))) + "\n".join([*lines, "}\n"])


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("paths", nargs="+", type=Path, metavar="RECORD_OR_RUN")
    parser.add_argument("--table", type=Path, default=TABLE, help="the module to merge into")
    parser.add_argument(
        "--trust-one-card", action="store_true", help="accept checksums that only one card gave"
    )
    given = parser.parse_args(arguments)
    try:
        merged = merge(given.paths, given.table, given.trust_one_card)
    except RefusedError as error:
        print(f"Nothing was written. {error}", file=sys.stderr)
        return 1
    print(*merged.added, f"New checksums: {len(merged.added)}.", sep="\n")
    if merged.unconfirmed:
        print(
            "These were left out, because no other card confirms them. "
            "Add another card's record, or give --trust-one-card.",
            *merged.unconfirmed,
            sep="\n",
        )
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
