"""The left side of a formula, and the family of regression that suits it."""

import ast
from typing import Any

import numpy as np
import pandas as pd

from reknit.analysis.variables import Factor, Variables
from reknit.arrays import Floats
from reknit.errors import ReknitError, nearest

# By family, what the exponential of a coefficient is.
RATIOS = {
    "linear": None,
    "logistic": "odds_ratio",
    "poisson": "rate_ratio",
    "quasipoisson": "rate_ratio",
    "cox": "hazard_ratio",
}
_OTHER_NAMES = {"gaussian": "linear", "ols": "linear", "binomial": "logistic", "logit": "logistic"}
_HAPPENED = {"yes", "y", "true", "t", "event", "dead", "died", "death", "deceased"}
Response = tuple[str, str, dict[str, Floats]]  # the family, its meaning in words, and its values


def read_outcome(node: ast.expr, variables: Variables, family: str | None) -> Response:
    """With no `family`, Surv() means Cox, labels or two values logistic, and numbers linear."""
    if family is not None:
        family = _OTHER_NAMES.get(family.lower(), family.lower())
        if family not in RATIOS:
            raise ReknitError(f"Unknown family {family!r}. {nearest(family, RATIOS)}")
    name = variables.spelling.show(node)
    match node:
        case ast.Call(ast.Name("Surv"), [time, event], []) if family in (None, "cox"):
            return _survival(time, event, variables)
        case ast.Call(ast.Name("I"), [ast.Compare() | ast.BoolOp() as condition], []):
            return read_outcome(condition, variables, family)
        case ast.BinOp():
            raise ReknitError(f"A model has one outcome. For arithmetic, write I({name}).")
    if family == "cox" or name.startswith("Surv("):
        raise ReknitError('The family "cox" goes with an outcome of the form Surv(time, event).')
    factor = variables.factor(node)
    if factor.ndim != 1:
        raise ReknitError(f"The outcome {name!r} has several columns. Give one.")
    levels = _levels(factor)
    if len(levels) < 2:
        raise ReknitError(f"The outcome {name!r} does not vary. Choose another.")
    labelled = isinstance(factor, pd.Categorical) or len(levels) == 2
    family = family or ("logistic" if labelled else "linear")
    if family == "logistic":
        if len(levels) > 2:
            raise ReknitError(
                f"Logistic regression needs an outcome with two values, and {name!r} has "
                f"{len(levels):,}. Give a condition, such as I(grade >= 2) or I(ward == 'east')."
            )
        return family, _event(name, factor, levels[1]), {"outcome": _indicator(factor, levels[1])}
    if isinstance(factor, pd.Categorical):
        if pd.to_numeric(pd.Series(levels), errors="coerce").isna().any():
            raise ReknitError(
                f"The outcome {name!r} holds labels, and {family} regression needs numbers. Use "
                "the logistic family, or a condition such as I(smoker == 'yes')."
            )
        factor = variables.numbers(node)
    if family != "linear" and ((factor < 0) | (factor % 1 > 0)).any():
        raise ReknitError(
            f"Poisson regression needs counts, and {name!r} has negative values or fractions. For "
            "a rate, give the count, and add offset(log(time)) to the terms."
        )
    return family, name, {"outcome": factor}


def _survival(time: ast.expr, event: ast.expr, variables: Variables) -> Response:
    times, status = variables.numbers(time), variables.factor(event)
    time_name, name = variables.spelling.show(time), variables.spelling.show(event)
    if (times < 0).any():
        raise ReknitError(f"The times in {time_name!r} must not be negative. Correct them.")
    levels = _levels(status)
    spelt = [f"{level:g}" if isinstance(level, float) else level.casefold() for level in levels]
    if spelt in (["1"], ["0", "1"], ["1", "2"]):
        spelt = [""] * (len(levels) - 1) + ["event"]
    happened = [level for level, word in zip(levels, spelt, strict=True) if word in _HAPPENED]
    if len(happened) != 1 or len(levels) > 2:
        raise ReknitError(
            f"Cannot tell which rows of {name!r} are events. Code them 1, and censored rows 0, or "
            "give a condition, as in Surv(days, status == 'relapsed')."
        )
    meaning = f"{time_name} until {_event(name, status, happened[0])}"
    return "cox", meaning, {"outcome": times, "event": _indicator(status, happened[0])}


def _levels(factor: Factor) -> list[Any]:
    if isinstance(factor, pd.Categorical):
        return factor.remove_unused_categories().categories.tolist()
    return np.unique(factor[~np.isnan(factor)]).tolist()


def _event(name: str, factor: Factor, level: str | float) -> str:
    if isinstance(factor, pd.Categorical):
        return f"{name} = {level}"
    return name if set(name) & set("<=>") else f"{name} = {level:g}"


def _indicator(factor: Factor, level: str | float) -> Floats:
    return np.where(pd.isna(factor), np.nan, factor == level)
