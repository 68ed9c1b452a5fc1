"""Fills the page's template. Text from hosts is escaped there, or travels packed."""

import base64
import hashlib
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from ... import __version__
from ...model.finding import VERDICTS
from ...model.report import HostReport, Report
from ...verdict.baseline import phrases
from ..wording import SIMULATED, printable
from . import figures, overview
from .changes import changes
from .digest import HostDigest
from .gaps import gaps
from .packing import pack
from .spread import Spread, spreads

_STYLES = ("uPlot.min.css", "page.css")
_SCRIPTS = ("uPlot.iife.min.js", "common.js", "map.js", "spread.js", "charts.js", "host.js")
# Only for a run that has probes or a baseline.
_FIGURE_STYLES = ("figures.css",)
_FIGURE_SCRIPTS = ("curves.js", "rows.js", "figures.js")


def render(report: Report, digests: Mapping[str, HostDigest]) -> str:
    """`digests` holds each host of the report, and may hold others, which are only peers."""
    names = sorted(report.hosts, key=overview.natural)
    numbered = [(number, name, report.hosts[name]) for number, name in enumerate(names)]
    troubled = [entry for entry in numbered if entry[2].verdict != "pass"]
    saved = [host.rates for name, host in digests.items() if name not in report.hosts]
    rates = spreads([digests[name].rates for name in names], saved, report.limits)
    hosts = [host for _, _, host in numbered]
    models, changed = figures.by_model(hosts), changes(names, hosts)
    detailed = figures.detailed(hosts, changed.gravest if changed else {})
    shown = {"models": models, "hosts": detailed, "glance": changed.glance if changed else {}}
    styles = (*_STYLES, *(_FIGURE_STYLES if models or changed else ()))
    scripts = (*_SCRIPTS, *(_FIGURE_SCRIPTS if models else ()), "main.js")
    script = f"/*! uPlot\n{_asset('uPlot.LICENSE.txt')}*/\n" + "\n".join(map(_asset, scripts))
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        report=report,
        words=overview,
        phrases=phrases,
        simulated=SIMULATED,
        version=__version__,
        facts=overview.run_facts(report, digests),
        troubled=sorted(troubled, key=lambda entry: VERDICTS.index(entry[2].verdict)),
        gaps=gaps(report, names, digests),
        fleet=Markup(pack(_fleet(report, names, digests, rates))),
        histories=[Markup(digests[name].history) for name in names],
        changes=changed,
        figures=models and Markup(pack(shown)),
        own_figures={n: Markup(pack(figures.of_host(hosts[n]))) for n in detailed},
        hosts_with_figures=sum(map(figures.has_figures, hosts)),
        style=Markup("\n".join(map(_asset, styles))),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    content = pkgutil.get_data(__package__, f"assets/{name}") or b""
    return content.decode().replace("\r\n", "\n")  # as the browser does before it checks the hash


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str and not value.isprintable() else value


def _fleet(
    report: Report, names: Sequence[str], digests: Mapping[str, HostDigest], rates: list[Spread]
) -> dict[str, Any]:
    return {
        "hosts": [_host(name, report.hosts[name], digests[name]) for name in names],
        "spreads": [
            {
                **vars(spread),
                **spread.kind._asdict(),
                "kind": None,
                "figure": spread.figure and spread.figure._asdict(),
            }
            for spread in rates
        ],
    }


def _host(name: str, host: HostReport, digest: HostDigest) -> dict[str, Any]:
    facts, started_at = digest.facts, digest.started_at
    about = {
        "Started": started_at and f"{overview.moment(started_at)} UTC",
        "Server": facts and facts.server_model,
        "Serial": facts and facts.server_serial,
        "System": facts and facts.system,
        "Kernel": facts and facts.kernel,
        "Driver": host.driver,
    }
    return {
        "name": printable(name),
        "verdict": host.verdict,
        "simulated": host.simulated,
        "facts": [fact for fact in about.items() if fact[1]],
        "gpus": [{**vars(gpu), "unread": None} for gpu in host.gpus],
        "findings": [(f.severity, f.code, f.gpu, f.message, f.advice) for f in host.findings],
        "skipped": [(skip.gpu, skip.stage, skip.reason) for skip in host.skipped],
    }
