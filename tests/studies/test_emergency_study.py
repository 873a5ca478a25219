import numpy as np
import pandas as pd
import pytest

import reknit
from reknit.studies import emergency as study
from reknit.studies.emergency_cases import Cases
from reknit.studies.emergency_cohort import emergency_cohort


@pytest.mark.parametrize("gaps", [0, 0.4])
@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_an_exam_hides_the_rate_in_rows_that_no_method_sees(rate, gaps):
    cohort = emergency_cohort(3000, gaps=gaps)
    exam = Cases.read(cohort).exam(rate, seed=0)
    assert len(exam.truth) == round(0.12 * len(cohort.dropna()))
    assert exam.cells["all"].mean() == pytest.approx(rate, abs=0.03)
    assert 0 < exam.cells["rare diagnoses"].sum() < 0.2 * exam.cells["all"].sum()
    assert exam.training.merge(pd.DataFrame(exam.truth, columns=exam.training.columns)).empty
    patterns = set(map(bytes, np.ascontiguousarray(exam.training.isna())))
    assert set(map(bytes, np.ascontiguousarray(exam.gappy.isna()))) <= patterns


def test_too_few_complete_rows_are_refused():
    with pytest.raises(reknit.ReknitError, match="100 rows"):
        Cases.read(emergency_cohort(80))


def test_an_interrupted_study_resumes(run, tmp_path, monkeypatch):
    assert len({str(setting) for setting in study.SETTINGS}) == 24
    monkeypatch.setattr(study, "QUICK_SETTINGS", study.SETTINGS[15:17])
    monkeypatch.setattr(study, "QUICK_FULL_STEPS", 3)
    sat, sit = [], study._sit

    def interrupted_once(exam, method, seed):
        sat.append(method)
        if len(sat) == 6:
            raise KeyboardInterrupt
        return sit(exam, "linear" if method == "auto" else method, seed)

    monkeypatch.setattr(study, "_sit", interrupted_once)
    emergency_cohort(300).iloc[:, :4].to_csv(data := tmp_path / "in.csv", index=False)
    options = "-o", tmp_path / "out", "--data", data, "--quick", "--trial-steps", 2
    assert run("study", "emergency", *options)[0] != 0
    status, text = run("study", "emergency", *options)
    assert status == 0
    assert len(sat) == 4 * 10 + 1
    assert "published lead does not hold" in text
    assert pd.read_csv(tmp_path / "out/rmse.csv")["50%"].notna().sum() == 10
    search = pd.read_csv(tmp_path / "out/search.csv")
    best = search.groupby(["method", "rate"]).validation_loss.idxmin()
    assert sorted(best) == list(search.index[search.chosen])
    assert len(list((tmp_path / "out").glob("*.png"))) == 2
