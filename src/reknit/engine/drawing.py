"""Draw a row's gaps one after another, each given those drawn before, so that they cohere."""

import numpy as np
import torch
from torch import Tensor

from reknit.arrays import Floats
from reknit.engine.encoding import Encoding
from reknit.engine.network import Masks, TableNetwork
from reknit.engine.predicting import Calibration, chunks, run
from reknit.engine.tilt import DrawnTilt
from reknit.table.task import Draw

MOST_ROUNDS = 24


def schedule_rounds(wanted: Tensor, priority: Tensor, stage: Tensor) -> Tensor:
    """The round in which each wanted cell is drawn, and -1 for the other cells.

    A row with more gaps than rounds draws several at a time, and more of them as less is unknown.
    """
    rounds = torch.full(wanted.shape, -1)
    order = priority.argsort(stable=True)
    for number, current in enumerate(stage.unique()):
        own = (wanted & (stage == current))[:, order]
        rank = own.cumsum(1) - 1
        squeezed = (
            MOST_ROUNDS * (rank.clamp(min=0) / own.sum(1, keepdim=True).clamp(min=1)).sqrt()
        ).long()
        rounds[:, order] = torch.where(
            own, rank.minimum(squeezed) + number * MOST_ROUNDS, rounds[:, order]
        )
    return rounds


def draw_gaps(
    member: TableNetwork,
    encoding: Encoding,
    tilt: DrawnTilt,
    calibration: Calibration,
    priority: Tensor,
    codes: Floats,
    draw: Draw,
) -> Floats:
    order = encoding.order
    rows, known = encoding.rows(codes)
    wanted, uniform = (
        torch.from_numpy(draw.wanted[:, order]),
        torch.from_numpy(draw.uniform[:, order]),
    )
    rounds = schedule_rounds(wanted & ~known, priority, torch.from_numpy(draw.stage[order]))
    drawn, visible = torch.from_numpy(codes[:, order]), known.clone()
    odds = {
        place: encoding.by_class(place, draw.log_odds[position]).softmax(0)
        for place, position in enumerate(order.tolist())
        if position in draw.log_odds
    }
    for number in rounds[rounds >= 0].unique():
        active = (rounds == number).any(1).nonzero()[:, 0]
        for part in chunks(len(active), len(order)):
            own = active[part]
            chosen = rounds[own] == number
            outputs = run(
                member, rows[own], Masks.apart(visible[own], ~known[own] & ~chosen), chosen
            )
            for cells in tilt.distributions(outputs, member, encoding, calibration):
                probabilities = cells.probabilities
                for place, factors in odds.items():
                    if (shifted := cells.place == place).any():
                        probabilities[shifted] *= factors
                spot = own[cells.row], cells.place
                index, drawn[spot] = cells.grid.quantile(probabilities, cells.column, uniform[spot])
                rows[spot], visible[spot] = cells.grid.middle[cells.column, index], True
    values = drawn.numpy()
    classes = np.where((rounds >= 0).numpy(), rows.numpy(), -1)
    # The low digits of the number that chose the class are still unused.
    encoding.draw_rare_levels(values, classes, uniform.numpy() * 2**20 % 1)
    return encoding.in_table_order(values)
