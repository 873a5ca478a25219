"""Several rows per patient, in no order. Each row sees the means of its patient's other rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Mask
from reknit.table.column import Column
from reknit.table.patients import mark_per_patient, mean_of_other_rows
from reknit.table.profile import Profiles
from reknit.table.schema import Schema
from reknit.table.structure import DrawCells, Entries, MethodColumns, Placement, Structure

MOST_CONTEXT_COLUMNS = 100
TURNS = 4  # a patient's further rows share the last turn


@dataclass(frozen=True)
class GroupedRows(Structure):
    @classmethod
    def find(cls, table: Profiles, schema: Schema) -> Self | None:
        return cls(schema.group) if schema.group else None

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> Self | None:
        return cls(state["group"]) if state["group"] else None

    def settled(
        self, table: Profiles, columns: Sequence[Column], codes: Floats, entries: Entries
    ) -> tuple[Structure, Sequence[Column]]:
        return self, mark_per_patient(columns, codes, self.patients(table, columns))

    def method_columns(self, columns: Sequence[Column]) -> MethodColumns:
        plain, origins, _ = super().method_columns(columns)
        context = [
            Column(f"other rows' {plain[place].name}", "continuous", role="context")
            for place in _averaged(plain)
        ]
        return MethodColumns(plain + context, np.r_[origins, np.full(len(context), -1)])

    def place(self, table: Profiles, columns: Sequence[Column], codes: Floats) -> Placement:
        patients = self.patients(table, columns)
        modelled = (column for column in columns if column.modelled)
        shared = {place: patients for place, column in enumerate(modelled) if column.per_patient}
        return replace(super().place(table, columns, codes), patients=patients, shared=shared)

    def add_context(self, seen: MethodColumns, placement: Placement, codes: Floats) -> None:
        assert placement.patients is not None
        contexts = np.flatnonzero(seen.origins < 0)
        for context, place in zip(contexts, _averaged(seen.columns), strict=True):
            codes[:, context] = mean_of_other_rows(codes[:, place], placement.patients)

    def draw(
        self, seen: MethodColumns, placement: Placement, codes: Floats, cells: Mask, draw: DrawCells
    ) -> Floats:
        """A patient's later rows are drawn given the earlier ones."""
        assert placement.patients is not None
        turns = pd.Series(cells.any(1)).groupby(placement.patients).cumsum().to_numpy()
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
