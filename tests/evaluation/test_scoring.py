import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from reknit import scoring


def test_kappa_is_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=200)
    filled = (truth + rng.integers(-1, 3, 200)).clip(0, 4)
    expected = cohen_kappa_score(truth, filled, weights="quadratic")
    assert scoring.quadratic_kappa(truth, filled) == pytest.approx(expected)
    assert np.isnan(scoring.quadratic_kappa([1, 1], [1, 1]))


def test_distances_are_scipys():
    first, second = np.random.default_rng(0).normal([[0], [1]], size=(2, 100))
    expected = stats.wasserstein_distance(first, second)
    assert scoring.wasserstein(first, second) == pytest.approx(expected)
    expected = stats.energy_distance(first, second) ** 2
    assert scoring.energy_distance(first[:, None], second[:, None]) == pytest.approx(expected)
    assert scoring.total_variation([0, 0, 1, 2], [0, 1, 1, 1]) == 0.5
