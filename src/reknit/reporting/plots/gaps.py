"""Plots of where the gaps lie."""

import itertools
import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

from reknit.reporting.plots.plot import (
    FAINT,
    FILLED,
    INK,
    MUTED,
    RULE,
    Areas,
    Axis,
    Mark,
    Plot,
    Words,
    box,
    name_axis,
    number_axis,
    tint,
)
from reknit.words import percent

ROW_HEIGHT = 16
MOST_NAMES = 45
NAMES_OF_MANY = 25  # shown where there are more
N_SHADES = 20


def status_marks(summary: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """The colour and the name of each status."""
    done = summary["run"] is not None
    return {
        "filled": (FILLED, "Filled" if done else "Can be filled"),
        "unfilled": (INK, "Left empty" if done else "Cannot be filled"),
        "not_applicable": (RULE, "Does not apply"),
    }


def gap_plots(summary: dict[str, Any]) -> dict[str, Plot]:
    ranked = sorted((c for c in summary["columns"] if c["gaps"]), key=lambda c: -c["gaps"])
    gaps = summary["gaps"]
    plots = {"gaps": _counts(summary, ranked)} if ranked else {}
    places = {name: place for place, name in enumerate(gaps["columns"])}
    # Few columns line up with their counts. Many keep the table's order, which shows its blocks.
    names = [c["name"] for c in ranked if c["name"] in places]
    names = names if len(names) <= MOST_NAMES else gaps["columns"]
    order = [places[name] for name in names]
    if names and gaps["bands"]:
        plots["matrix"] = _grid("Missingness matrix", names, *_matrix(gaps["bands"], order))
    if names and gaps["patterns"]:
        plots["patterns"] = _grid("Commonest patterns", names, *_patterns(gaps["patterns"], order))
    return plots


def n_named(n_names: int) -> int:
    return n_names if n_names <= MOST_NAMES else NAMES_OF_MANY


def _grid(title: str, names: list[str], x: Axis, marks: list[Mark]) -> Plot:
    y = name_axis(names, every=math.ceil(len(names) / n_named(len(names))))
    return Plot(title, x, y, marks, ROW_HEIGHT * n_named(len(names)))


def _counts(summary: dict[str, Any], ranked: list[dict[str, Any]]) -> Plot:
    shown, n_rows = ranked[: n_named(len(ranked))], summary["table"]["rows"]
    reached, marks = [0.0] * len(shown), list[Mark]()
    for status, (colour, label) in status_marks(summary).items():
        bars = []
        for place, column in enumerate(shown):
            start, reached[place] = reached[place], reached[place] + column[status] / n_rows
            if column[status]:
                bars.append(box(start, reached[place], place - 0.36, place + 0.36))
        marks += [Areas(bars, colour, label)] if bars else []
    counts = [(end + reached[0] / 50, k, f"{shown[k]['gaps']:,}") for k, end in enumerate(reached)]
    x = number_axis(0, reached[0], "Share of rows", "share", grid=True)
    return Plot(
        "Gaps per column" + f": the {len(shown)} with most" * (len(shown) < len(ranked)),
        replace(x, end=reached[0] * (1.08 + 0.045 * len(counts[0][2]))),
        name_axis([column["name"] for column in shown]),
        [*marks, Words(counts, MUTED, "start")],
        ROW_HEIGHT * len(shown),
    )


def _matrix(bands: list[list[float]], order: list[int]) -> tuple[Axis, list[Mark]]:
    half = 0.44 if len(order) <= MOST_NAMES else 0.5
    by_shade = defaultdict(list)
    for row, place in enumerate(order):
        start = 0.0
        for shade, run in itertools.groupby(math.ceil(N_SHADES * band[place]) for band in bands):
            end = start + len(list(run)) / len(bands)
            by_shade[shade].append(box(start, end, row - half, row + half))
            start = end
    keyed = {0: "No gaps", N_SHADES // 2: "Half", N_SHADES: "All gaps"}
    marks: list[Mark] = [
        Areas(by_shade[shade], tint(INK, 0.05 + 0.95 * shade / N_SHADES), keyed.get(shade, ""))
        for shade in sorted({*by_shade, *keyed})
    ]
    x = Axis(0, 1, [(0.04, "first"), (0.96, "last")], f"Rows, in {len(bands)} bands")
    return x, marks


def _patterns(patterns: list[dict[str, Any]], order: list[int]) -> tuple[Axis, list[Mark]]:
    half = 0.44 if len(order) <= MOST_NAMES else 0.5
    cells = defaultdict(list)
    for number, pattern in enumerate(patterns):
        for row, place in enumerate(order):
            cell = box(number - 0.44, number + 0.44, row - half, row + half)
            cells[pattern["gaps"][place]].append(cell)
    ticks = [(k, percent(pattern["share"]).rstrip("%")) for k, pattern in enumerate(patterns)]
    x = Axis(-0.5, len(patterns) - 0.5, ticks, "% of rows with each pattern")
    return x, [Areas(cells[0], FAINT, "Recorded"), Areas(cells[1], INK, "Gap")]
