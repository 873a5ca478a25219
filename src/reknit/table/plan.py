"""Every decision about a table, kept as data: the columns' kinds, the rules and the structure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Ints, Mask
from reknit.errors import ReknitError, listing
from reknit.table import spelling
from reknit.table.applicability import infer_conditions
from reknit.table.column import Column
from reknit.table.deaths import living_conditions, spare_the_living
from reknit.table.kinds import decide
from reknit.table.notes import notes_of
from reknit.table.patients import first_rows, is_per_patient
from reknit.table.profile import Profile, Profiles
from reknit.table.rules import Rules
from reknit.table.schema import PASSED_KINDS, ColumnSchema, Schema, no_such_column
from reknit.table.structure import MethodColumns, Structure
from reknit.table.structures import structures
from reknit.table.suspects import suspect_codes
from reknit.table.usual import with_usual


@dataclass(frozen=True)
class Plan:
    """How one kind of table is read and filled. It holds no rows."""

    columns: tuple[Column, ...]
    structure: Structure
    constraints: tuple[str, ...] = ()
    equals: dict[str, str] = field(default_factory=dict)
    applies_if: dict[str, str] = field(default_factory=dict)
    inferred: tuple[str, ...] = ()  # the columns whose `applies_if` came from the data

    @classmethod
    def infer(cls, frame: pd.DataFrame, schema: Schema) -> "Plan":
        """Decide everything that `schema` leaves open."""
        table, declared = Profiles(frame), _entries(frame, schema)
        structure = _structure(table, schema)
        entries = structure.implied_entries(table, declared)
        columns: Sequence[Column] = [decide(table[name], entry) for name, entry in entries.items()]
        patients = structure.patients(table, columns)
        columns = [_once_each(c, table[c.name], entries[c.name], patients) for c in columns]
        codes = _codes(table, columns)
        columns = spare_the_living(columns, codes, list(entries.values()))
        structure, columns = structure.settled(table, columns, codes, entries)
        plan = cls(
            with_usual(columns, codes, patients, {*structure.governed, structure.time or ""}),
            structure,
            (*schema.constraints, *structure.ties),
            {name: entry.equals for name, entry in entries.items() if entry.equals},
            {name: entry.applies_if for name, entry in entries.items() if entry.applies_if},
        )
        governed = structure.governed
        general = [replace(c, role="ignore") if c.name in governed else c for c in columns]
        undeclared = [
            position
            for position, entry in enumerate(entries.values())
            if plan.fillable[position]
            and general[position].modelled
            and not (entry.applies_if or entry.equals or entry.fill_anyway)
        ]
        # A patient's further rows repeat their gaps, and are no new evidence.
        independent = np.isin(np.arange(len(frame)), first_rows(patients))
        living = living_conditions(general, codes, undeclared, plan.rules.needs)
        needs = replace(plan, applies_if=plan.applies_if | living).rules.needs
        found = infer_conditions(general, codes, undeclared, needs, independent)
        found |= {n: f"({c}) and {found[n]}" if n in found else c for n, c in living.items()}
        return replace(plan, applies_if=plan.applies_if | found, inferred=tuple(found))

    def patients(self, frame: pd.DataFrame) -> Ints:
        return self.structure.patients(Profiles(frame), self.columns)

    @cached_property
    def method_columns(self) -> MethodColumns:
        return self.structure.method_columns(self.columns)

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
        return self.codes(Profiles(frame))

    def codes(self, table: Profiles) -> Floats:
        """The (n_rows, n_columns) codes of a table with these columns, in any order."""
        absent = [name for name in self.names if name not in table.frame.columns]
        unknown = table.frame.columns.difference(self.names, sort=False)
        if absent or len(unknown):
            problems = [f"lacks {listing(absent)}"] if absent else []
            problems += [f"has the new {listing(unknown)}"] if len(unknown) else []
            raise ReknitError(
                f"The columns differ from those at fit: this table {' and '.join(problems)}. Give "
                "it the same columns, in any order (an empty one will do), or fit again."
            )
        return _codes(table, self.columns)

    def declined(self, table: Profiles) -> Mask:
        """Cells that hold, or held in their file, a code that means "does not apply"."""
        declined = np.zeros(table.frame.shape, dtype=bool, order="F")
        file_codes = notes_of(table.frame).codes
        for column, own in zip(self.columns, declined.T, strict=True):
            if not (meanings := {spelling.loose_key(code) for code in column.not_applicable}):
                continue
            profile = table[column.name]
            own[:] = profile.spread(profile.among(meanings), False)
            if (original := file_codes.get(column.name)) is not None:
                rows = original.index[original.map(spelling.loose_key).isin(meanings)]
                own |= table.frame.index.isin(rows) & (profile.positions < 0)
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


def find_structure(frame: pd.DataFrame, schema: Schema) -> Structure:
    return _structure(Profiles(frame), schema)


def _structure(table: Profiles, schema: Schema) -> Structure:
    for name in (schema.group, schema.time, schema.cluster):
        if name and name not in table.frame.columns:
            raise no_such_column(name, table.frame.columns)
    return next(filter(None, (kind.find(table, schema) for kind in structures())))


def _codes(table: Profiles, columns: Sequence[Column]) -> Floats:
    codes = np.empty(table.frame.shape, order="F")
    for position, column in enumerate(columns):
        codes[:, position] = column.codes(table[column.name])
    return codes


def _once_each(column: Column, profile: Profile, entry: ColumnSchema, patients: Ints) -> Column:
    """A name or number copied over a patient's rows looks like a label: judge one row each."""
    open_to_doubt = column.kind in ("nominal", "whole") and not (entry.kind or entry.levels)
    repeats = patients.max() + 1 < len(patients)
    if not (open_to_doubt and repeats and is_per_patient(column.codes(profile), patients)):
        return column
    recorded = np.flatnonzero(profile.positions >= 0)
    found = decide(profile.of_rows(recorded[first_rows(patients[recorded])]), entry)
    reason = found.reason.replace("row", "patient")
    return replace(found, reason=reason) if found.kind in PASSED_KINDS else column


def _entries(frame: pd.DataFrame, schema: Schema) -> dict[str, ColumnSchema]:
    """Each column's schema entry, over what its file implies."""
    for name in (*schema.columns, *schema.survey.names):
        if name not in frame.columns:
            raise no_such_column(name, frame.columns)
    implied = notes_of(frame).columns
    entries = {
        name: schema.columns.get(name, ColumnSchema()).over(implied.get(name, {}))
        for name in frame.columns
    }
    # A survey's design predicts, and is never filled.
    for name, kind in ((schema.survey.weights, "continuous"), (schema.survey.strata, "nominal")):
        if name and entries[name].role != "ignore":
            entries[name] = replace(entries[name], role="predictor", kind=kind, levels=None)
    if schema.group in entries:
        entries[schema.group] = replace(entries[schema.group], kind="identifier", levels=None)
    return entries
