"""Small simulated tables that many tests use."""

import numpy as np
import pandas as pd


def clinic(n=200, seed=0):
    """A complete table with one column of each common kind, and real dependence among them."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 90, n)
    sbp = (90 + 0.7 * age + rng.normal(0, 8, n)).round()
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:04}" for number in range(n)],
            "age": age.astype(float),
            "sbp": sbp,
            "dbp": (0.6 * sbp + rng.normal(0, 4, n)).round(),
            "temperature": rng.normal(37, 0.6, n).round(1),
            "stage": np.digitize(age + rng.normal(0, 8, n), [40, 55, 70]).astype(float),
            "smoker": np.where(sbp + rng.normal(0, 8, n) > 135, "yes", "no"),
            "ward": np.array(["north", "east", "south"])[np.digitize(age, [45, 65])],
        }
    )


def with_gaps(table, rate=0.2, seed=0, keep=("patient_id",)):
    hidden = np.random.default_rng(seed + 1000).random(table.shape) < rate
    return table.mask(hidden & ~table.columns.isin(keep))
