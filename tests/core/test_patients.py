import numpy as np
import pandas as pd
import pytest
from tables import with_gaps

from reknit import Imputer

RNG = np.random.default_rng(0)
PATIENT = RNG.permutation(np.repeat(np.arange(120), 5))
TRUTH = pd.DataFrame(
    {
        "who": PATIENT,
        "age": RNG.integers(20, 90, 120)[PATIENT] * 1.0,
        "blood": RNG.choice(["A", "B", "O"], 120)[PATIENT],
        "weight": (RNG.normal(75, 12, 120)[PATIENT] + RNG.normal(0, 2, 600)).round(1),
        "fell": (RNG.random(600) < 0.02) * 1.0,
    }
)
TABLE = with_gaps(TRUTH, 0.3, keep=("who",))
TABLE.loc[PATIENT < 10, ["age", "blood"]] = np.nan


@pytest.fixture(scope="module")
def imputer():
    return Imputer(schema={"group": "who"}).fit(TABLE)


def test_a_patient_level_column_gets_one_value_per_patient(imputer):
    assert [c.name for c in imputer.plan_.columns if c.per_patient] == ["age", "blood"]
    shifted = imputer.sample(TABLE, 1, delta={"age": 2.5})
    for filled in (imputer.transform(TABLE), *imputer.sample(TABLE, 2), *shifted):
        assert (filled.groupby("who")[["age", "blood"]].nunique(dropna=False) == 1).all(axis=None)
        assert filled.notna().all(axis=None)


def test_other_rows_inform_the_fill(imputer):
    misses = (imputer.transform(TABLE)["weight"] - TRUTH["weight"])[TABLE["weight"].isna()]
    assert np.sqrt((misses**2).mean()) < 4.5


def test_quality_is_not_flattered_by_copies(imputer):
    assert imputer.quality_.loc["age", "ratio"] > 0.8


def test_a_patients_drawn_rows_resemble_each_other():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(150), 4)
    level = 10 * rng.normal(size=150)[patient] + 2 * rng.normal(size=600)
    table = pd.DataFrame({"pid": patient, "visit": [1, 2, 3, 4] * 150, "level": level})
    table.loc[patient < 40, "level"] = np.nan
    drawn = Imputer(schema={"group": "pid"}).fit(table).sample(table, 1)[0]
    by_patient = drawn[patient < 40].groupby("pid")["level"]
    assert by_patient.mean().std() > 2 * by_patient.std().mean()
