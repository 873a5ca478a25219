"""A periodontal chart: the cohort's means at each site and, if asked for, patients' own."""

from typing import Any

import numpy as np

from reknit.arrays import Floats, Ints
from reknit.dental.chart import Chart
from reknit.dental.structure import ABSENT
from reknit.reporting.summary.disclosure import FEWEST_PATIENTS, patients_per
from reknit.reporting.summary.patients import cell_text
from reknit.reporting.summary.sample import Sample
from reknit.table.patients import first_rows

MOST_SITES = 110_000  # over all of the patients' own charts


def describe_chart(
    sample: Sample, chart: Chart, columns: list[dict[str, Any]], patient_data: bool
) -> dict[str, Any]:
    """Values are listed by tooth, in the order of `teeth`, and then by site."""
    plan = sample.view.plan
    frame, teeth = sample.view.frame[plan.names], np.array(chart.teeth) - 1

    def mouths(values: Any) -> dict[str, Floats]:
        return {name: own[:, teeth] for name, own in chart.arrange(frame, values).items()}

    codes = {"measured": sample.view.codes}
    if sample.fills is not None:
        codes |= {"filled": sample.fills.guess, "low": sample.fills.low, "high": sample.fills.high}
    layers = {layer: mouths(_numbers(sample, own)) for layer, own in codes.items()}
    is_absent = mouths((sample.view.placement.impossible == ABSENT).astype(float))
    absent = np.any([(own == 1).any(2) for own in is_absent.values()], axis=0)
    firsts = first_rows(chart.rows(frame).patient)
    patients = sample.patients[firsts]
    names = {m: [e.column for e in chart.entries if e.measurement == m] for m in chart.sites}
    qualities = {column["name"]: column["quality"] for column in columns}
    described: dict[str, Any] = {
        "description": chart.describe(),
        "columns": names,
        "quality": {m: _pooled([qualities[name] for name in own]) for m, own in names.items()},
        "teeth": [{"number": tooth, "label": chart.tooth_label(tooth)} for tooth in chart.teeth],
        "sites": chart.sites,
        "n_mouths": len(firsts),
        "cohort": {
            name: {layer: _means(own[name], patients) for layer, own in layers.items()}
            for name in chart.sites
        },
        "patients": [],
    }
    n_sites = len(teeth) * sum(map(len, chart.sites.values()))
    keys = (
        [plan.structure.group]
        if plan.structure.group
        else [c.name for c in plan.columns if c.kind == "identifier"]
    )
    keys = keys[:1] + ([chart.visit] if chart.visit else [])
    for mouth, row in enumerate(firsts[: MOST_SITES // n_sites] if patient_data else ()):
        name = ", ".join(cell_text(frame[key].iloc[row]) for key in keys)
        own = {m: {layer: layers[layer][m][mouth] for layer in layers} for m in chart.sites}
        described["patients"].append(
            {
                "name": name or f"in row {sample.rows[row] + 1}",
                "absent": absent[mouth],
                "chart": own,
            }
        )
    return described


def _pooled(qualities: list[dict[str, Any] | None]) -> dict[str, Any] | None:
    """The held-out errors over all of a measurement's sites."""
    measured = [own for own in qualities if own and np.isfinite(own["error"])]
    if len(metrics := {own["metric"] for own in measured}) != 1:
        return None
    metric, sizes = metrics.pop(), [own["n_held_out"] for own in measured]

    def mean(key: str, power: int) -> float:
        values = np.array([own[key] for own in measured], dtype=float)
        return float(np.average(values**power, weights=sizes) ** (1 / power))

    errors = {key: mean(key, 2 if metric == "rmse" else 1) for key in ("error", "baseline")}
    return {"metric": metric, **errors, "coverage": mean("coverage", 1), "n_held_out": sum(sizes)}


def _numbers(sample: Sample, codes: Floats) -> Floats:
    """Levels that are numbers as those numbers, and other grades as their rank from 0."""
    numbers = np.where(np.isfinite(codes), codes, np.nan)
    for column, own in zip(sample.view.plan.columns, numbers.T, strict=True):
        if column.is_label and column.level_numbers is not None:
            known = ~np.isnan(own)
            own[known] = column.level_numbers[own[known].astype(int)]
    return numbers


def _enough(marked: Any, patients: Ints) -> Any:
    """For each tooth or site, whether several patients are marked there."""
    flat = marked.reshape(len(marked), -1)
    mouth, place = np.nonzero(flat)
    sizes = patients_per(place, patients[mouth], flat.shape[1])
    return (sizes >= FEWEST_PATIENTS).reshape(marked.shape[1:])


def _means(values: Floats, patients: Ints) -> Floats:
    known = ~np.isnan(values)
    means = np.nansum(values, axis=0) / np.maximum(known.sum(0), 1)
    return np.where(_enough(known, patients), means.round(2), np.nan)
