"""Fit one regression to every imputation, and pool it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reknit import progress
from reknit.analysis.fitting import Fit, fit
from reknit.analysis.matrices import Matrices
from reknit.analysis.outcomes import RATIOS
from reknit.analysis.pooling import ONE_TABLE, pool
from reknit.analysis.stacks import Stack, read_stack
from reknit.analysis.variables import Variables
from reknit.errors import ReknitError, listing
from reknit.settings import check_level
from reknit.table.frames import Table
from reknit.table.identifiers import names_a_key
from reknit.table.schema import SchemaLike, as_schema

OVERDISPERSED = 1.5
FEWEST_TELLING_FILLS = 10  # fewer could be drawn alike by chance


@dataclass(frozen=True)
class PooledRegression:
    """A pooled table, and what a reader needs to know about it.

    Attributes
    ----------
    table
        As from `reknit.pool`. Families other than linear add their ratio, as in `odds_ratio`,
        `odds_ratio_low` and `odds_ratio_high`.
    outcome
        What was modelled, such as "smoker = yes".
    rows
        The fewest and the most rows analysed in one imputation.
    references
        For each label, the level that the others are compared with.
    notes
        Sentences on rows left out, too few imputations, and intervals that may be too narrow.
    """

    table: pd.DataFrame
    family: str
    outcome: str
    m: int
    rows: tuple[int, int]
    references: dict[str, str]
    notes: tuple[str, ...]

    @property
    def ratio(self) -> str | None:
        return RATIOS[self.family]


def pool_regression(
    tables: Table | Iterable[Table],
    formula: str,
    family: str | None = None,
    *,
    level: float = 0.95,
    group: str | None = None,
    schema: SchemaLike = None,
) -> PooledRegression:
    """Fit a regression to each imputation, and pool the fits by Rubin's rules.

    Parameters
    ----------
    tables
        The result of `Imputer.sample`, or one stacked table.
    formula
        Such as "sbp ~ age + C(stage)". docs/inference.md lists the forms. None can run code.
    family
        "linear", "logistic", "poisson", "quasipoisson" or "cox". By default the outcome decides.
    group
        The column that names the patient, where a patient has several rows. Standard errors are
        then robust to that clustering. By default, the schema's group.
    schema
        Column kinds, the order of levels, and codes that mean missing or "does not apply".
    """
    check_level(level)
    stack, declared = read_stack(tables), as_schema(schema)
    variables, group = Variables(stack.frame, declared), group or declared.group
    matrices = Matrices(formula, variables, family, group)
    if _are_copies(stack, variables):
        raise ReknitError(f"The stack's blocks are copies of one table. {ONE_TABLE}")
    fits = []
    with progress.task("Fitting", len(stack.blocks)) as advance:
        for number, rows in enumerate(stack.blocks, 1):
            try:
                fits.append(fit(matrices.family, *matrices.of(rows)))
            except ReknitError as error:
                raise ReknitError(f"In imputation {number}, {error}") from None
            advance(1)
    estimates, variances, degrees, _ = zip(*fits, strict=True)
    table = pool(estimates, variances, min(degrees), level=level)
    if ratio := RATIOS[matrices.family]:
        with np.errstate(over="ignore"):
            ends = np.exp(table[["estimate", "low", "high"]].to_numpy())
        table[[ratio, f"{ratio}_low", f"{ratio}_high"]] = ends
    counts = [int(matrices.complete[rows].sum()) for rows in stack.blocks]
    notes = [
        *_rows_left_out(stack, variables, counts),
        *_cautions(table, fits, group),
        *([] if group else _ungrouped(stack, variables)),
    ]
    described = matrices.family, matrices.meaning, len(fits), (min(counts), max(counts))
    return PooledRegression(table, *described, matrices.references, tuple(notes))


def _are_copies(stack: Stack, variables: Variables) -> bool:
    first, *others = (stack.frame.iloc[rows].reset_index(drop=True) for rows in stack.blocks)
    if stack.original is None or not all(map(first.equals, others)):
        return False
    used = [column for column, _ in variables.used.values()]
    gaps = [sum(np.isnan(c.encode(t[c.name])).sum() for c in used) for t in (stack.original, first)]
    return bool(gaps[0] - gaps[1] >= FEWEST_TELLING_FILLS)


def _rows_left_out(stack: Stack, variables: Variables, counts: list[int]) -> list[str]:
    lost = [len(rows) - count for rows, count in zip(stack.blocks, counts, strict=True)]
    if not any(lost):
        return []
    empty = [name for name, (_, codes) in variables.used.items() if np.isnan(codes).any()]
    number = f"{min(lost):,}" + (f" to {max(lost):,}" if min(lost) < max(lost) else "")
    return [
        f"Left out {number} rows of each imputation, in which {listing(empty)} stayed empty, as a "
        "value does where it does not apply. The result describes the other rows."
    ]


def _cautions(table: pd.DataFrame, fits: list[Fit], group: str | None) -> list[str]:
    notes, worst = [], table.iloc[int(table["m_needed"].argmax())]
    if (needed := int(worst["m_needed"])) > len(fits):
        notes.append(
            f"{len(fits)} imputations are too few: {worst['fmi']:.1%} of the information on "
            f"{worst.name!r} is missing, so another seed would move its interval. Draw at least "
            f"{needed}, as with --imputations {math.ceil(needed / 10) * 10}."
        )
    if all(one.estimates.equals(fits[0].estimates) for one in fits):
        notes.append(
            "Every imputation gave the same estimates. That is right only if the model's columns "
            "had no gaps: copies of one filled table give intervals that are too narrow."
        )
    dispersion = np.mean([one.dispersion for one in fits])
    if dispersion > OVERDISPERSED and not group:
        notes.append(
            f"The counts vary {dispersion:.1f} times as much as Poisson regression assumes, so "
            "these intervals are too narrow. Use the family quasipoisson."
        )
    return notes


def _ungrouped(stack: Stack, variables: Variables) -> list[str]:
    for name in filter(names_a_key, stack.frame.columns):
        keys = stack.frame[name].iloc[stack.blocks[0]].dropna()
        if keys.duplicated().any() and variables.describe(name, keys).kind == "identifier":
            return [
                f"Rows share values of {name!r}, but were taken to be independent, so intervals "
                "may be too narrow. If it names the patient, give it as the group (--group)."
            ]
    return []
