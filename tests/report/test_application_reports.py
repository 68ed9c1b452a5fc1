"""Tests how the application stages appear in each report format."""

import csv
import tarfile
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from fleetburn.bundle.archive import write_bundle
from fleetburn.model.evidence import NOT_ASKED_FOR
from fleetburn.model.limits import Limits
from fleetburn.plan.limits import limit_changes
from fleetburn.report.text import summary
from fleetburn.report.write import write_reports
from fleetburn.verdict.digits import rate_text
from fleetburn.verdict.judge import judge
from support.application_records import DCG, GMS, OWN, host, ran, refused
from support.browser import MARKUP, open_report, text, texts
from support.commands import read_json
from support.records import saved_run

pytestmark = pytest.mark.xdist_group("page")

UNIT = "=1+1 <img src=x onerror=alert(1)>"
STAGES = [
    ran(GMS, 0.00123, used=88, cpu_wait_percent=2),
    ran(replace(OWN, unit=UNIT), 1.234e12, noisy=True),
    ran(replace(DCG, code="lgt"), 5, used=0),
    refused(DCG, MARKUP),
]
RATE_LINE = "[...hostView.charts.plots].at(-1).data.at(-1).filter(value => value != null)"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    run = saved_run(tmp_path_factory.mktemp("applications"), host("a", STAGES, STAGES))
    return run.path, write_reports(run, {})


def test_rates_of_any_size_are_formatted_briefly():
    rates = (0, 0.001, 0.01234, 1.234, 55.54, 26350, 1_234_567, 1e12, 1e20)
    assert " ".join(map(rate_text, rates)) == (
        "0.0 0.00100 0.0123 1.23 55.5 26350.0 1.235M 1T 1.000e+20"
    )


def test_the_summary_shows_applications(written):
    lines = [" ".join(line.split()) for line in summary(written[1]).splitlines()]
    assert "GPU STAGE MEAN MIN MAX DEVIATION UNIT GPU BUSY" in lines
    assert "0 GMS-40k 0.00123 0.00123 0.00123 0.00000 ns/day 88%" in lines
    assert f"1 program-own 1.234T 1.234T 1.234T 0.0 {UNIT} 97%" in lines
    assert f"[incomplete] not_run: DCG: {MARKUP}" in lines
    assert "Skipped:" not in lines


def test_json_csv_and_junit_show_applications(written):
    path, _ = written
    rates = read_json(path / "report.json")["hosts"]["a"]["rates"]
    assert {(r["stage"], r["utilisation_percent"], r["cpu_wait_percent"]) for r in rates} == {
        ("GMS-40k", 88, 2),
        ("program-own", 97, None),
    }
    with (path / "gpus.csv").open(encoding="utf-8", newline="") as file:
        row = next(csv.DictReader(file))
    assert list(row.items())[-2:] == [
        ("GMS-40k ns/day", "0.00123"),
        (f"program-own {UNIT}", "1234000000000.0"),
    ]
    cases = ElementTree.parse(path / "junit.xml").iter("testcase")
    assert [[part.tag for part in case] for case in cases] == [["error"]] * 3


def test_the_page_shows_applications(written, tab):
    open_report(tab, written[0] / "report.html")
    small, large = texts(tab, "table.spread tbody tr")
    assert "GPU busy: 88%" in small
    assert "0.001230.001230.00123ns/day" in small
    assert f"1.234T{UNIT}" in large
    bars = tab.locator("table.spread [role=img]").last
    assert "20% under fails" in bars.get_attribute("aria-label")
    uncovered = text(tab, "#gaps")
    assert f"DCG: {MARKUP}" in uncovered
    assert "LGT: the GPU was idle" in uncovered
    assert "the applications LMR, LMC, GRU, GST, NST" in uncovered
    assert "Skipped" not in uncovered
    for name, rate in (("GMS-40k", 0.00123), ("program-own", 1.234e12)):
        tab.get_by_label("Which rate").select_option(name)
        assert tab.evaluate(RATE_LINE) == pytest.approx([rate] * 8, rel=1e-3)


def bundled(folder, stages, limits):
    record = host("a", stages)
    host_report = judge([record], limits).hosts["a"]
    write_bundle(folder / "a.tar.gz", record, host_report, limits, NOT_ASKED_FOR)
    with tarfile.open(folder / "a.tar.gz") as archive:
        return {
            each.name.split("/")[1]: archive.extractfile(each).read().decode() for each in archive
        }


def test_the_bundle_says_how_to_repeat_applications(tmp_path):
    limits = Limits(expected_rates={"gms-40k": 1e-5, "program-own": 1e12})
    files = bundled(tmp_path, STAGES, limits)
    assert "own: /opt/bench --name 'a b'" in files["summary.txt"]
    assert "--repeat" not in files["summary.txt"]
    assert "GMS-40k, ns/day 0.00123 GPU busy, % 88" in " ".join(files["neighbours.txt"].split())
    assert Limits(**limit_changes(files["limits.yml"], None)) == limits

    repeat = bundled(tmp_path, [ran(replace(GMS, file="/data/mine.tpr"))], limits)["summary.txt"]
    assert "--repeat record.json --limits limits.yml --gromacs GMX\n" in repeat
    assert "\n  /data/mine.tpr\n" in repeat
