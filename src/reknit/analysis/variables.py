"""Work out the parts of a formula on all imputations at once, so that all code them alike."""

import ast
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from reknit.analysis.formula import MAX_COEFFICIENTS, Spelling, names_in, too_large
from reknit.arrays import Floats, Mask
from reknit.errors import ReknitError, nearest
from reknit.files import value_labels
from reknit.table import spelling as cells
from reknit.table.column import Column
from reknit.table.expressions import Expression
from reknit.table.kinds import infer_column
from reknit.table.notes import notes_of
from reknit.table.schema import PASSED_KINDS, ColumnSchema, Schema

Factor = Floats | pd.Categorical  # NaN in the rows that stay empty
MOST_SPLINE_TERMS = 20
_CENTRED = {"constraints": "center"}


class Variables:
    def __init__(self, frame: pd.DataFrame, schema: Schema) -> None:
        self.frame, self.schema = frame, schema
        self.spelling = Spelling(list(frame.columns))
        self.used: dict[str, tuple[Column, Floats]] = {}

    def describe(self, name: str, series: "pd.Series[Any]") -> Column:
        implied = notes_of(self.frame).columns.get(name, {})
        entry = self.schema.columns.get(name, ColumnSchema()).over(implied)
        return infer_column(name, series, entry)

    def _read(self, node: ast.AST) -> tuple[Column, Floats]:
        name = self.spelling.check(self.spelling.show(node))
        if name in self.used:
            return self.used[name]
        series = self.frame[name]
        column = self.describe(name, series)
        if column.kind in PASSED_KINDS:
            if series.dtype.kind not in "iuf":
                raise ReknitError(
                    f"Column {name!r} is taken for {column.kind}, not for a variable. If it holds "
                    'labels, declare kind = "nominal" for it in a schema.'
                )
            column = Column(name, "continuous", missing=column.missing + column.not_applicable)
        codes = column.encode(series)
        if np.isinf(codes).any():
            raise ReknitError(
                f"Column {name!r} has cells that are not among its numbers or levels. Correct "
                "them, or list them under `missing` in a schema, and impute again."
            )
        self.used[name] = column, codes
        return column, codes

    def numbers(self, node: ast.expr) -> Floats:
        match node:
            case ast.Call(ast.Name("I"), [inner], []):
                node = inner
        node_text = self.spelling.show(node, quoted=True)
        read = {column.name: (column, codes) for column, codes in map(self._read, names_in(node))}
        codes = np.column_stack(
            [codes for _, codes in read.values()] or [np.zeros(len(self.frame))]
        )
        values = Expression(node_text, [column for column, _ in read.values()]).evaluate(codes)
        if (np.isnan(values) & ~np.isnan(codes).any(1)).any():
            raise ReknitError(
                f"{node_text!r} has no value in some rows, as with the log of zero. Transform the "
                "column another way, or give it a `min` in a schema and impute again."
            )
        return values

    def condition(self, text: str) -> Mask:
        return self.numbers(self.spelling.parse(self.spelling.hide(text))) == 1

    def factor(self, node: ast.expr) -> Factor:
        match node:
            case ast.Call(ast.Name("C" | "factor"), [inner], []):
                return self.labels(inner)
            case ast.Call(ast.Name("C" | "factor"), [inner, choice], []) | ast.Call(
                ast.Name("C" | "factor"), [inner], [ast.keyword("ref" | "reference", choice)]
            ):
                return self._with_reference(inner, choice)
            case ast.Call(ast.Name("spline"), [inner, size], []) | ast.Call(
                ast.Name("spline"), [inner], [ast.keyword("df", size)]
            ):
                return self._spline(inner, size)
            case ast.Name() if self._holds_labels(self._read(node)[0]):
                return self.labels(node)
        return self.numbers(node)

    def _holds_labels(self, column: Column) -> bool:
        if isinstance(self.frame[column.name].dtype, pd.CategoricalDtype):
            return column.is_label
        padded = any(map(cells.is_padded_code, column.levels))
        return column.is_label and (
            column.level_numbers is None or column.kind == "nominal" or padded
        )

    def labels(self, node: ast.expr) -> pd.Categorical:
        if isinstance(node, ast.Name) and (column := self._read(node)[0]).is_label:
            positions = np.nan_to_num(self._read(node)[1], nan=-1).astype(int)
            levels = list(column.levels)
        else:
            positions, distinct = pd.factorize(self.numbers(node), sort=True)
            if len(distinct) > MAX_COEFFICIENTS:
                raise too_large()
            levels = list(distinct)
        names = [cells.number_text(one) if isinstance(one, float) else str(one) for one in levels]
        return pd.Categorical.from_codes(positions, pd.Index(names, dtype=object))

    def predictor(self, node: ast.expr) -> Factor:
        """A factor, with the codes of a column from SPSS or Stata named by their labels."""
        if not isinstance(factor := self.factor(node), pd.Categorical):
            return factor
        name = self.spelling.show(node.args[0] if isinstance(node, ast.Call) else node)
        spelt = {cells.exact_key(c): v for c, v in value_labels(self.frame).get(name, {}).items()}
        renamed = pd.Index([spelt.get(level, level) for level in factor.categories])
        return factor.rename_categories(renamed) if renamed.is_unique else factor

    def _with_reference(self, node: ast.expr, choice: ast.expr) -> pd.Categorical:
        match choice:
            case ast.Call(ast.Name("Treatment"), [inner], []) | ast.Call(
                ast.Name("Treatment"), [], [ast.keyword("reference", inner)]
            ):
                choice = inner
        labels = self.labels(node)
        wanted = choice.value if isinstance(choice, ast.Constant) else self.spelling.show(choice)
        present = labels.remove_unused_categories().categories
        first = [level for level in present if cells.loose_key(level) == cells.loose_key(wanted)]
        if not first:
            raise ReknitError(
                f"{self.spelling.show(node)!r} has no level {wanted!r}. {nearest(wanted, present)}"
            )
        return labels.set_categories(first + [level for level in present if level not in first])

    def _spline(self, node: ast.expr, size: ast.expr) -> Floats:
        values = self.numbers(node)
        known, n_terms = ~np.isnan(values), getattr(size, "value", None)
        most = min(MOST_SPLINE_TERMS, len(np.unique(values[known])) - 1)
        if not isinstance(n_terms, int) or not 2 <= n_terms <= most:
            raise ReknitError(
                f"A spline takes 2 to {MOST_SPLINE_TERMS} terms, and fewer than its column has "
                "distinct values, as in spline(age, 3)."
            )
        basis = np.full((len(values), n_terms), np.nan)
        basis[known] = pd.DataFrame(dict(TRANSFORMS["cr"](values[known], n_terms, **_CENTRED)))
        return basis
