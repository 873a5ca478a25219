"""Every decision about a table, kept as data: the columns' kinds, the rules and the structure."""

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
from reknit.table.deciding import decide_columns, missing_conditions, table_codes
from reknit.table.discretion import lend_labels, withhold
from reknit.table.events import count_patients, spare_blanks
from reknit.table.expressions import negated
from reknit.table.limits import FEWEST_PATIENTS
from reknit.table.notes import notes_of
from reknit.table.patients import singles_out
from reknit.table.profile import Profile, Profiles
from reknit.table.relations import find_relations
from reknit.table.rules import Rules
from reknit.table.schema import PASSED_KINDS, ColumnSchema, Schema, no_such_column
from reknit.table.structure import Entries, MethodColumns, Structure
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
    relations: tuple[str, ...] = ()  # and those whose `equals` did
    scarce: tuple[str, ...] = ()  # modelled columns that so few patients have that none is saved
    missing_if: dict[str, str] = field(default_factory=dict)

    @classmethod
    def infer(cls, frame: pd.DataFrame, schema: Schema, averages: bool = False) -> "Plan":
        """Decide everything that `schema` leaves open. `averages` is `not Imputer.rounding`."""
        table, declared = Profiles(frame), _entries(frame, schema)
        structure = _structure(table, schema)
        entries = structure.implied_entries(table, declared)
        # A formula's columns keep the meaning that they have on their own.
        analysed = str(schema.to_dict().get("analysis", "")).casefold()
        fixed = {name for name in entries if spelling.is_quoted_in(name, analysed)}
        fixed.update(schema.trial.names)
        columns, codes, patients = decide_columns(table, structure, entries, fixed, averages)
        columns = spare_the_living(columns, codes, list(entries.values()))
        structure, settled = structure.settled(table, columns, codes, entries)
        plan = cls(
            with_usual(settled, codes, patients, {*structure.governed, structure.time or ""}),
            structure,
            (*schema.constraints, *structure.ties),
            {name: entry.equals for name, entry in entries.items() if entry.equals},
            {name: entry.applies_if for name, entry in entries.items() if entry.applies_if},
            missing_if=missing_conditions(entries),
        )
        plan = plan._with_relations(codes, entries)
        plan = plan._with_conditions(codes, entries, patients, structure.clusters(table), fixed)
        return plan._sparing_events(codes, entries, patients)

    @cached_property
    def _general(self) -> list[Column]:
        """The columns, less those whose gaps the structure explains."""
        governed = self.structure.governed
        return [replace(c, role="ignore") if c.name in governed else c for c in self.columns]

    def _with_relations(self, codes: Floats, entries: Entries) -> "Plan":
        members = [
            position
            for position, column in enumerate(self._general)
            if column.modelled and entries[column.name].equals is None
        ]
        found = find_relations(self.columns, codes, members, self.rules.needs)
        return replace(self, equals=self.equals | found, relations=tuple(found))

    def _with_conditions(
        self,
        codes: Floats,
        entries: Entries,
        patients: Ints,
        clusters: Ints | None,
        fixed: set[str],
    ) -> "Plan":
        undeclared = [
            position
            for position, entry in enumerate(entries.values())
            if self.fillable[position]
            and self._general[position].modelled
            and not (entry.applies_if or entry.equals or entry.fill_anyway)
        ]
        living = living_conditions(self._general, codes, undeclared, self.rules.needs)
        needs = replace(self, applies_if=self.applies_if | living).rules.needs
        # A centre that never measured a column is no group to which it does not apply.
        gates = [
            replace(column, role="ignore")
            if column.per_cluster and singles_out(own, clusters)
            else column
            for column, own in zip(self._general, codes.T, strict=True)
        ]
        found, flags = infer_conditions(
            gates, codes, undeclared, needs, patients, self.structure.time
        )
        found |= {n: f"({c}) and {found[n]}" if n in found else c for n, c in living.items()}
        # Such a flag never varies beside a recorded outcome, so no model can learn its effect.
        columns = tuple(
            replace(column, left="it only says who was measured")
            if position in flags
            and column.name not in fixed
            and column.kind == "binary"
            and not np.isnan(codes[:, position]).any()
            else column
            for position, column in enumerate(self.columns)
        )
        conditions = self.applies_if | found
        return replace(self, columns=columns, applies_if=conditions, inferred=tuple(found))

    def _sparing_events(self, codes: Floats, entries: Entries, patients: Ints) -> "Plan":
        columns, scarce = list(self.columns), []
        for position, (column, own) in enumerate(zip(self._general, codes.T, strict=True)):
            learns = column.modelled or (column.kind == "constant" and column.role != "ignore")
            computed = column.name in self.equals
            if learns and not (computed or entries[column.name].fill_anyway):
                asked = np.ones(len(own), dtype=bool)
                if position in self.rules.gates:
                    asked = ~self.rules.closed(position, codes) | ~np.isnan(own)
                columns[position] = spare_blanks(column, own, patients, asked)
            few = 0 < count_patients(patients[np.isfinite(own)]) < FEWEST_PATIENTS
            if few and not column.is_label and column.name not in self.structure.governed:
                scarce.append(column.name)
        left = {column.name for column in columns if column.left} & set(self.inferred)
        return replace(
            self,
            columns=tuple(columns),
            applies_if={name: text for name, text in self.applies_if.items() if name not in left},
            inferred=tuple(name for name in self.inferred if name not in left),
            scarce=tuple(scarce),
        )

    def discreet(self, schema: Schema) -> "Plan":
        """The plan as a model file holds it."""
        if exposed := [name for name in self.scarce if self.columns[self.positions[name]].modelled]:
            raise ReknitError(
                f"Fewer than {FEWEST_PATIENTS} patients have a value in {listing(exposed)}, and a "
                'model file would show it. Fit on more patients, or set role = "ignore" there.'
            )
        rules = [*self.constraints, *self.equals.values(), *self.applies_if.values()]
        columns = (
            replace(column, seen=(0.0, 0.0), limits=(), pair=column.pair and (1, 999))
            if column.name in self.scarce
            else withhold(column, [*rules, str(schema.columns.get(column.name, ""))])
            for column in self.columns
        )
        return replace(self, columns=tuple(columns))

    def with_labels_of(self, frame: pd.DataFrame, is_fitted_table: bool) -> "Plan":
        """A saved plan, with the table's rare labels in the place of those that it withholds."""
        if not any(column.withheld and not column.rare for column in self.columns):
            return self
        columns = (
            lend_labels(column, Profile.of(frame[column.name]), is_fitted_table)
            if column.withheld and column.name in frame
            else column
            for column in self.columns
        )
        return replace(self, columns=tuple(columns))

    def never_recorded(self, name: str) -> str:
        """The condition under which an inferred rule leaves a column empty."""
        return negated(self.applies_if[name])

    def patients(self, frame: pd.DataFrame) -> Ints:
        return self.structure.patients(Profiles(frame), self.columns)

    @cached_property
    def method_columns(self) -> MethodColumns:
        return self.structure.method_columns(self.unpaired)

    @cached_property
    def pairs(self) -> list[int]:
        return [position for position, c in enumerate(self.columns) if c.pair and c.modelled]

    @cached_property
    def unpaired(self) -> list[Column]:
        """The columns, with each of the `pairs` as its first number, then the second numbers."""
        columns = list(self.columns)
        for position in self.pairs:
            first = columns[position] = replace(columns[position], kind="whole", step=1, pair=None)
            seen = self.columns[position].pair or first.seen
            columns.append(replace(first, name=f"{first.name} (second)", seen=seen, usual=None))
        return columns

    @cached_property
    def rules(self) -> Rules:
        return Rules(
            self.columns,
            self.constraints,
            self.equals,
            self.applies_if,
            self.inferred,
            self.relations,
        )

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
        return np.array(
            [c.role == "fill" and c.kind not in unfilled and not c.left for c in self.columns]
        )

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
        return table_codes(table, self.columns, self.missing_if)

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
                "reason": "; ".join(filter(None, [column.reason, column.left])),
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


def _entries(frame: pd.DataFrame, schema: Schema) -> dict[str, ColumnSchema]:
    for name in (*schema.columns, *schema.survey.names, *schema.trial.names):
        if name not in frame.columns:
            raise no_such_column(name, frame.columns)
    entries = {name: schema.columns.get(name, ColumnSchema()) for name in frame.columns}
    # A survey's design predicts, and is never filled.
    for part, kind in ((schema.survey.weights, "continuous"), (schema.survey.strata, "nominal")):
        if part and entries[part].role != "ignore":
            entries[part] = replace(entries[part], role="predictor", kind=kind, levels=None)
    # So does a trial's arm. Doses get a mean each, and no slope.
    if (arm := schema.trial.arm) and (entry := entries[arm]).role != "ignore":
        is_open = not (entry.kind or entry.levels) and frame[arm].nunique() > 2
        entries[arm] = replace(entry, role="predictor", kind="nominal" if is_open else entry.kind)
    if schema.group in entries:
        entries[schema.group] = replace(entries[schema.group], kind="identifier", levels=None)
    return entries
