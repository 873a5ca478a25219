"""Bring what an earlier reknit saved up to today's layout. Each step changes `state` in place."""

import math
from typing import Any


def upgrade(state: dict[str, Any]) -> None:
    _add_what_grades_need(state)


def _add_what_grades_need(state: dict[str, Any]) -> None:
    """Version 1 knows neither a column's usual range nor whether a grade could be chance."""
    for column in state["plan"]["columns"]:
        column.setdefault("usual", None)
    for assessment in state["assessments"].values():
        assessment.setdefault("p_value", math.nan)
        assessment.setdefault("parts", [])
