"""Reduce each cell's distribution to a best guess, its probability and an interval."""

import torch
from torch import Tensor

from reknit.imputers.engine.encoding import Encoding
from reknit.imputers.engine.predicting import Predicted


def summarise_cells(
    cells: Predicted, encoding: Encoding, trust: Tensor, level: float | None
) -> Tensor:
    """(4, n_cells): guess, probability, low and high. Without a level, the ends are the guess."""
    grid, column = cells.grid, cells.column
    centre = ((grid.low + grid.high) / 2)[column]
    blended = torch.lerp(grid.share[column], cells.probabilities, trust[cells.place, None])
    is_nominal = grid is encoding.nominal
    probability, likeliest = (
        blended * encoding.leading_share[column] if is_nominal else blended
    ).max(1)
    mode = centre.gather(1, likeliest[:, None])[:, 0]
    guess = torch.where(encoding.is_label[cells.place], mode, (blended * centre).sum(1))
    if level is None or is_nominal:
        return torch.stack([guess, probability, guess, guess])
    ends = (
        grid.quantile(cells.probabilities, column, (1 + side * level) / 2)[1] for side in (-1, 1)
    )
    return torch.stack([guess, probability, *ends])
