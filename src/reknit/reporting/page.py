"""Render a summary as one page that needs no other file."""

import base64
import gzip
import json
from typing import Any

import jinja2

from reknit.dental.report.plots import measurement_name
from reknit.reporting.plots.catalogue import all_plots
from reknit.reporting.plots.gaps import status_marks
from reknit.reporting.plots.plot import MEASURED, Plot
from reknit.reporting.plots.svg import draw_marks, draw_plot
from reknit.reporting.summary.disclosure import FEWEST_PATIENTS
from reknit.reporting.summary.verdict import GRADES
from reknit.words import counted, number, percent

FEW_SITES = 6


def _patients_charts(plots: dict[str, Plot], measurement: str) -> list[Plot]:
    return [plot for name, plot in plots.items() if name.startswith(f"chart: {measurement}, ")]


def _condensed(names: list[str], chart: dict[str, Any] | None) -> list[str]:
    """Column names, with one entry for all of a chart's measurement where it has many here."""
    entries = []
    for measurement, own in chart["columns"].items() if chart else ():
        if len(sites := set(own).intersection(names)) > FEW_SITES:
            names = [name for name in names if name not in sites]
            entries.append(f"{measurement_name(measurement)}: {len(sites):,} columns")
    return entries + names


def _packed(charts: list[Plot]) -> str:
    """Hundreds of charts fit a page only compressed. Its script unpacks the one that is chosen."""
    marks = json.dumps([draw_marks(chart, chart.marks) for chart in charts])
    return base64.b64encode(gzip.compress(marks.encode(), 7, mtime=0)).decode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("reknit.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    counted=counted,
    number=number,
    percent=percent,
    draw=draw_plot,
    whole="{:,}".format,
    packed=_packed,
    patients_charts=_patients_charts,
    measurement_name=measurement_name,
    condensed=_condensed,
)
_TEMPLATES.globals.update(
    fewest_patients=FEWEST_PATIENTS, measured=MEASURED, grades=GRADES, status_marks=status_marks
)


def render_page(summary: dict[str, Any]) -> str:
    template = _TEMPLATES.get_template(
        "comparison.html" if summary["subject"] == "comparison" else "table.html"
    )
    return template.render(summary, summary=summary, plots=all_plots(summary))
