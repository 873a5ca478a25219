"""The rows behind the plots: all of a small table, and a random part of a large one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reknit.arrays import Floats, Ints, Mask
from reknit.imputers.cells import status
from reknit.imputers.completion import Outcome, best_guesses, with_uncertainty
from reknit.imputers.methods.base import Summary
from reknit.reporting.summary.disclosure import patient_numbers
from reknit.reporting.totals import Outcomes, foreseen_outcomes
from reknit.table.view import View

if TYPE_CHECKING:
    from reknit.imputers.imputer import Imputer
    from reknit.imputers.sampling import Deltas

LEVEL = 0.9
MOST_ROWS = 50_000
MOST_CELLS = 1_000_000
FEWEST_ROWS = 1_000
MOST_DRAWS = 5
ENOUGH_DRAWN_CELLS = 10_000


@dataclass(frozen=True)
class Sample:
    """Arrays are (n_rows, n_columns), in the plan's order of columns."""

    view: View
    rows: Ints  # their positions in the table
    outcomes: Outcomes
    fills: Summary | None = None
    draws: list[Floats] = field(default_factory=list)

    @cached_property
    def patients(self) -> Ints:
        return patient_numbers(self.view)

    @cached_property
    def filled(self) -> Mask:
        return self.outcomes == Outcome.FILLED

    @cached_property
    def inapplicable(self) -> Mask:
        meant = [outcome for outcome in Outcome if status(outcome) == "not_applicable"]
        return np.isin(self.outcomes, meant)

    @cached_property
    def missing(self) -> Mask:
        """The gaps in which a value could have been recorded."""
        return (self.outcomes != Outcome.OBSERVED) & ~self.inapplicable


def take_sample(whole: View, imputer: "Imputer | None", delta: "Deltas | None") -> Sample:
    rows = _sampled_rows(whole)
    view = whole if len(rows) == len(whole.frame) else _part(whole, rows)
    if imputer is None:
        return Sample(view, rows, foreseen_outcomes(view))
    done, fills = with_uncertainty(view, imputer._method, LEVEL, imputer.rounding)
    n_filled = int((done.outcomes == Outcome.FILLED).sum())
    draws = []
    if n_filled and imputer.method_.gives_draws:
        m = min(MOST_DRAWS, 1 + ENOUGH_DRAWN_CELLS // n_filled)
        draws = [view.plan.encode(t) for t in imputer.iter_samples(view.frame, m, delta=delta)]
    return Sample(view, rows, done.outcomes, fills, draws)


def all_outcomes(whole: View, sample: Sample, imputer: "Imputer | None") -> Outcomes:
    """What became of every gap. The method runs only on rows in which its values decide that."""
    if sample.view is whole:
        return sample.outcomes
    outcomes, rules = foreseen_outcomes(whole), whole.plan.rules
    ruled = sorted({read for check in rules.checks(whole.codes[:0]) for read in check.columns})
    undecided = (np.isnan(whole.codes) & ~whole.absent)[:, ruled].any(1)
    if imputer is None or not undecided.any():
        return outcomes
    together = _together(whole)
    rows = np.flatnonzero(np.isin(together, together[undecided]))
    outcomes[rows] = best_guesses(_part(whole, rows), imputer._method, imputer.rounding).outcomes
    return outcomes


def _sampled_rows(view: View) -> Ints:
    n_rows, n_columns = view.frame.shape
    most = min(MOST_ROWS, max(FEWEST_ROWS, MOST_CELLS // n_columns))
    if n_rows <= most:
        return np.arange(n_rows)
    together = _together(view)
    rank = np.random.default_rng(0).permutation(together.max() + 1)[together]
    return np.flatnonzero(rank <= np.partition(rank, most - 1)[most - 1])


def _together(view: View) -> Ints:
    """A patient's rows inform each other's fills, so a sample never parts them."""
    return patient_numbers(view) if view.plan.group else np.arange(len(view.frame))


def _part(view: View, rows: Ints) -> View:
    return View(view.layout, view.frame.iloc[rows])
