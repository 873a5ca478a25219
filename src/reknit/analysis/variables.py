"""The columns that an analysis uses, read alike in all imputations, and those it must refuse."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from reknit.analysis.stacks import Stack
from reknit.arrays import Floats, Mask
from reknit.errors import ReknitError
from reknit.files import value_labels
from reknit.table.column import Column
from reknit.table.formulas import Term
from reknit.table.formulas.factors import Factors
from reknit.table.formulas.syntax import Spelling
from reknit.table.kinds import infer_column
from reknit.table.notes import notes_of
from reknit.table.plan import Plan
from reknit.table.schema import PASSED_KINDS, ColumnSchema, Schema


class Variables:
    """`codes` holds an (n_rows, n_columns) array for each imputation."""

    def __init__(self, stack: Stack, names: Iterable[str]) -> None:
        self.value_labels, self.columns = value_labels(stack.tables[0]), []
        ends = np.cumsum([len(table) for table in stack.tables])
        joined = [np.empty((ends[-1], 0))]
        for name in names:
            series = pd.concat([table[name] for table in stack.tables], ignore_index=True)
            self.columns.append(self._describe(stack, series))
            joined.append(_encode(self.columns[-1], series)[:, None])
        self.codes = np.split(np.hstack(joined), ends[:-1])

    def _describe(self, stack: Stack, series: "pd.Series[float]") -> Column:
        name, first = str(series.name), stack.tables[0]
        implied = notes_of(first).columns.get(name, {})
        entry = stack.schema.columns.get(name, ColumnSchema()).over(implied)
        # Judged by one table, since the copies in the others would pass for repeats.
        column = infer_column(
            name, series[(series.index < len(first)) | ~series.duplicated()], entry
        )
        if column.kind in PASSED_KINDS and series.dtype.kind in "iuf":
            return Column(name, "continuous", missing=column.missing + column.not_applicable)
        labelled = isinstance(series.dtype, pd.CategoricalDtype) or name in self.value_labels
        return replace(column, kind="nominal") if labelled and column.kind == "binary" else column

    def encode(self, frame: pd.DataFrame) -> Floats:
        """The codes of another table, such as the original."""
        return np.column_stack([column.encode(frame[column.name]) for column in self.columns])

    def with_gaps(self) -> list[str]:
        """The columns that stayed empty in some rows."""
        empty = np.any([np.isnan(codes).any(0) for codes in self.codes], axis=0)
        return [column.name for column, own in zip(self.columns, empty, strict=True) if own]


def _encode(column: Column, series: "pd.Series[float]") -> Floats:
    codes = column.encode(series)
    if np.isinf(codes).any() and column.kind not in PASSED_KINDS:
        raise ReknitError(
            f"Column {column.name!r} has cells that are not among its numbers or levels. Correct "
            "them, or list them under `missing` in a schema, and impute again."
        )
    return codes


def refuse_guesses(plan: Plan, names: Iterable[str]) -> None:
    """No row leaves an analysis because a column only seemed not to apply to it."""
    for name in names:
        if name in plan.inferred:
            condition = plan.applies_if[name]
            raise ReknitError(
                f"Column {name!r} was recorded only where {condition}, and the other rows would "
                f"leave the analysis. Say which is meant, under [columns.{name}] in a schema. If "
                f"it does not apply to them, write applies_if = '{condition}'. If it was only not "
                "recorded there, write fill_anyway = true, and impute again."
            )


def rows_where(condition: str, tables: list[pd.DataFrame], schema: Schema) -> list[Mask]:
    """In each table, the rows that meet a condition written as in a formula."""
    spelling = Spelling(tables[0].columns)
    names = [spelling.names[p] for p in spelling.positions(spelling.read(condition))]
    variables, spelling = Variables(Stack(tables, None, schema), names), Spelling(names)
    met = []
    for codes in variables.codes:
        factors = Factors(spelling, variables.columns, codes, variables.value_labels, exact=True)
        met.append(Term.of(factors.numbers(spelling.read(condition))).on(codes)[:, 0] == 1)
    return met
