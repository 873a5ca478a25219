"""A formula as arrays for each imputation, with the same coefficients in all of them."""

import ast
import math

import formulaic
import numpy as np
import pandas as pd
from formulaic.parser.types import Factor as Lookup
from formulaic.parser.types import Term

from reknit.analysis.formula import MAX_COEFFICIENTS, parse, too_large
from reknit.analysis.outcomes import read_outcome
from reknit.analysis.variables import Factor, Variables
from reknit.arrays import Ints
from reknit.errors import ReknitError

INTERCEPT = "Intercept"


class Matrices:
    """`rows` holds the outcome, event, offset, stratum and group of each row that can be used."""

    def __init__(
        self, formula: str, variables: Variables, family: str | None, group: str | None
    ) -> None:
        (left, terms), show = parse(formula, variables.spelling), variables.spelling.show
        self.family, self.meaning, response = read_outcome(left, variables, family)
        rows = pd.DataFrame(response).assign(offset=0.0, stratum=0)
        factors: dict[str, Factor] = {}
        # A baseline hazard does the work of an intercept, so labels are coded as if there were one.
        self._terms = [Term([Lookup("1", eval_method="literal")])] * (
            () in terms or self.family == "cox"
        )
        for term in filter(None, terms):
            match term:
                case [ast.Call(ast.Name("offset"), [inner], [])]:
                    rows["offset"] += variables.numbers(inner)
                case [ast.Call(ast.Name("strata"), [_, *_] as parts, [])]:
                    if self.family != "cox":
                        raise ReknitError("strata() is for Cox regression. Here, use C() instead.")
                    keys = [rows["stratum"], *map(variables.labels, parts)]
                    rows["stratum"] = rows.groupby(keys, observed=True).ngroup()
                case _:
                    factors |= {show(node): variables.predictor(node) for node in term}
                    self._terms.append(
                        Term(Lookup(show(node), eval_method="lookup") for node in term)
                    )
        if show(left) in factors:
            raise ReknitError(f"{show(left)!r} is on both sides of the formula. Remove one.")
        if len(self._terms) <= (self.family == "cox"):
            raise ReknitError("The formula has no term to estimate. Add one after the ~.")
        if group is not None:
            rows["group"] = pd.factorize(variables.frame[variables.spelling.check(group)])[0]
            if (rows["group"] < 0).any():
                raise ReknitError(f"The group column {group!r} has gaps. Give every row its group.")
        self.complete = ~np.column_stack([*map(pd.isna, (rows, *factors.values()))]).any(1)
        if not self.complete.any():
            raise ReknitError("No row has every value that the model needs. Use fewer columns.")
        self.rows, self._factors, self.references = rows, factors, {}
        widths = {name: factor[:1].size for name, factor in factors.items()}
        for name, factor in factors.items():
            if isinstance(factor, pd.Categorical):
                levels = factor[self.complete].remove_unused_categories().categories
                if len(levels) < 2:
                    raise ReknitError(f"{name!r} has one level in the rows analysed. Remove it.")
                factors[name], widths[name] = factor.set_categories(levels), len(levels)
                self.references[name] = levels[0]
        sizes = (math.prod(widths.get(f.expr, 1) for f in term.factors) for term in self._terms)
        if sum(sizes) > MAX_COEFFICIENTS:
            raise too_large()

    def of(self, rows: Ints) -> tuple[pd.DataFrame, pd.DataFrame]:
        """One imputation's part of `rows`, and its predictors."""
        rows = rows[self.complete[rows]]
        factors = {name: factor[rows] for name, factor in self._factors.items()}
        matrix = formulaic.Formula(self._terms, _ordering="none").get_model_matrix(
            pd.DataFrame(index=range(len(rows))),
            {name: pd.Series(f) if f.ndim == 1 else f for name, f in factors.items()},
        )
        predictors = pd.DataFrame(matrix.iloc[:, int(self.family == "cox") :], dtype=float)
        return self.rows.iloc[rows].reset_index(drop=True), predictors
