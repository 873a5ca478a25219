"""The stacked layout of multiple imputation: the original as block 0, then blocks 1 to m."""

from pathlib import PurePath
from typing import NamedTuple


class StackNames(NamedTuple):
    """The two columns that a stack adds: the block's number, and the row's number from 1."""

    block: str
    row: str


R = StackNames(".imp", ".id")
SPSS = StackNames("Imputation_", "Row_")
STATA = StackNames("mi_m", "mi_id")
SAS = StackNames("_IMP_", "_ROW_")
ALL = (R, SPSS, STATA, SAS)


def names_for(path: PurePath) -> StackNames:
    """The names that the usual reader of this format expects."""
    return {".sav": SPSS, ".zsav": SPSS, ".dta": STATA, ".xpt": SAS}.get(path.suffix.lower(), R)
