"""Reduce each cell's distribution to a best guess, its probability and an interval."""

import torch
from torch import Tensor

from reknit.engine.encoding import Encoding
from reknit.engine.predicting import Predicted


def blend(cells: Predicted, trust: Tensor | float) -> Tensor:
    """Distributions between the column's own, at a trust of 0, and the network's, at 1.

    The blend is geometric. An average would let a skewed column's far tail rule every cell's mean.
    """
    plain = cells.grid.share.clamp(min=1e-300).log()[cells.column]
    predicted = cells.probabilities.clamp(min=1e-12).log_().minimum(plain + 100)
    return plain.lerp_(predicted, trust).softmax(1)


def summarise_cells(
    cells: Predicted, encoding: Encoding, trust: Tensor, level: float | None
) -> Tensor:
    """(4, n_cells): guess, probability, low and high. Without a level, the ends are the guess."""
    grid, column = cells.grid, cells.column
    centre = ((grid.low + grid.high) / 2)[column]
    blended = blend(cells, trust[cells.place, None])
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
