"""Fills the page's template."""

import pkgutil
from collections.abc import Mapping

import jinja2

from ...verdict.outcome import Report
from .digest import HostDigest


def render(report: Report, digests: Mapping[str, HostDigest]) -> str:
    """`digests` holds each host of the report, and may hold others, which are only peers."""
    source = (pkgutil.get_data(__package__, "assets/page.html") or b"").decode()
    return jinja2.Template(source, autoescape=True).render(report=report, digests=digests)
