"""Draws that do not follow a declared analysis say so."""

import json

import numpy as np
import pandas as pd
import pytest

import reknit
from reknit.imputers.compatibility import follows, weakening

CURVED = "sbp ~ arm * visit + log(pulse) + C(arm)"
FIXED = "score ~ age * arm"


@pytest.fixture(scope="module")
def visits():
    rng, (patient, visit) = np.random.default_rng(0), np.divmod(np.arange(180), 3)
    age, score = rng.normal(60, 9, (2, 60)).round()
    age[:9] = np.nan
    fixed = {"arm": np.arange(60) % 2, "age": age, "score": score}
    table = pd.DataFrame(fixed).iloc[patient].reset_index(drop=True)
    pulse = np.where(rng.random(180) < 0.2, np.nan, rng.normal(70, 9, 180).round())
    return table.assign(patient_id=patient, visit=visit, pulse=pulse, sbp=rng.normal(130, 9, 180))


def test_over_time_only_a_formula_of_fixed_columns_is_followed(visits):
    imputer = reknit.Imputer(schema={"analysis": [CURVED, FIXED]}).fit(visits)
    assert follows(imputer, FIXED) and not follows(imputer, CURVED)
    (sentence,) = weakening(imputer, [CURVED, FIXED], ["pulse", "age"])
    assert "so log(pulse) may be weakened" in sentence
    assert not weakening(imputer, [CURVED], ["age"])


def test_the_terminal_and_the_methods_paragraph_say_it(run, visits, tmp_path):
    visits[::3].to_csv(source := tmp_path / "in.csv", index=False)
    outputs = "-o", tmp_path / "out.csv", "--report", tmp_path / "out.json"
    options = "--method", "mice", "--imputations", 2, "--analysis", FIXED
    printed = " ".join(run("impute", source, *outputs, *options)[1].split())
    methods = str(json.loads((tmp_path / "out.json").read_text())["methods"])
    for text in (printed, methods):
        assert "age:arm may be weakened" in text and "compatible" not in text
