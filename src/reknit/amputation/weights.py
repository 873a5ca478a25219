"""Read the caller's weights, and check that they agree with the mechanism."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reknit.amputation.hideable import Hideable
from reknit.arrays import Floats, Mask
from reknit.errors import ReknitError, listing

Weights = Mapping[Any, float] | Sequence[Any] | Floats


def read_weights(hideable: Hideable, weights: Weights) -> Floats:
    """One row of weights for all patterns, or one for each."""
    shared = isinstance(weights, Mapping | pd.Series) or all(map(np.isscalar, weights))
    try:
        matrix = np.array([_vector(hideable, one) for one in ([weights] if shared else weights)])
    except ReknitError:
        raise
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape[1:] != (len(hideable.names),) or not np.isfinite(matrix).all():
        raise ReknitError(
            'Weights must be finite numbers by column, such as {"age": 1, "sbp": -0.5}, or a list '
            "of those with one for each pattern."
        )
    return matrix


def _vector(hideable: Hideable, weights: Any) -> Floats:
    if not isinstance(weights, Mapping | pd.Series):
        return np.array(weights, dtype=float)
    vector = np.zeros(len(hideable.names))
    for column, weight in weights.items():
        vector[hideable.position(column)] = weight
    return vector


def check_weights(hideable: Hideable, weights: Floats, blanked: Mask, mechanism: str) -> None:
    """`blanked` has a row for each pattern."""
    if len(weights) not in (1, len(blanked)):
        raise ReknitError(
            f"Got {len(weights)} sets of weights for {len(blanked)} pattern(s). Give one set for "
            "all patterns, or one for each."
        )
    both = ((weights != 0) & blanked).any(0)
    if mechanism == "mar" and both.any():
        raise ReknitError(
            f"Under MAR the drivers stay observed, but {listing(hideable.named(both))} would both "
            'drive the gaps and get them. Weight other columns, or use "mnar".'
        )
    if mechanism == "mnar" and not both.any():
        raise ReknitError(
            "Under MNAR the gaps depend on hidden values, but no weighted column gets gaps. Weight "
            'one that does, or use "mar".'
        )
