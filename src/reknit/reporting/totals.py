"""Exact counts of a table's gaps, by what became of them."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reknit.imputers.cells import reason, status
from reknit.imputers.completion import Fate, evident_fates
from reknit.reporting.summary.parts import GapCounts
from reknit.table.plan import Plan
from reknit.table.view import View
from reknit.words import counted, joined, were

Status = Literal["filled", "not_applicable", "unfilled"]
Fates = NDArray[np.uint8]
Gaps = Mapping[tuple[str, str, str], int]  # by column, status and reason, as in `cells`


class Totals(NamedTuple):
    """The counts for a whole file, of which a report is given a sample."""

    n_rows: int
    gaps: Gaps


def foreseen_gaps(plan: Plan, frame: pd.DataFrame) -> Counter[tuple[str, str, str]]:
    """`Totals.gaps` for rows that no method has filled."""
    return count_gaps(plan, foreseen_fates(View(plan, frame)))


def foreseen_fates(view: View) -> Fates:
    """What becomes of each gap, as far as the observed cells decide it."""
    fates = evident_fates(view)
    for position in view.plan.rules.gates:
        closed = view.plan.rules.closed(position, view.codes, decided_only=True)
        fates[closed & view.open[:, position], position] = Fate.SKIPPED
    return fates


def count_gaps(plan: Plan, fates: Fates) -> Counter[tuple[str, str, str]]:
    gaps: Counter[tuple[str, str, str]] = Counter()
    for column, own in zip(plan.columns, fates.T, strict=True):
        for fate, count in enumerate(np.bincount(own).tolist()):
            if fate and count:
                gaps[column.name, status(fate), reason(plan, column, fate)] += count
    return gaps


def by_status(gaps: Gaps) -> GapCounts:
    filled, inapplicable = (
        sum(count for key, count in gaps.items() if key[1] == own)
        for own in ("filled", "not_applicable")
    )
    n_gaps = sum(gaps.values())
    unfilled = n_gaps - filled - inapplicable
    return GapCounts(gaps=n_gaps, filled=filled, not_applicable=inapplicable, unfilled=unfilled)


def headline(gaps: Gaps, done: bool) -> str:
    """What became of the gaps or, before any is filled, what will. The terminal says it too."""
    counts = by_status(gaps)
    n_gaps, n_filled = counts["gaps"], counts["filled"]
    n_not_applicable, n_unfilled = counts["not_applicable"], counts["unfilled"]
    if not n_gaps:
        return "The table has no gaps"
    if n_not_applicable == n_gaps:
        return "Nothing needs filling: no gap applies to its patient"
    filled = f"{were(n_filled)} filled" if done else "can be filled"
    if n_filled == n_gaps:
        return f"The one gap {filled}" if n_filled == 1 else f"All {n_filled:,} gaps {filled}"
    unfilled = f"{were(n_unfilled)} not" if done else "cannot"
    parts = [f"{counted(n_filled, 'gap')} {filled}"]
    parts += [f"{n_unfilled:,} {unfilled}"] * bool(n_unfilled)
    do = "does" if n_not_applicable == 1 else "do"
    parts += [f"{n_not_applicable:,} {do} not apply"] * bool(n_not_applicable)
    return joined(parts)
