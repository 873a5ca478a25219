"""Blocks of the stacked file that R, SPSS and Stata take multiple imputations from."""

import numpy as np
import pandas as pd

from reknit.errors import ReknitError, listing
from reknit.files.changes import bare
from reknit.table.plan import Plan
from reknit.table.stack import StackNames


def as_block(table: pd.DataFrame, number: int, names: StackNames) -> pd.DataFrame:
    """`table`, whose index counts its rows from 0, behind the block's and the rows' numbers."""
    if taken := [name for name in names if name in table]:
        raise ReknitError(
            f"The table has the column {listing(taken)}, which a stack of imputations adds. If it "
            "is a stack, give the original table. Otherwise rename the column."
        )
    keys = pd.DataFrame({names.block: number, names.row: table.index + 1}, table.index)
    block = pd.concat([keys, table], axis=1)
    block.attrs = bare(table).attrs
    return block


def coded_columns(table: pd.DataFrame, plan: Plan) -> list[str]:
    """The columns with gaps that hold a code, such as the schema's 999."""
    return [
        c.name
        for c in plan.columns
        if (np.isnan(c.encode(table[c.name])) & table[c.name].notna()).any()
    ]


def without_codes(table: pd.DataFrame, plan: Plan, names: list[str]) -> pd.DataFrame:
    """Other programs would take those codes for measurements."""
    emptied = table.copy(deep=False)
    for name in names:
        emptied[name] = table[name].mask(
            np.isnan(plan.columns[plan.positions[name]].encode(table[name]))
        )
    return emptied
