"""Fit one regression to one imputation, or say why it has no estimate."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import WLS

from reknit.analysis import likelihoods
from reknit.analysis.matrices import INTERCEPT, Rows, coefficient_names
from reknit.analysis.mixed import fit_mixed
from reknit.analysis.survey import sums_by
from reknit.arrays import Floats
from reknit.errors import ReknitError
from reknit.table.formulas import AnalysisModel

COLLINEAR = 1e-7  # the share of a column's length that the columns before it leave unexplained
SETTLED = 0.01  # the most that a further Newton step may move any row's linear predictor


class Fit(NamedTuple):
    estimates: Floats
    covariance: Floats
    df_complete: Floats  # for each coefficient
    dispersion: float = 1.0  # the variance of a Poisson outcome, over that which the model assumes
    variances: Mapping[str, float] = {}  # of a mixed model's random effects


def fit(model: AnalysisModel, rows: Rows) -> Fit:
    names = coefficient_names(model)
    # Scaled columns make the tolerances mean the same in any unit.
    predictors, scales = _scaled(model, rows, names)
    rows = rows._replace(predictors=predictors)
    with warnings.catch_warnings(action="ignore"):  # the checks here replace statsmodels' own
        try:
            found = Fit(*fit_mixed(model, rows)) if model.random else _fit(model, rows, names)
        except ReknitError:
            raise
        except ValueError:
            raise _unsettled(None) from None
    if model.family == "multinomial":
        scales = np.tile(scales, len(model.classes) - 1)
    scales = np.r_[scales, np.ones(len(names) - len(scales))]
    return found._replace(
        estimates=found.estimates / scales, covariance=found.covariance / np.outer(scales, scales)
    )


def _scaled(model: AnalysisModel, rows: Rows, names: list[str]) -> tuple[Floats, Floats]:
    """The predictors at unit size, and their sizes. Refuses what cannot be estimated."""
    predictors, n_rows = rows.predictors, len(rows.outcome)
    if n_rows <= len(names):
        raise ReknitError(f"{n_rows} rows cannot fit {len(names)} coefficients. Use fewer terms.")
    if model.family == "cox" and not rows.outcome[:, -1].any():
        raise ReknitError("no row analysed has the event. Check the outcome.")
    if len(np.unique(rows.outcome)) < len(model.classes):
        raise ReknitError("a level of the outcome has no row. Merge a rare level with another.")
    if rows.robust and not rows.surveyed and rows.sample.df < len(names):
        raise ReknitError("there are no more groups than coefficients. Use fewer terms.")
    sizes = np.sqrt(np.mean(predictors**2, axis=0)).clip(1e-300)
    compared = predictors
    if model.family in ("cox", "ordinal"):  # a baseline takes up each stratum's mean
        n_strata = rows.strata.max() + 1
        means = sums_by(rows.strata, predictors, n_strata) / np.bincount(rows.strata)[:, None]
        compared = predictors - means[rows.strata]
    unexplained = np.abs(np.diag(np.linalg.qr(compared / sizes, mode="r")))
    if len(redundant := np.flatnonzero(unexplained < COLLINEAR * n_rows**0.5)):
        raise ReknitError(
            f"{names[redundant[0]]!r} is constant, or collinear with the terms before it, so its "
            "effect cannot be told from theirs. Remove a term, or merge a rare level with another."
        )
    if model.family == "cox":
        predictors, sizes = compared, compared.std(0)
    return predictors / sizes, sizes


def _fit(model: AnalysisModel, rows: Rows, names: list[str]) -> Fit:
    n_rows, sample = len(rows.outcome), rows.sample
    weights = sample.weights / sample.weights.mean()
    maximise = _generalised if model.family in ("linear", "logistic", "poisson") else _other
    estimates, scores, information, dispersion = maximise(model, rows, weights)
    if model.family != "linear":
        n_sets = len(model.classes) - 1 if model.family == "multinomial" else 1
        _check_settled(rows.predictors, n_sets, scores.sum(0), information, names)
    covariance = np.asarray(np.linalg.inv(information), dtype=float)
    n_units = rows.outcome[:, -1].sum() if model.family == "cox" else n_rows
    df = max(n_units - len(names), 1)
    if rows.robust:
        covariance, df = covariance @ sample.covariance(scores) @ covariance, max(sample.df, 1)
        if not rows.surveyed:  # the usual corrections for few groups: R's for Cox, else Stata's
            cox = model.family == "cox"
            covariance *= df / (df + 1) if cox else (n_rows - 1) / (n_rows - len(names))
    elif model.family == "linear" or model.overdispersed:
        covariance *= dispersion
    unheeded = model.family == "poisson" and not (model.overdispersed or rows.robust)
    return Fit(estimates, covariance, np.full(len(names), float(df)), dispersion if unheeded else 1)


def _generalised(
    model: AnalysisModel, rows: Rows, weights: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """The estimates, each row's score, the information and the dispersion."""
    values, predictors = rows.outcome[:, 0], rows.predictors
    if model.family == "linear":
        result = WLS(values - rows.offset, predictors, weights).fit()
        residuals, variances = result.resid, 1.0
    else:
        family = families.Binomial() if model.family == "logistic" else families.Poisson()
        result = GLM(values, predictors, family, offset=rows.offset, var_weights=weights).fit()
        if not result.converged:
            raise _unsettled(None)
        residuals, variances = values - result.mu, family.variance(result.mu)
    # GLM's own Hessian is NaN where a probability rounds to 0 or 1.
    information = (predictors.T * weights * variances) @ predictors
    dispersion = np.sum(weights * residuals**2 / variances) / result.df_resid
    return result.params, predictors * (weights * residuals)[:, None], information, dispersion


def _other(
    model: AnalysisModel, rows: Rows, weights: Floats
) -> tuple[Floats, Floats, Floats, float]:
    likelihood: likelihoods.Weighted
    classes = rows.outcome[:, 0].astype(int)
    if model.family == "cox":
        likelihood = likelihoods.Cox(
            rows.outcome, rows.predictors, rows.offset, rows.strata, weights
        )
    elif model.family == "ordinal":
        likelihood = likelihoods.Ordinal(classes, rows.predictors, rows.offset, weights)
    else:
        likelihood = likelihoods.Multinomial(classes, rows.predictors, weights)
    estimates = likelihood.maximum()
    return estimates, *likelihood.at(estimates)[1:], 1.0


def _check_settled(
    predictors: Floats, n_sets: int, slope: Floats, information: Floats, names: list[str]
) -> None:
    """Under separation the likelihood levels off, but each step still moves the estimate."""
    if not np.isfinite(information + slope).all():
        raise _unsettled(None)
    step, width = np.linalg.lstsq(information, slope, rcond=1e-15)[0], predictors.shape[1]
    if not np.abs(predictors @ step[: n_sets * width].reshape(n_sets, width).T).max() < SETTLED:
        is_slope = [not name.endswith(INTERCEPT) for name in names[: n_sets * width]]
        raise _unsettled(names[int(np.argmax(np.abs(step[: len(is_slope)]) * is_slope))])


def _unsettled(term: str | None) -> ReknitError:
    culprit = "a term" if term is None else repr(term)
    return ReknitError(
        f"the model did not converge. The usual cause is separation: {culprit} predicts some "
        "rows' outcome perfectly, so its estimate is infinite. Merge rare levels, or remove it."
    )
