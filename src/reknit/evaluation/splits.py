"""Choose test rows, keeping each patient's rows together."""

import numpy as np

from reknit.arrays import Mask
from reknit.errors import ReknitError
from reknit.evaluation.trial import Truth


def choose_test_rows(truth: Truth, share: float, rng: np.random.Generator) -> Mask:
    patients = truth.plan.patients(truth.frame)
    count = int(patients.max()) + 1
    if count < 2:
        raise ReknitError("A split needs two patients or more. Give a larger table.")
    return np.isin(patients, rng.permutation(count)[: np.clip(round(share * count), 1, count - 1)])
