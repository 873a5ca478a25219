"""Turn a method's proposals into valid values, and record what became of every gap."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reknit.arrays import Floats
from reknit.imputers.methods.base import Method, Summary
from reknit.table.dental.sums import keep_sums
from reknit.table.frames import Fill, Table, with_fills
from reknit.table.repair import enforce
from reknit.table.view import View


class Outcome(IntEnum):
    OBSERVED = 0
    FILLED = 1
    SKIPPED = 2  # `applies_if` does not hold
    DECLINED = 3  # the cell's own code means "does not apply"
    ABSENT = 4  # its tooth is absent
    NOT_MODELLED = 5  # the column is passed through, empty or not to be filled
    UNCOMPUTED = 6  # an input of its formula stays empty
    CONFLICT = 7  # no value obeys the rules
    UNCHARTED = 8  # the chart has no such site


class Completion(NamedTuple):
    codes: Floats
    outcomes: NDArray[np.uint8]


def _snapped(view: View, proposed: Floats, rounding: bool) -> Floats:
    codes = view.codes.copy(order="F")
    for position in np.flatnonzero(view.open.any(0)):
        column, rows = view.plan.columns[position], view.open[:, position]
        values = np.zeros(rows.sum()) if column.kind == "constant" else proposed[rows, position]
        codes[rows, position] = column.snap(values, rounding)
    return codes


def candidates(view: View, proposed: Floats, rounding: bool) -> Floats:
    """The table's codes, with the nearest valid value to `proposed` in each open cell."""
    codes = _snapped(view, proposed, rounding)
    keep_sums(view.plan.sums, view.plan.columns, codes, view.open)
    return _snapped(view, codes, rounding) if view.plan.sums else codes


def complete(view: View, codes: Floats, rounding: bool) -> Completion:
    """Apply the rules to `candidates`."""
    codes, skipped, conflicted = enforce(view.plan.rules, codes, view.open, rounding)
    outcomes = np.isnan(view.codes) * np.uint8(Outcome.NOT_MODELLED)
    outcomes[view.open] = Outcome.FILLED
    outcomes[view.open & np.isnan(codes)] = Outcome.UNCOMPUTED
    outcomes[skipped] = Outcome.SKIPPED
    outcomes[conflicted] = Outcome.CONFLICT
    outcomes[view.uncharted] = Outcome.UNCHARTED
    outcomes[view.absent] = Outcome.ABSENT
    outcomes[view.declined] = Outcome.DECLINED
    return Completion(codes, outcomes)


def best_guesses(view: View, method: Method | None, rounding: bool) -> Completion:
    needed = method is not None and view.open.any()
    guesses = method.guess(view.model_codes) if method and needed else view.model_codes
    return complete(view, candidates(view, view.to_table(guesses), rounding), rounding)


def with_uncertainty(
    view: View, method: Method | None, level: float, rounding: bool
) -> tuple[Completion, Summary]:
    """Best guesses, and for each filled cell an interval and a probability that obey the rules."""
    unknown = view.model_codes
    summary = method.summarise(unknown, level) if method else Summary(*[unknown] * 4)
    guess, low, high = (view.to_table(part) for part in (summary.guess, summary.low, summary.high))
    probability = view.to_table(summary.probability, certain=1)
    proposed = candidates(view, guess, rounding)
    completion = complete(view, proposed, rounding)
    codes, filled = completion.codes, completion.outcomes == Outcome.FILLED
    low, high = (_bound(view, ends, filled, rounding) for ends in (low, high))
    constant = np.array([column.kind == "constant" for column in view.plan.columns])
    # Where a rule overrode the method's label, the method's probability no longer describes it.
    probability = np.where(codes == proposed, probability, np.nan)
    probability[:, constant] = 1
    low, high = np.minimum(low, codes), np.maximum(high, codes)
    return completion, Summary(
        *(np.where(filled, p, np.nan) for p in (codes, probability, low, high))
    )


def _bound(view: View, ends: Floats, filled: NDArray[np.bool_], rounding: bool) -> Floats:
    """Make each interval's end valid, given the observed cells of its row alone."""
    ends = _snapped(view, ends, rounding)
    for positions, rules in view.plan.rules.parts:
        for place, position in enumerate(positions):
            if not len(rows := np.flatnonzero(filled[:, position])):
                continue
            alone = view.codes[rows[:, None], positions]
            alone[:, place] = ends[rows, position]
            only = np.broadcast_to(np.arange(len(positions)) == place, alone.shape).copy()
            moved = enforce(rules, alone, only, rounding).codes[:, place]
            ends[rows, position] = np.where(np.isnan(moved), ends[rows, position], moved)
    return ends


def insert(table: Table, view: View, codes: Floats, outcomes: NDArray[np.uint8]) -> Table:
    """A copy of `table` with `codes` in its filled cells."""
    filled = (outcomes == Outcome.FILLED) & ~np.isnan(codes)
    fills = {}
    for position in np.flatnonzero(filled.any(0)):
        column, rows = view.plan.columns[position], np.flatnonzero(filled[:, position])
        fills[column.name] = Fill(column, rows, column.decode(codes[rows, position]))
    return with_fills(table, view.frame, fills)
