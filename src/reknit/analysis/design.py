"""A formula as arrays for each imputation, with the same coefficients in all of them."""

import ast
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import patsy

from reknit.analysis.formula import MAX_COEFFICIENTS, parse, too_large
from reknit.analysis.outcomes import Outcome, read_outcome
from reknit.analysis.variables import Factor, Variables, is_empty
from reknit.arrays import Floats, Ints
from reknit.errors import ReknitError

INTERCEPT = "Intercept"


class Block(NamedTuple):
    """The rows of one imputation that have every value the model needs."""

    outcome: Outcome
    predictors: pd.DataFrame
    offset: Floats
    strata: Ints
    groups: Ints | None  # None where no two rows share a patient


class Design:
    def __init__(
        self, formula: str, variables: Variables, family: str | None, group: str | None
    ) -> None:
        left, terms = parse(formula, variables.spelling)
        self.outcome = read_outcome(left, variables, family)
        self._variables, n_rows = variables, len(variables.frame)
        self._offset, self._strata = np.zeros(n_rows), np.zeros(n_rows)
        self._factors: dict[str, Factor] = {}
        self._terms: list[patsy.Term] = []
        # A baseline hazard does the work of an intercept, so labels are coded as if there were one.
        for term in [(), *terms] if self.outcome.family == "cox" else terms:
            self._add(term, ast.unparse(left))
        if len(self._terms) <= (self.outcome.family == "cox"):
            raise ReknitError("The formula has no term to estimate. Add one after the ~.")
        self._groups = None
        if group is not None:
            self._groups = pd.factorize(variables.frame[variables.spelling.check(group)])[0]
            if (self._groups < 0).any():
                raise ReknitError(f"The group column {group!r} has gaps. Give every row its group.")

        needed = [self.outcome.values, self._offset, self._strata, *self._factors.values()]
        needed += [] if self.outcome.events is None else [self.outcome.events]
        self.complete = ~np.any([is_empty(factor) for factor in needed], axis=0)
        self.references: dict[str, str] = {}
        for name, factor in self._factors.items():
            if isinstance(factor, pd.Categorical) and self.complete.any():
                levels = factor[self.complete].remove_unused_categories().categories
                if len(levels) < 2:
                    raise ReknitError(f"{name!r} has one level in the rows analysed. Remove it.")
                self._factors[name], self.references[name] = (
                    factor.set_categories(levels),
                    levels[0],
                )
        if sum(map(self._width, self._terms)) > MAX_COEFFICIENTS:
            raise too_large()

    def _add(self, term: tuple[ast.expr, ...], outcome: str) -> None:
        variables = self._variables
        match term:
            case [ast.Call(ast.Name("offset"), [inner], [])]:
                self._offset = self._offset + variables.numbers(inner)
                return
            case [ast.Call(ast.Name("strata"), [_, *_] as parts, [])]:
                if self.outcome.family != "cox":
                    raise ReknitError("strata() is for Cox regression. Here, use C() instead.")
                labels = pd.DataFrame(
                    dict(enumerate([self._strata, *map(variables.labels, parts)]))
                )
                self._strata[:] = labels.groupby(list(labels), observed=True).ngroup()
                return
        names = [variables.spelling.show(node) for node in term]
        for name, node in zip(names, term, strict=True):
            if ast.unparse(node) == outcome:
                raise ReknitError(f"{name!r} is on both sides of the formula. Remove one.")
            if name not in self._factors:
                self._factors[name] = variables.with_value_labels(node, variables.factor(node))
        if (looked_up := patsy.Term(map(patsy.LookupFactor, names))) not in self._terms:
            self._terms.append(looked_up)

    def _width(self, term: patsy.Term) -> int:
        factors = [self._factors[factor.name()] for factor in term.factors]
        return math.prod(
            len(factor.categories) if isinstance(factor, pd.Categorical) else factor[:1].size
            for factor in factors
        )

    def block(self, rows: Ints) -> Block:
        rows = rows[self.complete[rows]]
        if not len(rows):
            raise ReknitError("no row has every value that the model needs. Use fewer columns.")
        # With no factor to count the rows, patsy needs a frame.
        data = {name: factor[rows] for name, factor in self._factors.items()}
        matrix = patsy.dmatrix(
            patsy.ModelDesc([], self._terms), data or pd.DataFrame(index=rows), NA_action="raise"
        )
        info = matrix.design_info
        shown = self._terms[self.outcome.family == "cox" :]
        order = np.r_[tuple(info.term_slices[term] for term in shown)]
        events = self.outcome.events
        groups = None if self._groups is None else pd.factorize(self._groups[rows])[0]
        return Block(
            self.outcome._replace(
                values=self.outcome.values[rows], events=None if events is None else events[rows]
            ),
            pd.DataFrame(np.asarray(matrix), columns=info.column_names).take(order, axis=1),
            self._offset[rows],
            self._strata[rows].astype(int),
            None if groups is None or groups.max() + 1 == len(rows) else groups,
        )
