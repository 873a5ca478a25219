"""Every decision about a table, kept as data: the columns' kinds, the rules and the structure."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Ints, Mask
from reknit.errors import ReknitError, listing, nearest
from reknit.table import spelling
from reknit.table.applicability import infer_conditions
from reknit.table.column import Column, distinct_cells
from reknit.table.dental.chart import Chart
from reknit.table.dental.columns import implied_entries, with_recorded, with_shared_ranges
from reknit.table.dental.recognition import find_chart
from reknit.table.dental.sums import find_sums, sum_constraint
from reknit.table.kinds import infer_column
from reknit.table.notes import notes_of
from reknit.table.patients import first_rows, is_per_patient, number_patients, patient_key
from reknit.table.rules import Rules
from reknit.table.schema import PASSED_KINDS, ColumnSchema, Schema
from reknit.table.suspects import suspect_codes


@dataclass(frozen=True)
class Plan:
    """How one kind of table is read and filled. It holds no rows."""

    columns: tuple[Column, ...]
    constraints: tuple[str, ...] = ()
    equals: dict[str, str] = field(default_factory=dict)
    applies_if: dict[str, str] = field(default_factory=dict)
    inferred: tuple[str, ...] = ()  # the columns whose `applies_if` came from the data
    group: str | None = None
    chart: Chart | None = None
    sums: tuple[tuple[str, str, str, int], ...] = ()  # see dental/sums.py

    @classmethod
    def infer(cls, frame: pd.DataFrame, schema: Schema) -> "Plan":
        """Decide everything that `schema` leaves open."""
        entries, chart = _entries(frame, schema), find_chart(frame, schema)
        if chart:
            entries = implied_entries(frame, chart, entries)
        plan = cls(
            tuple(infer_column(name, frame[name], entry) for name, entry in entries.items()),
            tuple(schema.constraints),
            {name: entry.equals for name, entry in entries.items() if entry.equals},
            {name: entry.applies_if for name, entry in entries.items() if entry.applies_if},
            group=schema.group or (chart.patient if chart else None),
        )
        plan = plan._with_repeated_identifiers(frame, entries)
        codes = plan.encode(frame)
        if chart:
            plan = plan._with_chart(frame, chart, codes, entries)
        elif plan.group:
            plan = plan._with_patients(codes, number_patients(frame, [plan.group]))
        # A chart's own gaps follow from which teeth are there.
        charted = {entry.column for entry in plan.chart.entries} if plan.chart else set()
        general = [replace(c, role="ignore") if c.name in charted else c for c in plan.columns]
        undeclared = [
            position
            for position, entry in enumerate(entries.values())
            if plan.fillable[position]
            and general[position].modelled
            and not (entry.applies_if or entry.equals or entry.fill_anyway)
        ]
        found = infer_conditions(
            general, codes, undeclared, plan.rules.needs, plan._independent(frame)
        )
        return replace(plan, applies_if=plan.applies_if | found, inferred=tuple(found))

    def patients_of(self, frame: pd.DataFrame) -> Ints | None:
        """Each row's patient, by the group or else by an identifier that repeats."""
        identifiers = [column.name for column in self.columns if column.kind == "identifier"]
        key = self.group or patient_key(frame, identifiers)
        return number_patients(frame, [key]) if key else None

    def _with_repeated_identifiers(
        self, frame: pd.DataFrame, entries: dict[str, ColumnSchema]
    ) -> "Plan":
        """A name or number copied over a patient's rows looks like a label: judge one row each."""
        if (patients := self.patients_of(frame)) is None:
            return self

        def judged(column: Column) -> Column:
            series, entry = frame[column.name], entries[column.name]
            if column.kind not in ("nominal", "whole") or entry.kind or entry.levels:
                return column
            if not is_per_patient(column.encode(series), patients):
                return column
            recorded = np.flatnonzero(series.notna())
            once = series.iloc[recorded[first_rows(patients[recorded])]]
            found = infer_column(column.name, once, entry)
            reason = found.reason.replace("row", "patient")
            return replace(found, reason=reason) if found.kind in PASSED_KINDS else column

        return replace(self, columns=tuple(map(judged, self.columns)))

    def _independent(self, frame: pd.DataFrame) -> Mask:
        """One row of each patient: further rows repeat their gaps, and are no new evidence."""
        if not self.group:
            return np.ones(len(frame), dtype=bool)
        return np.isin(np.arange(len(frame)), first_rows(number_patients(frame, [self.group])))

    def _with_patients(self, codes: Floats, patients: Ints) -> "Plan":
        columns = tuple(
            replace(column, per_patient=True, reason=f"{column.reason}; one value per patient")
            if column.modelled and is_per_patient(own, patients)
            else column
            for column, own in zip(self.columns, codes.T, strict=True)
        )
        return replace(self, columns=columns)

    def _with_chart(
        self, frame: pd.DataFrame, chart: Chart, codes: Floats, entries: dict[str, ColumnSchema]
    ) -> "Plan":
        by_name = dict(zip(self.names, codes.T, strict=True))
        plan = self._with_patients(codes, chart.rows(frame).patient) if self.group else self
        columns = dict(zip(plan.names, plan.columns, strict=True))
        chart = with_recorded(chart, frame, columns, by_name)
        if not chart.recorded:
            return plan
        if all(entries[entry.column].fill_anyway for entry in chart.entries):
            chart = replace(chart, assumed_present=tuple(chart.teeth))
        sums = tuple(find_sums(chart, by_name))
        constraints = (*self.constraints, *(sum_constraint(*triple) for triple in sums))
        return replace(
            plan,
            columns=with_shared_ranges(chart, columns),
            constraints=constraints,
            chart=chart,
            sums=sums,
        )

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.columns, self.constraints, self.equals, self.applies_if, self.inferred)

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def fillable(self) -> Mask:
        """Per column, whether its gaps are there to be filled."""
        unfilled = (*PASSED_KINDS, "empty")
        return np.array([c.role == "fill" and c.kind not in unfilled for c in self.columns])

    def encode(self, frame: pd.DataFrame) -> Floats:
        """The (n_rows, n_columns) codes of a table with these columns, in any order."""
        absent = [name for name in self.names if name not in frame.columns]
        unknown = frame.columns.difference(self.names, sort=False)
        if absent or len(unknown):
            problems = [f"lacks {listing(absent)}"] if absent else []
            problems += [f"has the new {listing(unknown)}"] if len(unknown) else []
            raise ReknitError(
                f"The columns differ from those at fit: this table {' and '.join(problems)}. Give "
                "it the same columns, in any order (an empty one will do), or fit again."
            )
        codes = np.empty(frame.shape, order="F")
        for position, column in enumerate(self.columns):
            codes[:, position] = column.encode(frame[column.name])
        return codes

    def declined(self, frame: pd.DataFrame) -> Mask:
        """Cells that hold, or held in their file, a code that means "does not apply"."""
        declined = np.zeros(frame.shape, dtype=bool, order="F")
        file_codes = notes_of(frame).codes
        for position, column in enumerate(self.columns):
            if not (meanings := {spelling.loose_key(code) for code in column.not_applicable}):
                continue
            places, cells = distinct_cells(frame[column.name])
            matches = [spelling.loose_key(cell) in meanings for cell in cells]
            declined[:, position] = np.append(matches, False)[places]
            if (original := file_codes.get(column.name)) is not None:
                rows = original.index[original.map(spelling.loose_key).isin(meanings)]
                declined[:, position] |= frame.index.isin(rows) & (places < 0)
        return declined

    def describe(self, codes: Floats) -> pd.DataFrame:
        """One row per column: kind, role, gaps, the reasons, and likely missing-value codes."""
        rows = [
            {
                "kind": column.kind,
                "role": column.role,
                "gaps": int(np.isnan(own).sum()),
                "reason": column.reason,
                "applies_if": self.applies_if.get(column.name, ""),
                "inferred": column.name in self.inferred,
                "equals": self.equals.get(column.name, ""),
                "suspects": suspect_codes(column, own),
            }
            for column, own in zip(self.columns, codes.T, strict=True)
        ]
        return pd.DataFrame(rows, index=pd.Index(self.names, name="column"))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, entries: dict[str, Any]) -> "Plan":
        def frozen(mapping: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in mapping.items()}

        fields = frozen(entries)
        fields["columns"] = tuple(Column(**frozen(column)) for column in entries["columns"])
        fields["chart"] = entries["chart"] and Chart.from_dict(entries["chart"])
        fields["sums"] = tuple(map(tuple, entries["sums"]))
        return cls(**fields)


def _entries(frame: pd.DataFrame, schema: Schema) -> dict[str, ColumnSchema]:
    """Each column's schema entry, over what its file implies."""
    for name in (*schema.columns, *([schema.group] if schema.group else [])):
        if name not in frame.columns:
            raise ReknitError(
                f"The schema names {name!r}, which is not a column. {nearest(name, frame.columns)}"
            )
    implied = notes_of(frame).columns
    entries = {
        name: schema.columns.get(name, ColumnSchema()).over(implied.get(name, {}))
        for name in frame.columns
    }
    if schema.group:
        entries[schema.group] = replace(entries[schema.group], kind="identifier", levels=None)
    return entries
