"""Bring what an earlier reknit saved up to today's layout. Each step changes `state` in place."""

import math
from typing import Any


def upgrade(state: dict[str, Any]) -> None:
    _add_what_grades_need(state)
    _replace_the_draws(state)
    state["plan"].setdefault("missing_if", {})
    state.setdefault("trial", None)
    _add_how_cells_are_read(state)


def _add_what_grades_need(state: dict[str, Any]) -> None:
    """Version 1 knows neither a column's usual range nor whether a grade could be chance."""
    for column in state["plan"]["columns"]:
        column.setdefault("usual", None)
    for assessment in state["assessments"].values():
        assessment.setdefault("p_value", math.nan)
        assessment.setdefault("parts", [])


def _add_how_cells_are_read(state: dict[str, Any]) -> None:
    """Version 1 found no codes, units, pairs, events or relations, and withheld no label."""
    plain = {"left": "", "by_mode": False, "pair": None, "date_format": ""}
    for column in state["plan"]["columns"]:
        for key in (*plain, "placeholders", "units", "limits", "withheld"):
            column.setdefault(key, plain.get(key, []))
    state["plan"].setdefault("relations", [])


def _replace_the_draws(state: dict[str, Any]) -> None:
    """Version 1 drew from its network. Chains are fitted on as many rows, simulated from that."""
    fitted = state["fitted"] or {}
    if "priority" in fitted:
        for key in ("terms", "centre", "spread", "priority"):
            del fitted[key]
        fitted |= {"draws_together": False, "simulated_rows": min(max(state["n_rows"], 30), 20_000)}
