import numpy as np
import pytest
from tables import clinic, with_gaps

import reknit
from reknit.studies.periodontal_cohort import periodontal_cohort

SCHEMA = {
    "constraints": ["dbp < sbp"],
    "columns": {"packs": {"applies_if": 'smoker == "yes"'}, "sbp": {"min": 40, "max": 300}},
}


@pytest.fixture(scope="session")
def ward():
    """Gaps that can be filled well, badly and not at all."""
    table, rng = clinic(600), np.random.default_rng(1)
    table["packs"] = np.where(table.smoker == "yes", rng.integers(1, 40, 600), np.nan)
    table["note"] = [f"seen by doctor Quill{number} at night" for number in range(600)]
    return with_gaps(table, 0.15, keep=("patient_id", "age"))


@pytest.fixture(scope="session")
def ward_imputer(ward):
    return reknit.Imputer(schema=SCHEMA, random_state=7).fit(ward)


@pytest.fixture(scope="session")
def ward_report(ward, ward_imputer):
    return reknit.report(ward, ward_imputer, m=20)


@pytest.fixture(scope="session")
def mouths():
    cohort = periodontal_cohort(60, gaps=0.2)
    return cohort.filter(regex=r"^(patient_id|age|(pd|cal)_t(03|08|14|19|30)_.*)$")


@pytest.fixture(scope="session")
def mouths_imputer(mouths):
    return reknit.Imputer().fit(mouths)


@pytest.fixture(scope="session")
def mouths_report(mouths, mouths_imputer):
    return reknit.report(mouths, mouths_imputer, patient_data=True)


@pytest.fixture(scope="session")
def comparison():
    return reknit.compare(clinic(150), ["mean", "linear", "knn"], rates=[0.1, 0.3], repeats=3)
