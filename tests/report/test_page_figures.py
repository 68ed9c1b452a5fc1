"""Tests the probes' figures and the comparison with a baseline in report.html, in Chromium."""

import math
import re
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.model.limits import Limits
from fleetburn.model.report import AgainstBaseline, Compared, Difference, Probed
from fleetburn.report.page import figures
from fleetburn.report.page.baseline import summarise_baseline
from fleetburn.report.page.host_summary import summarise_host
from fleetburn.report.page.places import link
from fleetburn.report.page.render import render
from fleetburn.report.write import write_reports
from fleetburn.stages.probe.definition import ProbeSpec
from fleetburn.store.records import read_record
from fleetburn.verdict.judge import judge
from support.browser import MARKUP, open_report, print_faults, text, texts
from support.page_fleets import varied, with_bad_driver
from support.records import gpu, host, saved_run

pytestmark = pytest.mark.xdist_group("page")

ROWS = """rows => rows.map(row => [...row.cells].map(
    cell => cell.textContent.replaceAll("\\u00a0", " ").trim()))"""
DRAWN_AT = """([n, colour, points]) => points.map(([size, percent]) => {
    const plot = figureView.plots[n];
    const [x, y] = [plot.valToPos(size, "x", true), plot.valToPos(percent, "y", true)];
    const {data} = plot.ctx.getImageData(x - 3, y - 3, 6, 6);
    const sign = {red: 1, blue: -1}[colour];
    return data.some((red, at) => at % 4 === 0 && sign * (red - data[at + 2]) > 60);
})"""
LAUNCH = Probed(0, "probe-launch", "launch", None, "", "us", 4.0, 0.1, 9)


def page(records, change):
    summaries = {record.host: summarise_host(record, Limits()) for record in records}
    report = judge(records, Limits())
    hosts = {name: change(name, host_report) for name, host_report in report.hosts.items()}
    return render(replace(report, hosts=hosts), summaries)


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """Return the folder of a simulated run that has only probes."""
    folder = tmp_path_factory.mktemp("probed")
    (folder / "probes.yml").write_text(
        "stages: [{kind: probe, duration: 12s, of: [pairs, launch, overlap, copies]}]"
    )
    api.burn(
        profile=folder / "probes.yml", simulate={"gpus": 2, "speed": 100}, output=folder / "run"
    )
    return folder / "run"


@pytest.fixture
def show(tab, tmp_path):
    def show(records, change, fragment=""):
        (tmp_path / "report.html").write_text(page(records, change), "utf-8")
        open_report(tab, tmp_path / "report.html", fragment)

    return show


def nodes(count, gpus):
    return [host(f"node{n + 1}", [gpu()] * gpus) for n in range(count)]


def compared(figure, worse, result="regression", limit=15, noise=1):
    """Return a comparison in which the Probed `figure` is the baseline's value."""
    key = figure.gpu, figure.stage, figure.name, figure.size, figure.size_unit, figure.unit
    after = figure.median * (1 + worse / 100)
    return Compared(*key, figure.median, after, worse, limit, noise, result)


def with_baseline(host_report, *some, differences=()):
    return replace(host_report, baseline=AgainstBaseline(some, differences, 0))


def rows(tab, topic="probe-launch"):
    return tab.locator(f".topic:has(h4:text('{topic}')) tbody tr:visible").evaluate_all(ROWS)


def lines(tab, number):
    """Return a plot's data: sizes, each band's high and low edge, then before and after."""
    return tab.evaluate("n => figureView.plots[n].data", number)


def wait_for_title(tab, title):
    tab.wait_for_selector(f"#figure-view > h3:text('{title}')")


