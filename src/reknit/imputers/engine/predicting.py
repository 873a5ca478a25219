"""Probabilities per bin for chosen cells, from the network."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from reknit.imputers.engine.encoding import Encoding, Grid
from reknit.networks import mixture
from reknit.networks.table_network import TableNetwork

CHUNK_CELLS = 24_000  # small enough to stay in the processor's cache


class Predicted(NamedTuple):
    """Distributions for cells of one sort, ordered or nominal."""

    grid: Grid
    row: Tensor
    column: Tensor  # within the grid
    place: Tensor  # within the network's row
    probabilities: Tensor  # (n_cells, n_bins)


def chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    size = max(16, CHUNK_CELLS // n_columns)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def widen(parameters: Tensor, factor: Tensor | float) -> Tensor:
    """Stretch mixtures about their means."""
    logits, location, log_scale = parameters
    mean = (logits.softmax(0) * location).sum(0)
    return torch.stack(
        [logits, mean + (location - mean) * factor, log_scale + torch.as_tensor(factor).log()]
    )


@torch.no_grad()
def predict(
    network: TableNetwork,
    encoding: Encoding,
    rows: Tensor,
    visible: Tensor,
    unrecorded: Tensor,
    chosen: Tensor,
    width: Tensor,
) -> tuple[Tensor, Predicted, Predicted]:
    """The Gaussian guess and the ensemble's mean distributions, in the precision of `rows`.

    The masks are (n_rows, n_columns), and `width` holds each ordered column's stretch.
    """
    n_members, dtype = network.shape.n_members, rows.dtype
    rows, visible, unrecorded = (
        part.expand(n_members, -1, -1) for part in (rows, visible.to(dtype), unrecorded)
    )
    inputs = network.prepare(rows, visible, unrecorded, dtype)
    cells = network.cells(chosen.expand(n_members, -1, -1))
    parameters, logits = network(inputs, cells)
    parameters = widen(parameters, width.to(dtype)[cells.ordered[1]])
    row, column = cells.ordered[:, : cells.ordered.shape[1] // n_members]
    # The ensemble is one mixture with all its members' components.
    by_member = parameters.unflatten(2, (n_members, len(row)))
    by_member[0] = by_member[0].log_softmax(0)
    masses = mixture.bin_probabilities(
        by_member.flatten(1, 2), encoding.ordered.cuts.to(dtype)[column]
    )
    ordered = Predicted(encoding.ordered, row, column, column, masses)
    row, column = cells.nominal[:, : cells.nominal.shape[1] // n_members]
    masses = logits.softmax(1).unflatten(0, (n_members, len(row))).mean(0)
    return (
        inputs.guess[0],
        ordered,
        Predicted(encoding.nominal, row, column, column + encoding.n_ordered, masses),
    )
