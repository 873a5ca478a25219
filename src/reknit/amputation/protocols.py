"""Give some patients one of the partial examinations that a structure knows."""

import numpy as np
import pandas as pd

from reknit.amputation.hideable import Hideable
from reknit.amputation.scores import check_weights, no_driver, out_of_reach, standardise, urgency
from reknit.arrays import Floats, Mask
from reknit.table.schema import SchemaLike, as_schema
from reknit.table.structures import structures

PROTOCOLS = {name: own for kind in structures() for name, own in kind.protocols.items()}


def examine_partly(
    hideable: Hideable,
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
    skipped, patients = PROTOCOLS[protocol](frame, as_schema(schema))
    skipped &= scope
    if weights is None:
        driving = skipped if mechanism == "mnar" else ~skipped & hideable.informative
        weights = (driving & (mechanism != "mcar")).astype(np.float64)
    else:
        check_weights(hideable, weights, np.atleast_2d(skipped.any(0)), mechanism)
    # A mean and not a sum, so that a patient with fewer values is not taken for an average one.
    totals = np.bincount(patients, (standardise(hideable.values) * weights).sum(1))
    counts = np.bincount(patients, (hideable.observed & (weights != 0)).sum(1))
    score = standardise(totals / counts.clip(1))
    if mechanism != "mcar" and not score.any():
        raise no_driver()
    at_stake = skipped & hideable.observed
    able, wanted = np.unique(patients[at_stake.any(1)]), round(rate * len(score))
    if wanted > len(able):
        raise out_of_reach(rate, len(able) / len(score), "patients", "choose another protocol")
    chosen = able[np.argsort(-urgency(score[able], shape, rng))[:wanted]]
    return at_stake & np.isin(patients, chosen)[:, None], np.asarray(weights.any(0))