def test_an_upgrade_shows_what_got_worse_at_which_sizes_and_leads_to_the_gpu(tab, probed, tmp_path):
    model = read_record(next(probed.glob("records/*.json")))
    old = [varied(model, f"node{n + 1}", n) for n in range(5)]
    new = [with_bad_driver(record, n) for n, record in enumerate(old[:4])]
    saved_run(tmp_path / "before", *old)
    report = write_reports(saved_run(tmp_path / "after", *new), {}, baseline=tmp_path / "before")
    open_report(tab, tmp_path / "after/report.html")

    assert text(tab, "#baseline h2").endswith("✕ 6 of 6 GPUs got worse, on 4 hosts")
    assert "Not compared: node2 GPU 0. Not in this run: 1 host" in text(tab, "#baseline")
    assert text(tab, "#differences dl") == (
        "driver simulated → 580.95.05 all 4 hosts "
        f"GPU replaced {old[1].gpus[0].identity.uuid} → GPU-new-1 node2 GPU 0 "
        "number of GPUs 2 → 1 node4"
    )
    assert f"lost: GPU 1, {old[3].gpus[1].identity.uuid}" in text(tab, "#actions")
    assert texts(tab, "#worse code") == ["✕ probe-pairs", "✕ probe-launch", "✕ probe-copies"]
    assert re.search(r"6 GPUs, at worst by 3\d\.\d% pairs at 1,000 atoms", text(tab, "#worse"))
    assert texts(tab, ".topic h4")[:3] == ["probe-pairs", "probe-launch", "probe-copies"]

    results = texts(tab, ".curve .result")
    assert re.fullmatch("✕ worse at [45] of 8 sizes, on (up to )?6 GPUs", results[0])
    assert results[1] == "✕ worse at 4 of 9 sizes, on 1 GPU"
    assert set(results[2:]) == {"= within the limit at every size"}
    sizes, *_, before, after = lines(tab, 0)
    harms = [33 * 20_000 / (20_000 + size) for size in sizes]
    falls = [100 - 100 * a / b for a, b in zip(after, before, strict=True)]
    assert (len(sizes), falls) == (8, pytest.approx(harms, abs=1.5))
    *_, limit, change = lines(tab, 1)
    assert limit == [-Limits().regression_kernel_percent] * 8
    assert change == pytest.approx([-each for each in harms], abs=1.5)
    at = tab.evaluate("[1e3, 1e4, 1e5, 1e6].map(size => figureView.plots[0].valToPos(size, 'x'))")
    assert at[1] - at[0] == pytest.approx(at[3] - at[2])

    # One GPU in six leaves the median alone, so the range and the marks have to show it.
    sizes, _, lowest, _, middle = lines(tab, 3)
    assert (lowest[-1], middle[-1]) == pytest.approx((-60, 0), abs=1.5)
    marks = [[size, lowest[-1]] for size in (sizes[-1], sizes[0])]
    assert tab.evaluate(DRAWN_AT, [3, "red", marks]) == [True, False]

    assert {(row[0][:6], row[-2]) for row in rows(tab)} == {("launch", "✕ worse on 6 GPUs")}
    limit_x, dot_x = (
        tab.locator(each).first.bounding_box()["x"] for each in (".limit", ".gauge b")
    )
    assert dot_x < limit_x

    chart = tab.locator(".curve .u-over").nth(3)
    point = {"x": chart.bounding_box()["width"] - 8, "y": 10}
    chart.hover(position=point)
    assert re.match("to-gpu-pageable, 256 MiB.*worse on 1 GPU.*node1, GPU 1", text(tab, "#tip"))
    chart.click(position=point)
    wait_for_title(tab, "node1, GPU 1")
    own = [f for f in report.hosts["node1"].baseline.figures if (f.gpu, f.name) == (1, "pairs")]
    *_, before, after = lines(tab, 0)
    assert before == pytest.approx([figure.before for figure in own], rel=1e-3)
    assert after == pytest.approx([figure.after for figure in own], rel=1e-3)
    tab.get_by_label("Which GPU").select_option("0")
    wait_for_title(tab, "node1, GPU 0")
    assert sum("worse" in result for result in texts(tab, ".curve .result")) == 1

    tab.get_by_label("What the map shows").first.select_option("probe-copies, against the baseline")
    cells = tab.locator(".map").first.locator(".cell[data-link]")
    shown = cells.all_text_contents()
    assert [n for n, cell in enumerate(shown) if not cell] == [2, 7]  # replaced, and lost
    assert [n for n, cell in enumerate(shown) if float(cell or 0) > 1] == [1]
    cells.nth(5).click()
    wait_for_title(tab, "node3, GPU 1")
    tab.get_by_label("Which GPU").select_option("0")
    tab.reload()
    wait_for_title(tab, "node3, GPU 0")
    tab.get_by_label("What the map shows").first.select_option("probe-copies, against the baseline")
    cells.nth(7).click()  # the lost GPU must not lead to its neighbour's figures
    tab.wait_for_selector(".missing:has-text('node4 has no GPU 1')")
    assert print_faults(tab) == []

    tab.set_viewport_size({"width": 390, "height": 800})
    tab.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_probes_without_a_baseline_are_drawn_and_said_to_be_unjudged(tab, probed):
    open_report(tab, probed / "report.html")
    assert text(tab, "#figures h2") == "Driver probes"
    assert not re.search("before|limit|worse", text(tab, "#figure-view, #baseline"))
    assert "judged only against a baseline" in text(tab, "#figures")
    notes = dict(zip(texts(tab, ".topic h4"), texts(tab, ".topic .about"), strict=True))
    assert len(notes) == 4
    assert notes.items() <= ProbeSpec.measure_notes.items()
    assert "Probes have no rate." in text(tab, "#details")
    assert {"probe-cpu", "the probes' figures, which only a baseline can judge"} <= {
        *texts(tab, "#gaps dd")
    }
    record = read_record(next(probed.glob("records/*.json")))
    pairs = [[each.median for each in own.stages[0].measures] for own in record.gpus]
    highest = lines(tab, 0)[3]
    assert highest == pytest.approx(list(map(max, *pairs)), rel=1e-3)


