"""The columns that a method sees for one plan.

They are the table's modelled columns, except that a long chart is spread out to one row per mouth.
After them come context columns, which reknit works out and only ever uses as predictors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reknit.arrays import Ints
from reknit.table.column import Column
from reknit.table.dental import teeth
from reknit.table.dental.chart import PLACES
from reknit.table.plan import Plan
from reknit.table.repeats import Repeats

MOST_CONTEXT_COLUMNS = 100


@dataclass(frozen=True)
class Layout:
    plan: Plan

    @cached_property
    def plain(self) -> list[int]:
        """The table's columns that the method sees as they are."""
        chart = self.plan.chart
        charted = {entry.column for entry in chart.entries} if chart else set()
        return [p for p, c in enumerate(self.plan.columns) if c.modelled and c.name not in charted]

    @cached_property
    def origins(self) -> Ints:
        """For each of the method's columns, the table's column that it fills, or -1 for context."""
        chart, positions = self.plan.chart, self.plan.positions
        charted = (
            [positions[chart.entries[entry].column] for entry, _, _ in chart.recorded]
            if chart
            else []
        )
        n_context = len(chart.teeth) if chart else len(self.averaged)
        return np.array([*self.plain, *charted, *[-1] * n_context], dtype=np.int64)

    @cached_property
    def averaged(self) -> list[int]:
        """The plain columns whose mean over a patient's other rows serves as context."""
        if not self.plan.group or self.plan.chart:
            return []
        columns = [self.plan.columns[position] for position in self.plain]
        varying = [
            place for place, c in enumerate(columns) if not c.per_patient and c.kind != "nominal"
        ]
        return varying[:MOST_CONTEXT_COLUMNS]

    @cached_property
    def columns(self) -> list[Column]:
        columns = [self.plan.columns[origin] for origin in self.origins if origin >= 0]
        if not (chart := self.plan.chart):
            return columns + [
                Column(f"other rows' {columns[place].name}", "continuous", role="context")
                for place in self.averaged
            ]
        present = Column("present", "binary", role="context", levels=(0, 1))
        return columns + [replace(present, name=f"tooth {tooth} present") for tooth in chart.teeth]

    @cached_property
    def repeats(self) -> Repeats | None:
        if not (chart := self.plan.chart):
            return None
        positions = {tooth: position for position, tooth in enumerate(chart.teeth)}
        # Columns can share a scale only where the schema has left them alike.
        scales = [
            (chart.entries[entry].measurement, repr((column.kind, column.levels, column.step)))
            for (entry, _, _), column in zip(
                chart.recorded, self.columns[len(self.plain) :], strict=False
            )
        ]
        places = [
            (scale, site, tooth)
            for scale, (_, tooth, site) in zip(scales, chart.recorded, strict=True)
        ]
        places += [(("present", ""), len(PLACES), tooth) for tooth in chart.teeth]
        slots = {
            slot: number for number, slot in enumerate(sorted({place[:2] for place in places}))
        }
        columns = np.full((len(positions), len(slots)), -1)
        for column, (scale, site, tooth) in enumerate(places, len(self.plain)):
            if self.columns[column].kind != "nominal":
                columns[positions[tooth], slots[scale, site]] = column
        measures = list(dict.fromkeys(scale for scale, _ in slots))
        return Repeats(
            columns,
            np.array([[positions.get(n, -1) for n in teeth.neighbours(t)] for t in chart.teeth]),
            np.array([teeth.sort_of(tooth) for tooth in chart.teeth]),
            np.array([measures.index(scale) for scale, _ in slots]),
            np.array([site for _, site in slots]),
        )
