"""Give some patients of a periodontal chart a partial-mouth examination."""

import numpy as np
import pandas as pd

from reknit.amputation.grid import Grid
from reknit.amputation.scores import no_driver, out_of_reach, standardise, urgency
from reknit.amputation.weights import check_weights
from reknit.arrays import Floats, Mask
from reknit.table.dental.protocols import number_mouths, protocol_cells
from reknit.table.schema import SchemaLike


def examine_partly(
    grid: Grid,
    frame: pd.DataFrame,
    schema: SchemaLike,
    protocol: str,
    scope: Mask,
    rate: float,
    mechanism: str,
    weights: Floats | None,
    shape: str,
    rng: np.random.Generator,
) -> tuple[Mask, Mask]:
    """The hidden cells, and the columns that they depend on. `rate` counts patients."""
    skipped = protocol_cells(frame, schema, protocol) & scope
    patients = number_mouths(frame, schema)
    if weights is None:
        driving = skipped if mechanism == "mnar" else ~skipped & grid.informative
        weights = (driving & (mechanism != "mcar")).astype(np.float64)
    else:
        check_weights(grid, weights, np.atleast_2d(skipped.any(0)), mechanism)
    # A mean and not a sum, so that a patient with fewer teeth is not taken for an average one.
    totals = np.bincount(patients, (standardise(grid.values) * weights).sum(1))
    counts = np.bincount(patients, (grid.observed & (weights != 0)).sum(1))
    score = standardise(totals / counts.clip(1))
    if mechanism != "mcar" and not score.any():
        raise no_driver()
    at_stake = skipped & grid.observed
    able, wanted = np.unique(patients[at_stake.any(1)]), round(rate * len(score))
    if wanted > len(able):
        raise out_of_reach(rate, len(able) / len(score), "patients", "choose another protocol")
    chosen = able[np.argsort(-urgency(score[able], shape, rng))[:wanted]]
    return at_stake & np.isin(patients, chosen)[:, None], np.asarray(weights.any(0))