def test_models_are_drawn_apart(tab, show):
    other = gpu(identity={"name": "NVIDIA L4", "pci_id": "27b8"})
    launches = [replace(LAUNCH, gpu=n, median=us) for n, us in enumerate((40, 4, 5, 9))]
    show(
        [host("node", [other, *[gpu()] * 3])],
        lambda _, host_report: replace(host_report, probes=launches),
    )
    assert rows(tab) == [["launch", "5.000", "us", "±0.1", "4.000", "9.000"]]
    tab.get_by_label("Whose measurements").select_option("1 GPU: NVIDIA L4 at 700 W")
    assert rows(tab) == [["launch", "40.00", "us", "±0.1"]]
    tab.reload()
    wait_for_title(tab, "NVIDIA L4")


def test_a_curve_shows_the_spread_of_its_repeats_and_the_noise_of_its_change(tab, show):
    steady = replace(LAUNCH, size=1000, size_unit="atoms", median=100, spread=1)
    shaky = replace(steady, size=9000, spread=40)
    both = compared(steady, 0, "same"), compared(shaky, 0, "same", noise=10)
    show(
        nodes(1, 1),
        lambda _, host_report: with_baseline(replace(host_report, probes=(steady, shaky)), *both),
    )
    assert tab.evaluate(DRAWN_AT, [0, "blue", [[1000, 65], [9000, 65]]]) == [False, True]
    assert tab.evaluate(DRAWN_AT, [1, "blue", [[1000, -8], [9000, -8]]]) == [False, True]


def test_a_page_without_probes_or_a_baseline_omits_their_code():
    plain = page(nodes(1, 1), lambda _, host_report: host_report)
    assert not re.search('id="(figures|baseline)|class FigureView|\\.curves', plain)


def test_what_was_not_compared_is_named_and_the_rest_is_ordered_by_its_limits(tab, show):
    def change(name, host_report):
        new = replace(LAUNCH, gpu=1, median=99)
        host_report = replace(host_report, probes=(LAUNCH, new, replace(LAUNCH, name="added")))
        if name == "node2":
            return with_baseline(host_report)
        came_and_went = (
            Difference(1, "GPU", None, "GPU-new"),
            Difference(None, "GPU", "GPU-old", None),
        )
        return with_baseline(
            host_report,
            compared(replace(LAUNCH, name="tail"), 90, "unclear", limit=100, noise=60),
            compared(replace(LAUNCH, name="share", unit="%"), 14, "same"),
            compared(LAUNCH, 20, "unclear", noise=25),
            differences=came_and_went,
        )

    show(nodes(2, 2), change)
    assert text(tab, "#baseline h2").endswith("? unclear on 1 of 1 GPU")
    assert "Not compared: node1 GPU 1, node2." in text(tab, "#baseline")
    assert text(tab, "#differences dl") == "GPU added GPU-new node1 GPU 1 GPU gone GPU-old node1"
    launch, share, tail, added = rows(tab)
    assert launch[:7] == ["launch", "4.000", "4.800", "us", "20.0% worse", "15%", "25.0%"]
    assert (launch[-2], tail[-2]) == ("? unclear on 1 GPU", "~ too noisy to tell on 1 GPU")
    assert "Too noisy to tell: 1 measurement." in text(tab, "#baseline")
    assert (share[4], tail[4], added[0]) == ("14.0 points worse", "90.0% worse", "added")


