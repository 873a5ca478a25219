import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from tables import clinic

import reknit
from reknit import ReknitError

ESTIMATES, VARIANCES = [13, 14, 15, 16, 17], [3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("df_complete", "df", "fmi"), [(None, 28.444444, 0.414753), (20, 8.144961, 0.487158)]
)
def test_the_worked_example(df_complete, df, fmi):
    row = reknit.pool(ESTIMATES, VARIANCES, df_complete=df_complete).iloc[0]
    expected = [15, 8**0.5, df, fmi, df_complete or np.inf]
    assert row[["estimate", "std_error", "df", "fmi", "df_complete"]].tolist() == pytest.approx(
        expected, abs=1e-6
    )
    assert row["m_needed"] == np.ceil(100 * fmi)


@pytest.mark.filterwarnings("error")
def test_no_variance_between_or_within_imputations():
    same = reknit.pool([0.1] * 3, [4] * 3).iloc[0]
    assert (same.df, same.fmi, same.high) == (np.inf, 0, pytest.approx(0.1 + 2 * 1.959964))
    assert reknit.pool([0.1] * 3, [4] * 3, 20).df.item() == pytest.approx(20 * 21 / 23)
    exact = reknit.pool([1, 2, 3], [0, 0, 0], 20).iloc[0]
    assert (exact.df, exact.fmi) == (2, 1)
    assert reknit.pool([0, 0], [0, 0]).iloc[0][["low", "high"]].tolist() == [0, 0]


def test_results_series_frames_and_covariances_agree():
    fits = [smf.ols("sbp ~ age + ward", clinic(50, seed)).fit() for seed in range(4)]
    pooled = reknit.pool(fit for fit in fits)
    assert pooled.index.tolist() == fits[0].params.index.tolist()
    assert (pooled.df_complete == 46).all()
    points = [fit.params for fit in fits]
    for estimates, variances in [
        (points, [fit.bse[::-1] ** 2 for fit in fits]),
        (points, [fit.cov_params() for fit in fits]),
        (pd.DataFrame(points), np.array([fit.bse**2 for fit in fits])),
    ]:
        pd.testing.assert_frame_equal(reknit.pool(estimates, variances, 46), pooled)


def test_events_and_clusters_set_the_degrees_of_freedom():
    tables = [clinic(60, seed).assign(died=np.arange(60) % 3 == 0) for seed in range(2)]
    cox = reknit.pool(sm.PHReg(t.age, t[["sbp"]], t.died * 1).fit() for t in tables)
    assert cox.df_complete.to_dict() == {"sbp": 19}
    gee = reknit.pool(smf.gee("sbp ~ age", np.arange(60) // 5, t).fit() for t in tables)
    assert (gee.df_complete == 11).all()


def test_a_multinomial_model_has_a_row_for_each_outcome_and_term():
    fits = [smf.mnlogit("stage ~ sbp", clinic(200, seed)).fit(disp=0) for seed in range(2)]
    expected = (fits[0].params.loc["sbp", 2] + fits[1].params.loc["sbp", 2]) / 2
    assert reknit.pool(fits).estimate[(2, "sbp")] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0], [1.0]), "One filled table"),
        ((smf.ols("sbp ~ age", clinic(20)).fit(),), "One filled table"),
        ((ESTIMATES,), "with their variances"),
        (([clinic(5), clinic(5)],), "pool_regression"),
        ((ESTIMATES, VARIANCES[:4]), "one variance for each"),
        (([1, np.nan], [1, 1]), "missing or infinite"),
        (([1, 2], [1, -1]), "negative"),
        (([{"a": 1}, {"b": 1}], [[1], [1]]), "same levels"),
        ((ESTIMATES, VARIANCES, 0), "positive"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(ReknitError, match=message):
        reknit.pool(*arguments)


def test_pooling_does_not_load_torch():
    code = "import sys, reknit, reknit.analysis; reknit.pool; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
