"""Exact counts of a table's gaps, by what became of them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reknit.imputers.cells import reason, status
from reknit.imputers.completion import Outcome
from reknit.table.layout import Layout
from reknit.table.plan import Plan
from reknit.table.view import View

Outcomes = NDArray[np.uint8]


class Totals(NamedTuple):
    """The counts for a whole file, of which a report is given a sample."""

    n_rows: int
    gaps: Mapping[tuple[str, str, str], int]  # by column, status and reason, as in `cells`


def foreseen_gaps(plan: Plan, frame: pd.DataFrame) -> Counter[tuple[str, str, str]]:
    """`Totals.gaps` for rows that no method has filled."""
    return count_gaps(plan, foreseen_outcomes(View(Layout(plan), frame)))


def foreseen_outcomes(view: View) -> Outcomes:
    """What becomes of each gap, as far as the observed cells decide it."""
    outcomes = np.isnan(view.codes) * np.uint8(Outcome.NOT_MODELLED)
    outcomes[view.open] = Outcome.FILLED
    for position in view.plan.rules.gates:
        closed = view.plan.rules.closed(position, view.codes, decided_only=True)
        outcomes[closed & view.open[:, position], position] = Outcome.SKIPPED
    outcomes[view.uncharted] = Outcome.UNCHARTED
    outcomes[view.absent] = Outcome.ABSENT
    outcomes[view.declined] = Outcome.DECLINED
    return outcomes


def count_gaps(plan: Plan, outcomes: Outcomes) -> Counter[tuple[str, str, str]]:
    gaps: Counter[tuple[str, str, str]] = Counter()
    for column, own in zip(plan.columns, outcomes.T, strict=True):
        for outcome, count in enumerate(np.bincount(own).tolist()):
            if outcome and count:
                gaps[column.name, status(outcome), reason(plan, column, outcome)] += count
    return gaps
