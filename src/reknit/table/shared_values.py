"""Apply the rules, which know single rows, to values that several rows share."""

import numpy as np

from reknit.arrays import Floats
from reknit.table.patients import first_rows
from reknit.table.repair import Repaired, enforce
from reknit.table.view import View

ROUNDS = 3


def enforce_shared(view: View, proposed: Floats, rounding: bool) -> Repaired:
    """`enforce`, such that a patient or a cluster keeps one value in all of its rows.

    The other cells of a row give way first. If one row still needs another shared value, all rows
    take it, unless it was recorded. A row that cannot hold the shared value gets none.
    """
    rules = view.plan.rules
    ruled = {position for positions, _ in rules.parts for position in positions}
    shared = {p: units for p, units in view.sharers.items() if p in ruled - rules.equals.keys()}
    if not shared:
        return enforce(rules, proposed, view.open, rounding)
    agreed, others = proposed.copy(order="F"), view.open.copy()
    others[:, [position for position in shared if position not in rules.gates]] = False
    for rounds_left in reversed(range(ROUNDS)):
        yielded = enforce(rules, agreed, others, rounding).codes
        repaired = enforce(rules, np.where(np.isnan(yielded), agreed, yielded), view.open, rounding)
        moves = {
            p: np.nan_to_num(
                np.abs(repaired.codes[:, p] - np.where(view.open[:, p], agreed[:, p], np.nan))
            )
            for p in shared
        }
        if not rounds_left or not any(move.any() for move in moves.values()):
            break
        for position, units in shared.items():
            by_move = np.argsort(-moves[position], kind="stable")
            furthest = by_move[first_rows(units[by_move])][units]
            unrecorded = np.bincount(units, ~np.isnan(view.codes[:, position]))[units] == 0
            taken = unrecorded & view.open[:, position] & (moves[position][furthest] > 0)
            agreed[taken, position] = repaired.codes[furthest[taken], position]
    for position, move in moves.items():
        repaired.conflicted[move > 0, position] = True
        repaired.codes[move > 0, position] = np.nan
    return repaired
