"""Examples to learn from: hide recorded cells, and walk through them as a draw would."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from reknit.arrays import Floats, Ints, Mask
from reknit.engine.repeated_draws.slots import Slots
from reknit.engine.repeated_draws.walk import Step, walk

BORROWED = 0.5  # the share of replays that lose what some other row lacks
# Of the others, the shares that lose whole positions, the same parts of each, and single cells.
INVENTED = (0.7, 0.3, 0.3)


class Records(NamedTuple):
    """The fitted rows."""

    slots: Slots
    values: Floats
    exist: Mask
    covariates: Floats

    def sample(self, size: int, rng: np.random.Generator) -> Ints:
        """Rows, as evenly as can be. Fuller ones come far more often, as a draw fills a row."""
        recorded = np.isfinite(self.values).mean(2).sum(1) / self.exist.sum(1).clip(1)
        bounds = (recorded**2).cumsum()
        return np.searchsorted(bounds, (np.arange(size) + rng.random()) / size * bounds[-1])

    def replay(
        self, rows: Ints, rng: np.random.Generator, projection: Floats | None = None
    ) -> Iterator[tuple[Step, Ints]]:
        """Each step, with the grades that were recorded there."""
        slots, truth = self.slots, self.values[rows].astype(np.float32)
        hidden = self._hidden(len(rows), rng) & ~np.isnan(truth)
        values = np.where(hidden, np.nan, truth)
        for step in walk(
            slots, values, hidden, self.exist[rows], self.covariates[rows], projection
        ):
            cells, scale = step[:3], slots.scales[slots.measures[step.slot]]
            values[cells] = truth[cells]
            yield step._replace(rows=rows[step.rows]), scale.grade(truth[cells])

    def _hidden(self, n_rows: int, rng: np.random.Generator) -> Mask:
        """Chosen without a look at the rows that get them, so that they tell nothing of those.

        Some are invented, since the rows to be drawn later may be unlike any of the fitted ones.
        """
        gaps, parts = np.isnan(self.values), self.slots.parts
        n_gaps = (gaps & self.exist[..., None]).sum((1, 2)) + 1
        borrowed = gaps[rng.choice(len(gaps), n_rows, p=n_gaps / n_gaps.sum())]
        of_positions, of_parts, of_cells = (
            rng.random((n_rows, 1, 1)) * (rng.random((n_rows, 1, 1)) < share) for share in INVENTED
        )
        invented = rng.random(borrowed.shape) < of_cells
        invented |= rng.random((*borrowed.shape[:2], 1)) < np.sqrt(of_positions)
        invented |= (rng.random((n_rows, 1, parts.max() + 1)) < of_parts)[..., parts]
        return np.where(rng.random((n_rows, 1, 1)) < BORROWED, borrowed, invented)
