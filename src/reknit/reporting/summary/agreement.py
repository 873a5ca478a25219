"""True against predicted values on held-out cells, in groups that each hold several patients."""

import math
from typing import Any

import numpy as np

from reknit.arrays import Floats
from reknit.reporting.summary.disclosure import fewest_cells
from reknit.reporting.summary.distributions import POOLED, central_range, shown_unit
from reknit.reporting.summary.sample import Sample
from reknit.table.column import Column


def agreement(
    sample: Sample, position: int, assessment: dict[str, Any], shown: dict[str, Any]
) -> dict[str, Any] | None:
    """It gives no label that the column's distribution, `shown`, does not."""
    view, pairs = sample.view, np.array(assessment["agreement"], dtype=float)
    if not len(pairs):
        return None
    column, codes = view.plan.columns[position], view.codes[:, position]
    known = np.flatnonzero(np.isfinite(codes))
    # The method may see several of the table's rows as one.
    scored = view.method_rows if isinstance(view.placement.places[position], int) else known
    fewest = fewest_cells(sample.patients[scored])
    if column.is_label:
        return _confusion(sample, column, pairs, shown["labels"], fewest)
    n_groups = len(pairs) // math.ceil(fewest / (assessment["n_held_out"] // len(pairs)))
    if not n_groups:
        return None
    guess, truth, spread = np.array([_merged(own) for own in np.array_split(pairs, n_groups)]).T
    low, high = central_range(codes[known], sample.patients[known])
    # One extreme value could be worked out from the mean and spread that it dominates.
    kept = spread <= max((high - low) / 2, column.step)
    if not kept.any():
        return None
    unit, origin, per_unit = shown_unit(column)
    return {
        "unit": unit,
        "guess": origin + guess[kept] / per_unit,
        "truth": origin + truth[kept] / per_unit,
        "spread": spread[kept] / per_unit,
    }


def _merged(groups: Floats) -> tuple[float, float, float]:
    """The mean guess, true mean and true deviation over groups of one size."""
    guess, truth, spread = groups.T
    return guess.mean(), truth.mean(), math.sqrt((spread**2).mean() + truth.var())


def _confusion(
    sample: Sample, column: Column, pairs: Floats, labels: list[str], fewest: int
) -> dict[str, Any] | None:
    places = {label: place for place, label in enumerate(labels)}
    counts = np.zeros((len(labels) + 1, len(labels) + 1), dtype=int)
    for *codes, count in pairs:
        true, guessed = (places.get(sample.label(column, c), places.get(POOLED, -1)) for c in codes)
        counts[true, guessed] += int(count)
    counts = counts[:-1, :-1]
    if counts[counts >= fewest].sum() <= counts.sum() / 2:  # what is left would mislead
        return None
    return {
        "labels": labels,
        "counts": [[None if 0 < n < fewest else n for n in row] for row in counts.tolist()],
    }
