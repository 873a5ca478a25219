import numpy as np
import pytest
from sklearn.datasets import load_digits, load_sample_image

import reknit


@pytest.fixture(scope="session")
def digits():
    # In their own order, the last digits come from other writers than the first.
    return np.random.default_rng(0).permutation(load_digits().images)


@pytest.fixture(scope="session")
def digit_model(digits):
    return reknit.ImageImputer(steps=150).fit(digits[:1500])


@pytest.fixture(scope="session")
def photograph():
    return np.ascontiguousarray(load_sample_image("flower.jpg")[100:300:2, 200:420:2])


@pytest.fixture(scope="session")
def photograph_model(photograph):
    return reknit.ImageImputer(steps=30).fit(photograph)
