"""One imputation as the arrays that a regression is fitted to."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from reknit.analysis.design import StudyDesign
from reknit.analysis.survey import Survey
from reknit.arrays import Floats, Ints, Mask
from reknit.errors import ReknitError
from reknit.table.formulas import AnalysisModel, Term
from reknit.table.patients import first_rows

INTERCEPT = "Intercept"
MOST_SLIPS = 0.05  # the share of patients whose rows may disagree on a time of follow-up


class Rows(NamedTuple):
    """The rows that are analysed."""

    outcome: Floats  # a column for each of the model's outcome terms
    predictors: Floats
    offset: Floats
    strata: Ints
    random: Floats  # the columns that have random effects
    sample: Survey  # the rows' weights, and the units that are independent of each other
    robust: bool  # whether errors come from the spread between those units
    surveyed: bool
    one_per_patient: bool  # whether a patient's further rows were set aside
    n_incomplete: int


def coefficient_names(model: AnalysisModel) -> list[str]:
    names = [INTERCEPT] * _has_constant(model) + [n for term in model.terms for n in term.names]
    if model.family == "multinomial":
        return [f"{level}: {name}" for level in model.classes[1:] for name in names]
    return names + [f"{lower}|{upper}" for lower, upper in pairwise(model.classes)]


def coefficients_by_term(model: AnalysisModel) -> dict[str, list[str]]:
    classes = model.classes[1:] if model.family == "multinomial" else ()
    prefixes = [f"{level}: " for level in classes] or [""]
    return {t.name: [prefix + name for prefix in prefixes for name in t.names] for t in model.terms}


def _has_constant(model: AnalysisModel) -> bool:
    return model.intercept and model.family not in ("cox", "ordinal")


def complete_rows(model: AnalysisModel, codes: Floats) -> Mask:
    """The rows that have every value that the model needs."""
    complete = np.ones(len(codes), dtype=bool)
    for term in model.every_term:
        empty = np.isnan(term.on(codes)).any(1)
        if (empty & ~np.isnan(codes[:, list(term.reads)]).any(1)).any():
            raise ReknitError(
                f"{term.name!r} has no value in some rows, as with the log of zero. Transform the "
                "column another way, or give it a `min` in a schema and impute again."
            )
        complete &= ~empty
    return complete


def select_rows(
    model: AnalysisModel, codes: Floats, frame: pd.DataFrame, design: StudyDesign
) -> Rows:
    model, patients, sample = model.recentred(codes), design.patients(frame), design.sample(frame)

    def matrix(terms: Sequence[Term], constant: bool = False) -> Floats:
        return np.hstack([np.ones((len(codes), int(constant))), *(t.on(codes) for t in terms)])

    outcome, predictors = matrix(model.outcome), matrix(model.terms, _has_constant(model))
    offset = matrix([model.offset] if model.offset else []).sum(1)
    order, once = design.in_time_order(frame), False
    wanted = order[sample.weights[order] > 0]
    if model.family == "cox" and outcome.shape[1] == 2:
        # Not the first complete row: a later value is known only of those who lived to give it.
        timed = wanted[~np.isnan(outcome[wanted]).any(1)]
        if once := len(firsts := first_rows(patients[timed])) < len(timed):
            _check_one_time(outcome[timed, 0], patients[timed])
            outcome[:, 1] = pd.Series(outcome[:, 1]).groupby(patients).transform("max")
            wanted = timed[firsts]
    kept = wanted[complete_rows(model, codes)[wanted]]
    if not len(kept):
        raise ReknitError("no row has every value that the model needs. Use fewer columns.")
    if outcome.shape[1] == 3:
        _check_periods(outcome[kept, 0], outcome[kept, 1], patients[kept])
    n_incomplete, firsts = len(wanted) - len(kept), first_rows(patients[kept])
    repeated = len(firsts) < len(kept)
    if model.family == "cox":  # periods of one patient are no further evidence, but events are
        repeated = np.bincount(patients[kept], outcome[kept, -1]).max() > 1
    elif repeated and not model.random:
        values = pd.DataFrame(np.column_stack([patients, outcome, predictors, offset])[kept])
        if once := len(values.drop_duplicates()) == len(firsts):
            kept = kept[firsts]
    random = [matrix(effects.slopes, effects.intercept) for effects in model.random]
    return Rows(
        outcome[kept],
        predictors[kept],
        offset[kept],
        np.unique(matrix(model.strata, True)[kept], axis=0, return_inverse=True)[1].ravel(),
        np.hstack([np.empty((len(codes), 0)), *random])[kept],
        design.part(sample, kept),
        bool(design.survey or design.cluster or repeated) and not model.random,
        bool(design.survey),
        once,
        n_incomplete,
    )


def _check_one_time(times: Floats, patients: Ints) -> None:
    own = pd.Series(times).groupby(patients)
    if (own.nunique()[own.size() > 1] > 1).mean() > MOST_SLIPS:
        raise ReknitError(
            "a patient's rows have different times, and Surv(time, event) takes one row for each "
            "patient. For periods of follow-up, write Surv(start, stop, event). For parts of a "
            "patient, such as eyes, give the patient's column as the cluster and not as the group."
        )


def _check_periods(starts: Floats, stops: Floats, patients: Ints) -> None:
    if (starts >= stops).any():
        raise ReknitError("a row of Surv(start, stop, event) does not stop after its start.")
    order = np.lexsort((starts, patients))
    if ((np.diff(patients[order]) == 0) & (starts[order][1:] < stops[order][:-1])).any():
        raise ReknitError(
            "a patient's periods in Surv(start, stop, event) overlap, which would count them and "
            "their event several times. Let each period stop where the next starts, with the event "
            "in the last alone, as docs/survival.md shows. For eyes or teeth, give the patient's "
            "column as the cluster and not as the group."
        )
