import pandas as pd
import pytest

from reknit.studies.emergency_cohort import emergency_cohort


@pytest.mark.parametrize("cohort", ["periodontal", "periodontal-paper", "emergency", "vitals"])
def test_writes_a_seeded_cohort_with_gaps(run, tmp_path, cohort):
    for name, seed in zip("abc", (1, 1, 2), strict=True):
        options = "-o", tmp_path / f"{name}.csv", "--rows", 40, "--seed", seed
        assert run("simulate", cohort, *options)[0] == 0
    first, same, other = (pd.read_csv(tmp_path / f"{name}.csv") for name in "abc")
    assert len(first) == 40
    assert first.isna().any().any()
    assert first.equals(same)
    assert not first.equals(other)


def test_the_emergency_cohort_resembles_the_papers():
    cohort = emergency_cohort()
    counts, scores = cohort.diagnosis.value_counts(), cohort.drop(columns="diagnosis")
    assert scores.shape == (16_000, 15)
    assert len(counts) == pytest.approx(200, abs=5)
    assert counts.max() > 100 * counts.min()
    assert len(cohort.dropna()) == pytest.approx(9_834, abs=300)
    assert (((scores - scores.mean()) / scores.std()).abs() > 5).sum().sum() > 100
