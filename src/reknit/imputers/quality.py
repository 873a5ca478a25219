"""How well each column is filled, measured on known cells that were hidden from the fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from reknit import scoring
from reknit.arrays import Floats, Ints
from reknit.imputers.methods.base import HeldOut, Method, Task
from reknit.table.column import Column

HELD_OUT_SHARE = 0.1
FEWEST_CELLS = 5
CELLS_PER_POINT = 10  # so that no point describes one patient
FIELDS = ("kind", "metric", "error", "baseline", "ratio", "coverage", "n_held_out")


def hold_out(unfitted: Method, codes: Floats, task: Task, patients: Ints | None) -> list[HeldOut]:
    """Measure a method that does not measure itself, by fitting it again with cells hidden."""
    known = ~np.isnan(codes)
    chance = np.random.default_rng(task.seed).random(codes.shape)
    hidden = known & (chance < HELD_OUT_SHARE) & (known.sum(0) >= 2 * FEWEST_CELLS)
    thinned = np.where(hidden, np.nan, codes)
    unfitted.fit(thinned, task, patients)
    guess, _, low, high = unfitted.summarise(thinned, 0.9)
    return [
        HeldOut(*(part[rows, position] for part in (codes, guess, low, high)))
        for position, rows in enumerate(hidden.T)
    ]


def plain_fill(column: Column, codes: Floats) -> float:
    """The mean of a column's known codes, or their mode for labels."""
    known = codes[np.isfinite(codes)]
    if not len(known):
        return np.nan
    return float(np.bincount(known.astype(int)).argmax() if column.is_label else known.mean())


def assess(column: Column, held_out: Sequence[HeldOut], plain: float) -> dict[str, Any]:
    """Aggregates only, since they go into model files and reports."""
    truth, guess, low, high = (np.concatenate(parts) for parts in zip(*held_out, strict=True))
    score = scoring.share_wrong if column.is_label else scoring.rmse
    enough = len(truth) >= FEWEST_CELLS
    error = score(truth, guess) if enough else np.nan
    baseline = score(truth, np.full_like(truth, plain)) if enough else np.nan
    has_interval = enough and not column.is_label and not np.isnan(low).any()
    return {
        "kind": column.kind,
        "metric": "share wrong" if column.is_label else "rmse",
        "error": error,
        "baseline": baseline,
        "ratio": error / baseline if baseline else 1.0 if error == 0 else np.nan,
        "coverage": scoring.coverage(truth, column.snap(low), column.snap(high))
        if has_interval
        else np.nan,
        "n_held_out": len(truth),
        "agreement": _confusion(truth, guess) if column.is_label else _trend(truth, guess),
    }


def _trend(truth: Floats, guess: Floats) -> list[list[float]]:
    """For up to 12 groups by rising guess: the mean guess, and the truth's mean and deviation."""
    n_groups = min(12, len(truth) // CELLS_PER_POINT)
    groups = np.array_split(np.argsort(guess, kind="stable"), n_groups) if n_groups else []
    return [[guess[rows].mean(), truth[rows].mean(), truth[rows].std()] for rows in groups]


def _confusion(truth: Floats, guess: Floats) -> list[list[float]]:
    """The 100 commonest pairs of true and guessed level, as [true code, guessed code, count]."""
    pairs, counts = np.unique(np.c_[truth, guess], axis=0, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:100]
    return [[*pairs[index].tolist(), int(counts[index])] for index in commonest]


def as_table(assessments: dict[str, dict[str, Any]]) -> pd.DataFrame:
    rows = [[entry[field] for field in FIELDS] for entry in assessments.values()]
    return pd.DataFrame(rows, columns=list(FIELDS), index=pd.Index(assessments, name="column"))
