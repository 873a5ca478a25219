"""How far filled values are from true ones. Tables, charts and images are all scored here."""

import numpy as np
from numpy.typing import ArrayLike


def rmse(truth: ArrayLike, filled: ArrayLike) -> float:
    misses = np.subtract(filled, truth, dtype=float)
    return float(np.sqrt(np.mean(misses**2))) if misses.size else np.nan


def mae(truth: ArrayLike, filled: ArrayLike) -> float:
    misses = np.subtract(filled, truth, dtype=float)
    return float(np.mean(np.abs(misses))) if misses.size else np.nan


def share_wrong(truth: ArrayLike, filled: ArrayLike) -> float:
    wrong = np.not_equal(truth, filled)
    return float(wrong.mean()) if wrong.size else np.nan


def coverage(truth: ArrayLike, low: ArrayLike, high: ArrayLike) -> float:
    """The share of true values within their intervals, ends included."""
    inside = np.less_equal(low, truth) & np.less_equal(truth, high)
    return float(inside.mean()) if inside.size else np.nan
