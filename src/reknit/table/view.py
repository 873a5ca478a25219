"""How a table's cells are laid out for a method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Ints, Mask
from reknit.table.column import Column
from reknit.table.plan import Plan
from reknit.table.repeats import Repeats


@dataclass(frozen=True)
class Layout:
    """The columns that a method sees for one plan."""

    plan: Plan

    @cached_property
    def origins(self) -> Ints:
        """For each of the method's columns, the table's column that it comes from."""
        return np.flatnonzero([column.modelled for column in self.plan.columns])

    @cached_property
    def columns(self) -> list[Column]:
        return [self.plan.columns[position] for position in self.origins]

    @property
    def repeats(self) -> Repeats | None:
        return None


class View:
    """One table, as its plan reads it and as a method sees it."""

    def __init__(self, layout: Layout, frame: pd.DataFrame) -> None:
        plan = layout.plan
        self.layout, self.plan, self.frame = layout, plan, frame
        self.codes = plan.encode(frame)
        self.declined = plan.declined(frame)
        self.open: Mask = np.isnan(self.codes) & plan.fillable & ~self.declined
        self.patients: Ints | None = None

    @cached_property
    def model_codes(self) -> Floats:
        """What the method may learn from: a value outside its declared bounds is an error."""
        codes = self.codes[:, self.layout.origins]
        for column, values in zip(self.layout.columns, codes.T, strict=True):
            values[np.isinf(values) | column.outside(values)] = np.nan
        return codes

    def to_model(self, mask: Mask) -> Mask:
        return mask[:, self.layout.origins]

    def to_table(self, values: Floats) -> Floats:
        spread = np.full(self.codes.shape, np.nan, order="F")
        spread[:, self.layout.origins] = values
        return spread
