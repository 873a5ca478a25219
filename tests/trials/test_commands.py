"""Assumptions and deltas from the command line, and what the outputs say of them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

JUMP = "--assumption", "jump-to-reference"
FORMULA = "--formula", "score ~ arm * C(week)"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A long file. The drug adds 10, and a third of the patients have no row at week 8."""
    monkeypatch.chdir(tmp_path)
    patient, week = np.repeat(np.arange(60), 3), np.tile([2, 4, 8], 60)
    table = pd.DataFrame({"patient_id": patient, "week": week})
    table["arm"] = np.where(patient % 2, "drug", "placebo")
    table["score"] = np.random.default_rng(0).normal(20 + 10 * (patient % 2)).round(1)
    table[(week < 8) | (patient % 3 > 0)].to_csv("trial.csv", index=False)
    (tmp_path / "trial.toml").write_text('[trial]\narm = "arm"\nreference = "placebo"\n')
    return "trial.csv", "--schema", "trial.toml", "--method", "mice", "--imputations", 3


def methods(path):
    return json.loads(Path(path).read_text())["methods"]


def test_impute_adds_the_visits_and_says_what_it_assumed(run, files):
    options = "-o", "out.csv", "--report", "out.json", "--delta", "score:placebo=-5"
    status, printed = run("impute", *files, *JUMP, *options)
    assert status == 0, printed
    added = pd.read_csv("out.csv").query("`.imp` > 0 and week == 8 and patient_id % 3 == 0")
    assert len(added) == 60
    assert added.groupby("arm").score.mean().to_numpy() == pytest.approx([20, 15], abs=1.5)
    text = methods("out.json")
    assert "score was imputed under jump to reference" in text and "-5.0 for placebo" in text
    assert "We assumed that values were missing at random" not in text


def test_analyse_and_tipping_follow_the_assumption(run, files):
    status, printed = run("analyse", *files, *FORMULA, *JUMP, "--report", "out.json")
    assert status == 0, printed
    assert "20 missed visits" in printed and "as missing at random" not in printed
    assert "weakened" not in printed
    text = methods("out.json")
    assert "jump to reference" in text and "Assuming that" not in text

    def at_no_delta(*assumption):
        options = "--column", "score", "--deltas", "1", "--where", "arm == 'drug'", "--json"
        formula = "--formula", "score ~ I(arm == 'drug')"
        status, printed = run("tipping", *files, *formula, *options, *assumption)
        assert status == 0, printed
        return json.loads(printed)["deltas"][0]["estimate"]

    assert at_no_delta() - at_no_delta(*JUMP) == pytest.approx(10 / 9, abs=0.2)


def test_an_assumption_that_would_do_nothing_is_refused(run, files):
    status, printed = run("impute", "trial.csv", "-o", "out.csv", *JUMP)
    assert status and "Add --imputations" in printed
    status, printed = run("analyse", *files, "--formula", "week ~ arm", "--family", "linear", *JUMP)
    assert status and "would not bear on" in printed
