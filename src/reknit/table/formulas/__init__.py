"""A regression's formula, worked out on a table's codes. No part of one is ever executed."""

from reknit.table.formulas.model import AnalysisModel, read_model
from reknit.table.formulas.syntax import Formula, parse
from reknit.table.formulas.terms import Term

__all__ = ["AnalysisModel", "Formula", "Term", "parse", "read_model"]
