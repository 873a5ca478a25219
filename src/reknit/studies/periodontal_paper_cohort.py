"""The simulated cohort of the periodontal paper: eight teeth, each with four measurements."""

import numpy as np
import pandas as pd

TEETH = ("UR1", "UR6", "UL1", "UL6", "LR1", "LR6", "LL1", "LL6")
MEASUREMENTS = ("ProbingDepth", "AttachmentLoss", "Furcation", "Bleeding")
TOOTH_COLUMNS = [f"{tooth}_{measurement}" for tooth in TEETH for measurement in MEASUREMENTS]


def periodontal_paper_cohort(n_rows: int = 200, seed: int = 0, gaps: float = 0.15) -> pd.DataFrame:
    """One row per patient. The only dependence is that of attachment loss on its tooth's depth.

    The share `gaps` of tooth cells is missing completely at random. The values of one seed do not
    depend on `gaps`, so 0 gives the truth.
    """
    rng = np.random.default_rng(seed)
    patients = {
        "Age": rng.integers(18, 81, n_rows),
        "Gender": rng.integers(2, size=n_rows),
        "Smoking": rng.integers(2, size=n_rows),
        "Diabetes": rng.integers(2, size=n_rows),
    }
    shape = (n_rows, len(TEETH))
    depth = rng.normal(3.5, 1, shape).clip(1)
    attachment = (rng.normal(2, 1, shape).clip(0) + depth) / 2
    furcation = rng.choice(4, shape, p=[0.6, 0.25, 0.1, 0.05])
    bleeding = rng.random(shape) < 0.6
    cells = np.stack([depth, attachment, furcation, bleeding], axis=2).reshape(n_rows, -1)
    cells[rng.random(cells.shape) < gaps] = np.nan
    return pd.DataFrame(patients).join(pd.DataFrame(cells, columns=TOOTH_COLUMNS))
