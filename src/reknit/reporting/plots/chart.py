"""One measurement on the periodontal chart, for the cohort or for one patient."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from reknit.reporting.plots.mouth import CROWN, ROOT, Mouth, Row
from reknit.reporting.plots.plot import (
    FILLED,
    MEASURED,
    MUTED,
    Dots,
    Lines,
    Mark,
    Path,
    Plot,
    Point,
    Words,
    tint,
)

TITLES = {
    "depth": "Probing depth (mm)",
    "attachment": "Attachment level (mm)",
    "recession": "Recession (mm)",
}
CAP = 0.06  # half the width of an interval's end
APART = 0.055  # a site's two means stand this far to each side of it

Layers = dict[str, list[list[float | None]]]


def measurement_title(measurement: str) -> str:
    return TITLES.get(measurement, measurement.capitalize())


def cohort_plot(chart: dict[str, Any], measurement: str) -> Plot:
    layers = chart["cohort"][measurement]
    mouth = _mouth(chart, measurement, [layers])
    labels = "Measured: mean", "Filled: mean best guess", "Mean 90% interval"
    apart = APART if _values(layers.get("filled", [])) else 0
    marks = _site_marks(mouth, layers, _keyed(labels, [layers]), apart)
    means = [(x, row.numbers, f"{mean:.1f}") for x, row, mean in _sites(mouth, layers["measured"])]
    marks.append(Words(means, MEASURED, fine=True))
    return mouth.plot(f"{measurement_title(measurement)} in the cohort", marks)


def patient_plots(chart: dict[str, Any], measurement: str) -> list[Plot]:
    """They share one scale and one backdrop."""
    everyone = [patient["chart"][measurement] for patient in chart["patients"]]
    mouth = _mouth(chart, measurement, everyone)
    labels = _keyed(("Measured", "Filled (in brackets)", "90% interval"), everyone)
    empty, plots = mouth.plot(measurement_title(measurement), ()), []
    for patient, layers in zip(chart["patients"], everyone, strict=True):
        marks = _site_marks(mouth, layers, labels, 0)
        for layer, colour, form in (("measured", MEASURED, "{:g}"), ("filled", FILLED, "({:g})")):
            sites = _sites(mouth, layers.get(layer, []))
            numbers = [(x, row.numbers, form.format(round(value, 1))) for x, row, value in sites]
            marks.append(Words(numbers, colour, fine=True))
        crosses = [
            ((x - lean, row.along(-CROWN)), (x + lean, row.along(ROOT)))
            for tooth in itertools.compress(mouth.teeth, patient["absent"])
            for x in [mouth.centre(tooth)]
            for row in mouth.rows_of(tooth)
            for lean in (-0.35, 0.35)
        ]
        marks.append(Lines(crosses, MUTED, width=1.2))
        plots.append(replace(empty, marks=marks, subject=patient["name"]))
    return plots


def _mouth(chart: dict[str, Any], measurement: str, charts: list[Layers]) -> Mouth:
    most = max((v for layers in charts for own in layers.values() for v in _values(own)), default=0)
    deepest = 1 if most <= 1 else 2 * math.ceil(most / 2)
    teeth = {tooth["number"]: tooth["label"] for tooth in chart["teeth"]}
    return Mouth(teeth, chart["sites"][measurement], deepest)


def _keyed(labels: tuple[str, str, str], charts: list[Layers]) -> list[str]:
    """The key names only what some chart shows."""
    return [
        label * any(_values(layers.get(layer, [])) for layers in charts)
        for label, layer in zip(labels, ("measured", "filled", "low"), strict=True)
    ]


def _values(layer: list[list[float | None]]) -> list[float]:
    return [value for tooth in layer for value in tooth if value is not None]


def _sites(mouth: Mouth, layer: list[list[float | None]]) -> Iterator[tuple[float, Row, float]]:
    for tooth, values in zip(mouth.teeth, layer, strict=False):
        for site, value in zip(mouth.sites, values, strict=True):
            if value is not None:
                yield *mouth.place(tooth, site), value


def _site_marks(mouth: Mouth, layers: Layers, labels: list[str], apart: float) -> list[Mark]:
    def points(layer: str, shift: float) -> list[Point]:
        sites = _sites(mouth, layers.get(layer, []))
        return [(x + shift, mouth.height(row, value)) for x, row, value in sites]

    intervals: list[Path] = [
        ((x - CAP, low), (x + CAP, low), (x, low), (x, high), (x - CAP, high), (x + CAP, high))
        for (x, low), (_, high) in zip(points("low", apart), points("high", apart), strict=True)
    ]
    return [
        Lines(_profile(mouth, layers["measured"], -apart), tint(MEASURED, 0.5), width=1.2),
        Lines(intervals, FILLED, labels[2], 1.2),
        Dots(points("measured", -apart), MEASURED, labels[0]),
        Dots(points("filled", apart), FILLED, labels[1], "diamond"),
    ]


def _profile(mouth: Mouth, layer: list[list[float | None]], shift: float) -> list[Path]:
    """Lines that join measured sites, and break wherever one is not measured."""
    rows = defaultdict(list)
    for tooth, values in zip(mouth.teeth, layer, strict=True):
        for site, value in zip(mouth.sites, values, strict=True):
            x, row = mouth.place(tooth, site)
            rows[row].append((x + shift, math.nan if value is None else mouth.height(row, value)))
    return [
        pair
        for points in rows.values()
        for pair in itertools.pairwise(sorted(points))
        if pair[1][0] - pair[0][0] < 1.1 and not math.isnan(pair[0][1] + pair[1][1])
    ]
