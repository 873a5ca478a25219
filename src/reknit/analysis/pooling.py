"""Combine one analysis of each imputation: Rubin's rules, Barnard-Rubin degrees of freedom."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from reknit.errors import ReknitError, listing
from reknit.settings import check_level

ONE_TABLE = (
    "One filled table cannot be pooled: it treats guesses as measurements, so its standard errors "
    "are too small and its effects can be biased. Draw several with `reknit impute IN -o STACK "
    "--imputations 20` or `Imputer.sample`."
)


def pool(
    estimates: Iterable[Any],
    variances: Iterable[Any] | None = None,
    df_complete: float | None = None,
    *,
    level: float = 0.95,
) -> pd.DataFrame:
    """Pool the results of one analysis, run on each of m imputations.

    Parameters
    ----------
    estimates
        m fitted statsmodels results. Or m estimates, each a number, an array or a Series.
    variances
        With plain estimates, their squared standard errors or their covariance matrices.
    df_complete
        The degrees of freedom that the analysis would have without gaps. By default that of the
        results, and infinite for plain estimates.
    level
        The confidence level.

    Returns
    -------
    One row per term: estimate, std_error, the interval's low and high, p, df, fmi (the fraction of
    missing information), df_complete, m, and m_needed (one imputation for each 1% of fmi).
    """
    check_level(level)
    listed = _by_imputation(estimates)
    if len(listed) < 2:
        raise ReknitError(ONE_TABLE)
    if variances is None:
        results = map(_read_result, listed)
        listed, variances, degrees = map(list, zip(*results, strict=True))
        df_complete = min(degrees) if df_complete is None else df_complete
    df_complete = np.inf if df_complete is None else df_complete
    if not isinstance(df_complete, Real) or not df_complete > 0:
        raise ReknitError("df_complete must be a positive number, such as rows less coefficients.")
    points, spreads = _aligned(listed, _by_imputation(variances))
    return _rubin(points, spreads, float(df_complete), level)


def _by_imputation(values: Any) -> list[Any]:
    if isinstance(values, pd.DataFrame):
        return [row for _, row in values.iterrows()]
    return list(values) if isinstance(values, Iterable) else [values]


def _read_result(result: Any) -> tuple["pd.Series[float]", "pd.Series[float]", float]:
    if not (hasattr(result, "params") and hasattr(result, "bse")):
        raise ReknitError(
            f"Expected fitted statsmodels results, but got {type(result).__name__}. Give estimates "
            "with their variances, or tables to reknit.analysis.pool_regression."
        )
    optimiser = getattr(result, "mle_retvals", None) or {}
    if not (getattr(result, "converged", True) and optimiser.get("converged", True)):
        raise ReknitError(
            "A model did not converge, so it cannot be pooled. Simplify it and refit."
        )
    points, errors, model = result.params, result.bse, getattr(result, "model", None)
    if np.ndim(points) == 2:  # a multinomial model has a column for each outcome
        points, errors = pd.DataFrame(points).unstack(), pd.DataFrame(errors).unstack()
    elif not isinstance(points, pd.Series):
        names = getattr(model, "exog_names", None) or []
        points = pd.Series(points, index=names if len(names) == len(points) else None)
    variances = pd.Series(np.square(np.asarray(errors)), index=points.index)
    return points, variances, complete_df(result)


def complete_df(result: Any) -> float:
    """A statsmodels result's degrees of freedom. Events or clusters count where rows do not."""
    model: Any = getattr(result, "model", None)
    if hasattr(model, "status"):
        return max(float(np.sum(model.status)) - len(result.params), 1)
    if hasattr(model, "num_group"):
        return max(model.num_group - 1.0, 1)
    return float(getattr(result, "df_resid_inference", getattr(result, "df_resid", np.inf)))


def _as_terms(value: Any, names: "pd.Index[Any] | None" = None) -> "pd.Series[float]":
    if np.ndim(value) == 2 and names is not None and np.shape(value) == (len(names), len(names)):
        return pd.Series(np.diag(value), index=getattr(value, "index", names), dtype=float)
    if isinstance(value, pd.Series | Mapping):
        return pd.Series(value, dtype=float)
    return pd.Series(np.atleast_1d(value), index=names, dtype=float)


def _aligned(estimates: list[Any], variances: list[Any]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both as (m, n_terms) tables, with terms matched by name."""
    try:
        points = [_as_terms(value) for value in estimates]
        spreads = [_as_terms(v, point.index) for v, point in zip(variances, points, strict=True)]
    except (TypeError, ValueError):
        raise ReknitError(
            "Give one estimate and one variance for each imputation and term, as numbers. To pool "
            "completed tables, use reknit.analysis.pool_regression."
        ) from None
    terms = points[0].index
    for other in points + spreads:
        if len(odd := terms.symmetric_difference(other.index, sort=False)):
            raise ReknitError(
                f"Not every imputation has an estimate and a variance for {listing(odd)}. Fit the "
                "same model to each, with the same levels and reference level for each label."
            )
    point, spread = (pd.DataFrame(rows).loc[:, terms] for rows in (points, spreads))
    if len(unusable := terms[~(((point + spread).abs() < np.inf) & (spread >= 0)).all()]):
        raise ReknitError(
            f"An estimate or variance of {listing(unusable)} is missing or infinite, or a "
            "variance is negative. Check that the model can be fitted to every imputation."
        )
    return point, spread


def _rubin(
    points: pd.DataFrame, variances: pd.DataFrame, df_complete: float, level: float
) -> pd.DataFrame:
    m, estimate = len(points), points.mean().to_numpy()
    within = variances.mean().to_numpy()
    between = (1 + 1 / m) * (points - points.iloc[0]).var(ddof=1).to_numpy()
    error = np.sqrt(within + between)
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.where(between > 0, between / (within + between), 0)
        observed_df = (1 - share) * df_complete * (1 - 2 / (df_complete + 3))
        # With no variance within imputations, only their number limits what is known.
        df = 1 / (share**2 / (m - 1) + np.where(share < 1, 1 / observed_df, 0))
        p = 2 * stats.t.sf(np.abs(estimate / error), df)
    fmi = share + (1 - share) * 2 / (df + 3)
    reach = stats.t.ppf((1 + level) / 2, df) * error
    pooled = {
        "estimate": estimate,
        "std_error": error,
        "low": estimate - reach,
        "high": estimate + reach,
        "p": p,
        "df": df,
        "fmi": fmi,
        "df_complete": df_complete,
        "m": m,
        "m_needed": np.where(between > 0, np.ceil(100 * fmi), 0).clip(2).astype(int),
    }
    return pd.DataFrame(pooled, index=points.columns.to_flat_index().rename("term"))
