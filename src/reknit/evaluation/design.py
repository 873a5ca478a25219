"""Which cells a comparison hides, trial by trial."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np

from reknit.amputation import MECHANISMS, choose_cells
from reknit.amputation.choice import one_of
from reknit.errors import ReknitError
from reknit.evaluation.splits import choose_test_rows
from reknit.evaluation.trial import Trial, Truth
from reknit.table.schema import Schema
from reknit.words import counted, joined

USUAL_SPLIT = 0.2
MOST_REPEATS = 1_000


@dataclass(frozen=True)
class Design:
    mechanisms: tuple[str, ...]
    rates: tuple[float, ...]
    repeats: int
    split: float | None
    seed: int

    @classmethod
    def checked(cls, mechanisms: Any, rates: Any, repeats: Any, split: Any, seed: int) -> "Design":
        mechanisms, rates = _distinct(mechanisms, "mechanism"), _distinct(rates, "rate")
        mechanisms = tuple(one_of("mechanism", given, MECHANISMS) for given in mechanisms)
        split = USUAL_SPLIT if split is True else None if split is False else split
        for what, share in [
            *product(["rate"], rates),
            ("split", USUAL_SPLIT if split is None else split),
        ]:
            if not isinstance(share, Real) or not 0 < float(share) < 1:
                raise ReknitError(
                    f"A {what} must lie between 0 and 1, such as 0.2, but is {share!r}."
                )
        if not isinstance(repeats, Integral) or not 1 <= int(repeats) <= MOST_REPEATS:
            raise ReknitError(f"Repeats must be a whole number from 1 to {MOST_REPEATS:,}.")
        return cls(mechanisms, tuple(map(float, rates)), int(repeats), split, seed)

    def __len__(self) -> int:
        return len(self.mechanisms) * len(self.rates) * self.repeats

    def trials(
        self, truth: Truth, schema: Schema, **amputation: Any
    ) -> Iterator[tuple[dict[str, Any], Trial]]:
        """A trial's cells depend on the seed and its own key, and not on the other trials."""
        for repeat, mechanism, rate in product(range(self.repeats), self.mechanisms, self.rates):
            key = [self.seed, repeat, MECHANISMS.index(mechanism), round(rate * 1e9)]
            rng = np.random.default_rng(key)
            hidden = choose_cells(
                truth.frame, rate, mechanism, schema=schema, random_state=rng, **amputation
            ).hidden
            splitter = np.random.default_rng(key[:2])
            rows = choose_test_rows(truth, self.split, splitter) if self.split else None
            trial = Trial(truth, hidden, rows)
            if not trial.hidden.any():
                raise ReknitError(
                    f"A rate of {rate:g} hides no cell that can be scored. Raise it, or give a "
                    "table with more rows and with columns that vary."
                )
            yield {"mechanism": mechanism, "rate": rate, "repeat": repeat}, trial

    def describe(self, truth: Truth) -> list[str]:
        """In the past tense, since a report quotes these sentences for a manuscript."""
        rates = joined([f"{100 * rate:g}%" for rate in self.rates], len(self.rates))
        mechanisms = joined([mechanism.upper() for mechanism in self.mechanisms])
        unit = "patients" if truth.plan.structure.group else "rows"
        return [
            f"The table had {len(truth.frame):,} rows and {truth.frame.shape[1]:,} columns. We hid "
            f"{rates} of the known cells under {mechanisms}, with "
            f"{counted(self.repeats, 'repeat')} and seed {self.seed}.",
            f"Cells were hidden in {self.split:.0%} of the {unit}; methods were fitted on the rest."
            if self.split
            else "Each method filled the table in place.",
        ]


def _distinct(given: Any, what: str) -> tuple[Any, ...]:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    values = tuple(dict.fromkeys(one.lower() if isinstance(one, str) else one for one in listed))
    if not values:
        raise ReknitError(f"There is no {what} to compare under. Give at least one.")
    return values
