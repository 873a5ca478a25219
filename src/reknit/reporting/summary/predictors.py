"""Which observed columns predict a gap, as evidence against MCAR.

Each column splits the rows in a few ways, and each split is tested against each other column's gaps
with Fisher's exact test. Bonferroni's correction covers all of the tests together.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy
from scipy.stats import hypergeom

from reknit.arrays import Floats, Ints, Mask
from reknit.reporting.summary.distributions import label_of
from reknit.reporting.summary.sample import Sample
from reknit.table.column import Column

FALSE_ALARM = 0.05  # for the whole table
FEWEST_ROWS = 10  # on each side of a split
FEWEST_GAPS = 5
MOST_LABELS = 12
MOST_PREDICTORS = 3


class Split(NamedTuple):
    position: int
    inside: Mask
    sides: tuple[str, str]  # in words, the rows inside and the others


def gap_predictors(sample: Sample, targets: Ints) -> dict[str, Any]:
    # The test needs independent rows, so each patient gives one.
    shuffled = np.random.default_rng(0).permutation(len(sample.patients))
    rows = shuffled[np.unique(sample.patients[shuffled], return_index=True)[1]]
    plan, codes = sample.view.plan, sample.view.codes[rows]
    splits = [
        Split(position, *split)
        for position, column in enumerate(plan.columns)
        if column.modelled
        for split in _splits(column, codes[:, position])
    ]
    targets = targets[sample.missing[rows][:, targets].sum(0) >= FEWEST_GAPS]
    if not splits or not len(targets):
        return {"predictors": [], "n_tests": 0}
    origins = np.array([split.position for split in splits])
    cells = np.hstack([~sample.inapplicable[rows][:, targets], sample.missing[rows][:, targets]])
    inside = np.array([split.inside for split in splits], np.float32) @ cells.astype(np.float32)
    known = (np.isfinite(codes).T.astype(np.float32) @ cells.astype(np.float32))[origins]
    n_in, gaps_in, n, gaps = (half for part in (inside, known) for half in np.hsplit(part, 2))
    testable = (np.minimum(n_in, n - n_in) >= FEWEST_ROWS) & (gaps >= FEWEST_GAPS) & (gaps < n)
    strength = np.where(
        testable, _fit(gaps_in, n_in) + _fit(gaps - gaps_in, n - n_in) - _fit(gaps, n), 0
    )
    n_tests, found = int(testable.sum()), []
    for place, target in enumerate(targets):
        order = np.argsort(-strength[:, place], kind="stable")
        best_of_column = order[np.sort(np.unique(origins[order], return_index=True)[1])]
        for best in best_of_column[:MOST_PREDICTORS]:
            counts = [int(part[best, place]) for part in (gaps_in, n, gaps, n_in)]
            if testable[best, place] and (p := _fisher(*counts) * n_tests) < FALSE_ALARM:
                names = {"column": plan.names[target], "predictor": plan.names[origins[best]]}
                found.append(names | _contrast(splits[best], *counts) | {"p": p})
    return {"predictors": sorted(found, key=lambda entry: entry["p"]), "n_tests": n_tests}


def _splits(column: Column, codes: Floats) -> Iterator[tuple[Mask, tuple[str, str]]]:
    known = codes[np.isfinite(codes)]
    if len(known) < 2 * FEWEST_ROWS:
        return
    if column.is_label:
        values, counts = np.unique(known, return_counts=True)
        for code in values[np.argsort(-counts, kind="stable")][
            : MOST_LABELS * (len(values) > 2) or 1
        ]:
            label = label_of(column, code)
            yield codes == code, (f"is “{label}”", f"is not “{label}”")
        return
    cuts = np.quantile(known, [0.25, 0.5, 0.75], method="lower")
    # Where most values tie at the top, the only split lies below them.
    for cut in np.unique(np.minimum(cuts, known[known < known.max()].max(initial=-np.inf))):
        share = float(np.clip((known <= cut).mean(), 0.01, 0.99))
        yield codes <= cut, (f"is in its lowest {share:.0%}", f"is in its highest {1 - share:.0%}")


def _fit(gaps: Any, n: Any) -> Any:
    """The binomial log-likelihood at its best rate, which ranks splits as the G-test does."""
    gaps, n = gaps.astype(float), n.astype(float)
    return xlogy(gaps, gaps) + xlogy(n - gaps, n - gaps) - xlogy(n, n)


def _fisher(gaps_in: int, n: int, gaps: int, n_in: int) -> float:
    return 2 * float(
        min(hypergeom.cdf(gaps_in, n, gaps, n_in), hypergeom.sf(gaps_in - 1, n, gaps, n_in))
    )


def _contrast(split: Split, gaps_in: int, n: int, gaps: int, n_in: int) -> dict[str, Any]:
    """The side with more gaps, and the share of gaps there and elsewhere."""
    rates = gaps_in / n_in, (gaps - gaps_in) / (n - n_in)
    where = split.sides[rates[1] > rates[0]]
    return {"where": where, "rate": round(max(rates), 3), "elsewhere": round(min(rates), 3)}
