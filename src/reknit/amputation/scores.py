"""Turn values into each row's chance of a gap, and draw an exact share by those chances.

A row is to be hit with probability sigmoid(g + b). That is the event g + noise > -b, for logistic
noise. Taking rows in falling order of g + noise therefore solves for b on the actual scores and
the actual draw at once, at any rate.
"""

from collections.abc import Callable

import numpy as np

from reknit.arrays import Floats
from reknit.errors import ReknitError

SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "right": lambda score: score,
    "left": lambda score: -score,
    "mid": lambda score: 0.75 - np.abs(score),
    "tail": lambda score: np.abs(score) - 0.75,
}
_ROUNDING_ERROR = 1e-9


def standardise(values: Floats) -> Floats:
    """Z-scores down each column. A gap scores 0, and so does all of a constant column."""
    unknown = ~np.isfinite(values)
    counts = np.maximum(len(values) - unknown.sum(0), 1)
    scores = values.astype(float)
    scores[unknown] = 0
    mean = scores.sum(0) / counts
    scores -= mean
    scores[unknown] = 0
    spread = np.sqrt(np.einsum("i...,i...->...", scores, scores) / counts)
    scores /= np.where(spread > _ROUNDING_ERROR * np.abs(mean), spread, np.inf)
    return scores


def weighted_score(values: Floats, weights: Floats) -> Floats:
    """The z-score of a weighted sum of z-scores. `weights` is one vector, or one for each row."""
    weights = np.atleast_2d(weights)
    used = np.flatnonzero(weights.any(0))
    lengths = np.linalg.norm(weights, axis=1, keepdims=True)
    unit = weights[:, used] / np.where(lengths > 0, lengths, 1)
    total = np.einsum("...j,...j->...", standardise(values.take(used, axis=1)), unit)
    return standardise(total) if total.std() > _ROUNDING_ERROR else np.zeros(len(values))


def urgency(score: Floats, shape: str, rng: np.random.Generator) -> Floats:
    """The order in which rows are hit, highest first."""
    return SHAPES[shape](score) + rng.logistic(size=len(score))


def no_driver() -> ReknitError:
    return ReknitError(
        "The gaps have nothing to depend on: the columns that would drive them are absent, "
        'constant or cancel out. Keep a column that varies, give weights, or use "mcar".'
    )


def out_of_reach(rate: float, most: float, by: str, remedy: str) -> ReknitError:
    reached = np.floor(most * 1000 + _ROUNDING_ERROR) / 1000
    return ReknitError(
        f"A rate of {rate:g} by {by} cannot be reached: the maximum here is {reached:g} "
        f"({reached:.1%} of {by}). Lower the rate, or {remedy}."
    )
