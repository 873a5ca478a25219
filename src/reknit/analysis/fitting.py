"""Fit one regression to one imputation, or say why it has no estimate."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS

from reknit.analysis.matrices import INTERCEPT
from reknit.analysis.pooling import complete_df
from reknit.arrays import Floats
from reknit.errors import ReknitError

COLLINEAR = 1e-7  # the share of a column's length that the columns before it leave unexplained
SETTLED = 0.01  # the most that a further Newton step may move any row's linear predictor


class Fit(NamedTuple):
    estimates: "pd.Series[float]"
    variances: "pd.Series[float]"
    df_complete: float
    dispersion: float = 1.0  # the variance of a Poisson outcome, over that which the model assumes


def fit(family: str, rows: pd.DataFrame, matrix: pd.DataFrame) -> Fit:
    names, predictors = matrix.columns, matrix.to_numpy()
    if "group" in rows and rows["group"].is_unique:
        rows = rows.drop(columns="group")
    if family == "cox":
        if "group" in rows:
            raise ReknitError(
                "Cox regression here needs one row for each patient. For rows in groups, fit with "
                "`cluster()` in R's coxph, and pool there."
            )
        predictors = predictors - matrix.groupby(rows["stratum"]).transform("mean").to_numpy()
        if not rows["event"].any():
            raise ReknitError("no row analysed has the event. Check the outcome.")
    if "group" in rows and rows["group"].nunique() <= len(names):
        raise ReknitError("there are no more groups than coefficients. Use fewer terms.")
    if len(predictors) <= len(names):
        raise ReknitError(
            f"{len(predictors)} rows cannot fit {len(names)} coefficients. Use fewer terms."
        )
    # Scaled columns make the tolerances mean the same in any unit.
    sizes = np.sqrt(np.mean(matrix.to_numpy() ** 2, axis=0)).clip(1e-300)
    unexplained = np.abs(np.diag(np.linalg.qr(predictors / sizes, mode="r")))
    if (redundant := unexplained < COLLINEAR * len(predictors) ** 0.5).any():
        raise ReknitError(
            f"{names[redundant][0]!r} is constant, or collinear with the terms before it, so its "
            "effect cannot be told from theirs. Remove a term, or merge a rare level with another."
        )
    scales = predictors.std(0) if family == "cox" else sizes
    with warnings.catch_warnings(action="ignore"):  # the checks here replace statsmodels' own
        try:
            result = _fit(family, rows, predictors / scales)
        except ValueError:
            raise _unsettled(None) from None
        if family != "linear":
            _check_settled(result, names)
        dispersion = result.pearson_chi2 / result.df_resid if family == "poisson" else 1.0
        estimates, errors = (
            pd.Series(part / scales, names) for part in (result.params, result.bse)
        )
    return Fit(estimates, errors**2, complete_df(result), dispersion)


def _fit(family: str, rows: pd.DataFrame, predictors: Floats) -> Any:
    values, offset, strata = (rows[name].to_numpy() for name in ("outcome", "offset", "stratum"))
    if family == "cox":
        model = PHReg(values, predictors, rows["event"], strata=strata, offset=offset, ties="efron")
        # Plain Newton steps overshoot on a strong effect of a rare exposure.
        return model.fit(method="minimize", min_method="trust-exact", gtol=1e-9)
    options: dict[str, Any] = {}
    if "group" in rows:
        options = {"cov_type": "cluster", "cov_kwds": {"groups": rows["group"]}, "use_t": True}
    if family == "linear":
        return OLS(values - offset, predictors).fit(**options)
    distribution = families.Binomial() if family == "logistic" else families.Poisson()
    model = GLM(values, predictors, distribution, offset=offset)
    return model.fit(scale="X2" if family == "quasipoisson" and not options else None, **options)


def _check_settled(result: Any, names: "pd.Index[str]") -> None:
    """Under separation the likelihood levels off, but each step still moves the estimate."""
    model, estimates = result.model, result.params
    if isinstance(model, GLM):  # its own Hessian is NaN where a probability rounds to 0 or 1
        information = (model.exog.T * model.family.variance(result.mu)) @ model.exog
        slope = model.exog.T @ (model.endog - result.mu)
    else:
        information, slope = -model.hessian(estimates), model.score(estimates)
    if not np.isfinite(information + slope).all():
        raise _unsettled(None)
    step = np.linalg.lstsq(information, slope, rcond=1e-15)[0]
    moved = model.exog @ step
    if not (np.abs(moved).max() < SETTLED and getattr(result, "converged", True)):
        raise _unsettled(names[int(np.argmax(np.abs(step) * (names != INTERCEPT)))])


def _unsettled(term: str | None) -> ReknitError:
    culprit = "a term" if term is None else repr(term)
    return ReknitError(
        f"the model did not converge. The usual cause is separation: {culprit} predicts some "
        "rows' outcome perfectly, so its estimate is infinite. Merge rare levels, or remove it."
    )
