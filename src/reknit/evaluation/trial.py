"""One set of hidden cells, which every method fills in turn."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from reknit import scoring
from reknit.amputation import blank
from reknit.arrays import Floats, Mask
from reknit.evaluation.measures import Answers, unusual_cells
from reknit.imputers.imputer import Imputer
from reknit.imputers.methods.parts.features import Features, plain_fills
from reknit.table.column import Column
from reknit.table.plan import Plan

LEVEL = 0.9
MOST_ENERGY_ROWS = 1_000


@dataclass(frozen=True)
class Truth:
    """The whole table, read once for scoring. Methods infer their own plan from what they see."""

    frame: pd.DataFrame
    plan: Plan

    @cached_property
    def codes(self) -> Floats:
        return self.encode(self.frame)

    @cached_property
    def varying(self) -> Mask:
        """The columns that methods see, and in which they can be wrong."""
        differs = np.fmax.reduce(self.codes) > np.fmin.reduce(self.codes)
        return differs & [column.modelled for column in self.plan.columns]

    @cached_property
    def columns(self) -> list[Column]:
        return [self.plan.columns[position] for position in np.flatnonzero(self.varying)]

    def encode(self, frame: pd.DataFrame) -> Floats:
        codes = self.plan.encode(frame)
        for column, own in zip(self.plan.columns, codes.T, strict=True):
            own[np.isinf(own) | column.outside(own)] = np.nan
        return codes


class Attempt(NamedTuple):
    answers: list[Answers]
    codes: Floats  # of the test rows, filled
    seconds: float


class Trial:
    """With `test_rows`, methods fit on the other rows. Without, they fill the table in place."""

    def __init__(self, truth: Truth, hidden: Mask, test_rows: Mask | None = None) -> None:
        self.truth, self.in_place = truth, test_rows is None
        self.test_rows = np.ones(len(hidden), dtype=bool) if test_rows is None else test_rows
        self.true_codes = truth.codes[self.test_rows]
        self.hidden = hidden[self.test_rows] & ~np.isnan(self.true_codes) & truth.varying
        self.gappy = blank(truth.frame[self.test_rows], self.hidden)
        self.gappy_codes = np.where(self.hidden, np.nan, self.true_codes)
        self.training = self.gappy if self.in_place else truth.frame[~self.test_rows]
        seen = self.gappy_codes if self.in_place else truth.codes[~self.test_rows]
        self.plain = plain_fills(seen, truth.plan.columns)

    def attempt(self, imputer: Imputer) -> Attempt:
        """A hidden cell that stays empty counts as filled with its column's mean or mode."""
        start = time.perf_counter()
        filled = imputer.fit(self.training).transform(self.gappy)
        seconds = time.perf_counter() - start
        codes = self.truth.encode(filled)
        unfilled = self.hidden & np.isnan(codes)
        codes = np.where(unfilled, self.plain, codes)
        low = high = np.full_like(codes, np.nan)
        if imputer.method_.gives_intervals:
            low, high = map(self.truth.encode, imputer.interval(self.gappy, LEVEL))
        answers = []
        for position in np.flatnonzero(self.hidden.any(0)):
            column, rows = self.truth.plan.columns[position], self.hidden[:, position]
            whole = self.truth.codes[:, position]
            answers.append(
                Answers(
                    column,
                    truth=self.true_codes[rows, position],
                    filled=codes[rows, position],
                    low=low[rows, position],
                    high=high[rows, position],
                    unusual=unusual_cells(column, whole)[self.test_rows][rows],
                    sd=float(np.nanstd(whole, ddof=1)),
                    n_unfilled=int(unfilled[:, position].sum()),
                )
            )
        return Attempt(answers, codes, seconds)

    def energy(self, attempt: Attempt) -> float:
        """The energy distance between true and filled rows, as z-scores and indicators."""
        varying = self.truth.varying
        features = Features.standard(self.truth.codes[:, varying], self.truth.columns)
        rows = np.flatnonzero(self.hidden.any(1))
        rows = rows[:: -(-len(rows) // MOST_ENERGY_ROWS)]
        filled = np.where(self.hidden, attempt.codes, self.true_codes)
        both = (features.encode_filled(own[rows][:, varying]) for own in (self.true_codes, filled))
        return scoring.energy_distance(*both)
