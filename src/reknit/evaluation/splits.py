"""Choose test rows, keeping each patient's rows together."""

import numpy as np

from reknit.arrays import Mask
from reknit.errors import ReknitError
from reknit.evaluation.trial import Truth
from reknit.table.patients import number_patients


def choose_test_rows(truth: Truth, share: float, rng: np.random.Generator) -> Mask:
    group = truth.plan.group
    patients = number_patients(truth.frame, [group]) if group else np.arange(len(truth.frame))
    count = int(patients.max()) + 1
    if count < 2:
        raise ReknitError("A split needs two patients or more. Give a larger table.")
    return np.isin(patients, rng.permutation(count)[: np.clip(round(share * count), 1, count - 1)])