def test_the_summary_needs_no_javascript_and_has_a_tick_only_for_a_run_that_passed():
    def heading(records, *some):
        html = page(records, lambda _, host_report: with_baseline(host_report, *some))
        return re.search('<section id="baseline">.*?</h2>', html, re.DOTALL)[0]

    same = compared(LAUNCH, 0, "same")
    assert "? no measurement was compared" in heading(nodes(1, 1))
    assert "✓ no measurement got worse on 1 GPU" in heading(nodes(1, 1), same)
    assert "✓" in heading(nodes(1, 1), compared(LAUNCH, 0, "unclear", noise=40))
    assert "✓" not in heading([host("node", [gpu(0.5)])], same)


def test_a_gpu_counts_once_in_a_figure_and_by_its_worst_run():
    runs = compared(LAUNCH, 40, "unclear"), compared(LAUNCH, 20), compared(LAUNCH, 0, "same")
    host_report = with_baseline(judge(nodes(1, 1), Limits()).hosts["node1"], *runs)
    ((summary,),) = (model["figures"] for model in figures.by_model([host_report]))
    assert (summary["results"], summary["worst"]) == ({"regression": 1}, (0, 0, 20))
    found = summarise_baseline(["node1"], [host_report])
    assert (found.worse_gpus, found.unclear_gpus) == (1, 0)


def test_a_figure_is_summed_up_over_gpus_that_have_different_sets_of_figures():
    other = replace(LAUNCH, name="other")
    own = [compared(LAUNCH, 5, "same")], [compared(other, 1, "same"), compared(LAUNCH, 30)]
    plain = judge(nodes(1, 1), Limits()).hosts["node1"]
    hosts = [with_baseline(plain, *each) for each in (*own, own[1][1:])]
    (model,) = figures.by_model(hosts)
    assert [(each["name"], each["results"], each["worst"]) for each in model["figures"]] == [
        ("launch", {"same": 1, "regression": 2}, (1, 0, 30)),
        ("other", {"same": 1}, (1, 0, 1)),
    ]


def test_a_large_fleet_counts_every_host_and_keeps_the_worst_in_detail(tab, show):
    count = figures.DETAILED_HOSTS + 5

    def change(name, host_report):
        serial = Difference(0, "serial", f"old {name}", "new")
        worse = compared(LAUNCH, 16 + int(name[4:]))
        return with_baseline(host_report, worse, differences=(serial,))

    show(nodes(count, 1), change, f"#figures=node{count}&gpu=0")
    wait_for_title(tab, f"node{count}, GPU 0")
    assert f"all {count} hosts" in text(tab, "#left-out")
    assert texts(tab, "#whose option")[1:] == [f"node{n}" for n in range(6, count + 1)]
    assert "report.json has the other 5" in text(tab, "#differences")
    tab.get_by_label("Whose measurements").select_option(index=0)
    assert rows(tab)[0][-2] == f"✕ worse on {count} GPUs"
    tab.evaluate("location.hash = '#figures=node2&gpu=0'")  # which was left out
    tab.wait_for_selector("#details h3:text('node2')")


def test_markup_and_absurd_numbers_in_figures_do_not_break_the_page(tab, show):
    def change(_, host_report):
        odd = Probed(0, MARKUP, MARKUP, None, MARKUP, MARKUP, 1, 0, 1)
        values = (0, -1, 1e-300, 1.7976e308, 5)
        probes = [replace(odd, size=size, median=5) for size in (None, 0, -4, 1, 10**30)]
        probes += [
            replace(odd, stage=f"\ud800{n}", size=size, median=value * size)
            for n, value in enumerate(values)
            for size in (1, 2)[: 1 + n % 2]
        ]
        some = [compared(each, 50) for each in probes[:-1]]
        some[-1] = replace(some[-1], worse_percent=math.inf, limit_percent=0.1)
        differences = (Difference(None, MARKUP, MARKUP, f"{MARKUP}\ud800"),)
        return with_baseline(
            replace(host_report, probes=tuple(probes)), *some, differences=differences
        )

    show([host(MARKUP, [gpu(identity={"name": MARKUP}), gpu()])], change)
    for fragment in ("", link(MARKUP, 0, "figures")):
        tab.evaluate("async to => { location.hash = to; await followLink() }", fragment)
        for chart in tab.locator(".curve .u-over").all()[::6]:
            chart.hover()
        for part in ("#differences", "#worse", "#whose", "#figures h3", ".curve", ".rows", "#maps"):
            assert MARKUP in text(tab, part), part
        assert not re.search("NaN|undefined|null", text(tab, "#figures"))
    assert tab.locator("img").count() == 0
