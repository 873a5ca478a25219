"""Draw completed tables that obey the rules, with optional shifts for sensitivity analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Mask
from reknit.errors import ReknitError, nearest
from reknit.imputers.completion import Completion, candidates, complete
from reknit.imputers.methods.base import Draw, Method
from reknit.imputers.noise import cell_uniforms
from reknit.table.patients import first_rows, number_patients
from reknit.table.plan import Plan
from reknit.table.repair import violation
from reknit.table.view import View

REDRAWS = 8
TURNS = 4  # a patient's further rows share the last turn

Deltas = Mapping[str, float | Mapping[Any, float]]


@dataclass(frozen=True)
class Shifts:
    """By the table's column position."""

    added: dict[int, float] = field(default_factory=dict)
    log_odds: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def read(cls, plan: Plan, deltas: Deltas) -> "Shifts":
        shifts = cls()
        for name, delta in deltas.items():
            if str(name) not in plan.names:
                raise ReknitError(
                    f"Cannot shift {name!r}: no such column. {nearest(name, plan.names)}"
                )
            position = plan.names.index(str(name))
            column = plan.columns[position]
            if not (column.modelled and plan.fillable[position]) or position in plan.rules.equals:
                raise ReknitError(
                    f"Cannot shift {name!r}: its values are not drawn. Shift another."
                )
            sizes = list(delta.values()) if isinstance(delta, Mapping) else [delta]
            if not all(
                isinstance(size, int | float | np.number) and np.isfinite(size) for size in sizes
            ):
                raise ReknitError(f"The delta for {name!r} must be a finite number.")
            if isinstance(delta, Mapping):
                odds = shifts.log_odds[position] = np.zeros(len(column.levels))
                for level, size in delta.items():
                    if not column.is_label or np.isnan(code := column.encode_constant(level)):
                        hint = (
                            nearest(level, column.levels) if column.is_label else "Give a number."
                        )
                        raise ReknitError(f"Column {name!r} has no label {level!r}. {hint}")
                    odds[int(code)] = size
            elif column.kind == "nominal":
                raise ReknitError(f"{name!r} has unordered labels. Shift one: {{label: delta}}.")
            elif column.is_label:
                shifts.log_odds[position] = delta * np.arange(len(column.levels), dtype=float)
            else:
                shifts.added[position] = delta
        return shifts


def draw_table(
    view: View, method: Method | None, number: int, first_row: int, shifts: Shifts, rounding: bool
) -> Completion:
    """Completed table `number`. A row that breaks a rule is drawn again, and at last repaired."""
    origins, rules, given = view.layout.origins, view.plan.rules, view.model_codes
    if method is None:
        return complete(view, candidates(view, view.to_table(given), rounding), rounding)
    wanted = view.open.copy()
    for position in rules.gates:
        wanted[:, position] &= ~rules.closed(position, view.codes, decided_only=True)
    wanted[:, list(rules.equals.keys() - set(rules.differences))] = False
    model_wanted = view.to_model(wanted) & np.isnan(given)
    log_odds = {
        place: shifts.log_odds[origin]
        for place, origin in enumerate(origins)
        if origin in shifts.log_odds
    }
    key, stage = [method.task.seed, number], rules.depths()[origins]

    def draw(codes: Floats, cells: Mask, attempt: int) -> Floats:
        """`codes`, with new values in `cells`."""
        drawn, rows = codes.copy(), np.flatnonzero(cells.any(1))
        if len(rows):
            places = view.model_row_numbers[rows] + first_row
            uniform = cell_uniforms([*key, attempt], places, len(origins))
            values = method.draw(codes[rows], Draw(number, cells[rows], uniform, stage, log_odds))
            drawn[rows] = np.where(cells[rows], values, codes[rows])
        return drawn

    def draw_in_turn(codes: Floats, cells: Mask, attempt: int) -> Floats:
        """A patient's later rows are drawn given the earlier ones, so that the rows cohere."""
        if view.patients is None:
            return draw(codes, cells, attempt)
        turns = pd.Series(cells.any(1)).groupby(view.patients).cumsum().to_numpy()
        for turn in range(1, TURNS + 1):
            codes = draw(codes, cells & (turns.clip(max=TURNS) == turn)[:, None], attempt)
            view.average_other_rows(codes)
        return codes

    if view.patients is not None:
        # A patient's own columns come first, and all of their rows are drawn given those.
        shared = np.zeros_like(model_wanted)
        shared[first_rows(view.patients)[:, None], view.shared_places] = True
        needed = pd.DataFrame(model_wanted).groupby(view.patients).transform("any").to_numpy(bool)
        given = np.where(np.isnan(given), view.share(draw(given, shared & needed, 0)), given)
        model_wanted &= np.isnan(given)
    drawn, cells = given, model_wanted
    for attempt in range(REDRAWS + 1):
        drawn = np.where(cells, draw_in_turn(given, cells, attempt), drawn)
        proposed = _shifted(view, view.to_table(drawn), shifts, key, first_row, rounding)
        codes = candidates(view, proposed, rounding)
        broken = violation(rules, codes, view.open, rounding) > 0
        # A whole mouth nearly always breaks one of its many rules, so it goes straight to repair.
        if view.plan.chart or not broken.any():
            break
        cells = model_wanted & broken[:, None]
    return complete(view, codes, rounding)


def _shifted(
    view: View, proposed: Floats, shifts: Shifts, key: list[int], first_row: int, rounding: bool
) -> Floats:
    """Add each delta. It is rounded at random, so that a fraction of a step holds on average."""
    if not shifts.added:
        return proposed
    settled = view.to_table(view.model_codes)
    for position, delta in shifts.added.items():
        column = view.plan.columns[position]
        rows = np.arange(len(proposed))
        if column.per_patient and view.plan.group:
            patients = number_patients(view.frame, [view.plan.group])
            rows = first_rows(patients)[patients]
        chance = cell_uniforms([*key, REDRAWS + 1, position], rows + first_row, 1)[:, 0]
        steps = (
            np.floor(delta / column.step + chance) * column.step
            if rounding and column.step
            else delta
        )
        # A value that the patient's other rows settle is known, and not drawn.
        shifted = proposed[:, position] + steps * np.isnan(settled[:, position])
        proposed[:, position] = shifted.clip(*column.natural_range)
    return proposed
