"""Tests scripts/known_checksums.py, which writes the table of known checksums."""

import functools
import runpy
from dataclasses import replace

import pytest

from fleetburn.store.records import record_text
from support.checksums import WRONG, rated, with_digest, with_other_library
from support.commands import DATA, ROOT

# The table holds what these real records gave, and nothing else.
SOURCES = [
    *sorted(DATA.glob("rated-cards/*.json")),
    DATA / "upgrade-runs/run-1",
    DATA / "format-3/h100-against-baseline",
    DATA / "shared-server-runs/stepped/healthy-0.json",
    *sorted(DATA.glob("h?00-runs/*.json")),
]


@functools.cache
def script():
    return runpy.run_path(str(ROOT / "scripts/known_checksums.py"))


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.py"
    path.write_text(script()["table_text"]({}, []))
    return path


@pytest.fixture
def merge(table, tmp_path, capsys):
    """Give a function that merges records, and returns the status and what was printed."""

    def merge(*records, options=()):
        paths = [tmp_path / f"{number}.json" for number in range(len(records))]
        for path, record in zip(paths, records, strict=True):
            path.write_text(record_text(record))
        status = script()["main"]([*map(str, (*paths, "--table", table, *options))])
        return status, "".join(capsys.readouterr())

    return merge


def with_gpu(change, model="h100"):
    return replace(rated(model), gpus=(change(rated(model).gpus[0]),))


def test_the_shipped_table_is_what_the_real_records_give(merge, table):
    assert merge(options=SOURCES)[0] == 0
    assert table.read_text() == script()["TABLE"].read_text()


def test_it_keeps_the_tables_entries_and_adds_those_of_another_library(merge, table):
    assert merge(rated(), rated("h200"))[1].endswith("New checksums: 20.\n")
    before = table.read_text()
    assert (merge(rated()), table.read_text()) == ((0, "New checksums: 0.\n"), before)
    assert merge(with_other_library(rated()))[1].endswith("New checksums: 10.\n")
    assert table.read_text().count("9c70bf1fee55d88d") == 3


UNFIT = {
    "its GPUs are simulated": lambda: replace(rated(), simulated=True),
    "a fault was injected": lambda: replace(rated(), plan=replace(rated().plan, flip_bit=0)),
    "made by method 99": lambda: replace(rated(), digest_method=99),
    "it did not pass": lambda: replace(rated(), state="interrupted"),
    f"gave {WRONG}, but the table has 9c70bf1fee55d88d": lambda: with_gpu(with_digest),
}


@pytest.mark.parametrize(("reason", "record"), UNFIT.items(), ids=list(UNFIT))
def test_one_unfit_record_keeps_the_table_as_it_was(merge, table, reason, record):
    table.write_text(shipped := script()["TABLE"].read_text())
    status, said = merge(with_other_library(rated("h200")), record())
    assert (status, table.read_text()) == (1, shipped)
    assert reason in said


def test_records_that_conflict_with_each_other_are_refused(merge, tmp_path):
    records = map(with_other_library, (rated(), with_gpu(with_digest)))
    status, said = merge(*records, options=["--trust-one-card"])
    assert status == 1
    assert f"gave {WRONG}, but {tmp_path / '0.json'} has 9c70bf1fee55d88d" in said


def test_one_card_is_trusted_only_on_request(merge, table):
    assert merge(rated(), rated())[1].startswith("New checksums: 0.\nThese were left out")
    assert "Work(" not in table.read_text()
    assert merge(rated(), options=["--trust-one-card"])[1].endswith("New checksums: 10.\n")


def test_a_checksum_that_no_other_card_confirms_is_named_and_left_out(merge, table):
    merge(rated(), rated("h200"))
    status, said = merge(with_other_library(with_gpu(with_digest)))
    added, left_out = said.split("no other card confirms them")
    assert (status, "New checksums: 9.\n" in added) == (0, True)
    assert f"gave {WRONG}" in left_out
    assert WRONG not in table.read_text()


def test_training_is_left_out(merge):
    options = [DATA / "application-runs/run-1", "--trust-one-card"]
    assert merge(options=options) == (0, "New checksums: 0.\n")


@pytest.mark.parametrize("name", ["", "absent.json", "table.py"])
def test_what_is_no_record_is_refused(merge, tmp_path, name):
    status, said = merge(options=[tmp_path / name])
    assert (status, said.startswith(f"Nothing was written. {tmp_path / name}: ")) == (1, True)
