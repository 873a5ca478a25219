"""Several rows per patient, in no order. Each row sees the means of its patient's other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Ints, Mask
from reknit.series.clusters import Clusters
from reknit.table.column import Column
from reknit.table.patients import mark_per_patient, mean_of_other_rows
from reknit.table.profile import Profiles
from reknit.table.structure import DrawCells, Entries, MethodColumns, Placement, Structure

MOST_CONTEXT_COLUMNS = 100
TURNS = 4  # a patient's further rows share the last turn


@dataclass(frozen=True)
class GroupedRows(Clusters):
    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> Self | None:
        return cls(**cls._restored(state)) if state["group"] else None

    def settled(
        self, table: Profiles, columns: Sequence[Column], codes: Floats, entries: Entries
    ) -> tuple[Structure, Sequence[Column]]:
        columns = mark_per_patient(columns, codes, self.patients(table, columns))
        return super().settled(table, columns, codes, entries)

    def _own_context(self, plain: Sequence[Column]) -> list[str]:
        return [f"other rows' {plain[place].name}" for place in _averaged(plain)]

    def place(self, table: Profiles, columns: Sequence[Column], codes: Floats) -> Placement:
        placement = super().place(table, columns, codes)
        assert placement.patients is not None
        modelled = (column for column in columns if column.modelled)
        shared = {p: placement.patients for p, column in enumerate(modelled) if column.per_patient}
        shared |= placement.shared
        return replace(placement, shared=shared, intercepts=placement.patients)

    def add_context(self, seen: MethodColumns, placement: Placement, codes: Floats) -> None:
        contexts = np.flatnonzero(seen.origins < 0)
        for context, place in zip(contexts, _averaged(seen.columns), strict=False):
            codes[:, context] = self._others(codes[:, place], placement)
        super().add_context(seen, placement, codes)

    def _others(self, values: Floats, placement: Placement) -> Floats:
        assert placement.patients is not None
        return mean_of_other_rows(values, placement.patients)

    def draw(
        self, seen: MethodColumns, placement: Placement, codes: Floats, cells: Mask, draw: DrawCells
    ) -> Floats:
        """A patient's later rows are drawn given the earlier ones."""
        assert placement.patients is not None
        order = placement.timeline.order if placement.timeline else np.arange(len(codes))
        turns: Ints = np.empty_like(order)
        turns[order] = pd.Series(cells[order].any(1)).groupby(placement.patients[order]).cumsum()
        for turn in range(1, TURNS + 1):
            codes = draw(codes, cells & (turns.clip(max=TURNS) == turn)[:, None])
            self.add_context(seen, placement, codes)
        return codes


def _averaged(columns: Sequence[Column]) -> list[int]:
    """The columns whose mean over a patient's other rows serves as context."""
    return [
        place
        for place, column in enumerate(columns)
        if not (column.per_patient or column.kind == "nominal" or column.role == "context")
    ][:MOST_CONTEXT_COLUMNS]
