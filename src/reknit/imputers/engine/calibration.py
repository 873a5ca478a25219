"""Use held-out cells to decide, per column, how wide the network's distributions should be and
how far to prefer them to the column's plain distribution."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reknit.arrays import Floats
from reknit.imputers.engine.encoding import Encoding
from reknit.imputers.engine.fitting import Data
from reknit.imputers.engine.predicting import Predicted, chunks, predict
from reknit.imputers.engine.summary import summarise_cells
from reknit.imputers.methods.base import HeldOut
from reknit.networks.table_network import TableNetwork

MOST_CELLS = 400_000
TRUSTS = torch.linspace(0, 1, 11, dtype=torch.float64)
# Before the data speak, a column is likely to be either noise or about as the network says.
TRUST_PRIOR = torch.tensor([0.3, *[0.02] * 6, 0.04, 0.07, 0.12, 0.35], dtype=torch.float64)
WIDTH_PRIOR_CELLS = 150


class Calibration(NamedTuple):
    trust: Tensor  # (n_columns,): the network's weight in a best guess
    width: Tensor  # (n_ordered,): the stretch of its distributions


def calibrate(
    network: TableNetwork, encoding: Encoding, data: Data, codes: Floats
) -> tuple[Calibration, list[HeldOut]]:
    """Each member is judged on the cells that it never saw. `codes` are in the network's order."""
    n_columns, n_ordered = codes.shape[1], encoding.n_ordered
    unstretched = torch.ones(n_ordered, dtype=torch.float64)
    ordered, nominal = _predict_held_out(network, encoding, data, unstretched)
    truth = torch.from_numpy(codes)
    evidence = torch.zeros(n_columns, len(TRUSTS), dtype=torch.float64)
    for cells in (ordered, nominal):
        found = data.bins[cells.row, cells.place]
        evidence += _trust_evidence(cells, found, truth[cells.row, cells.place], encoding.is_label)
    trust = _posterior_trust(evidence)
    width = _widths(ordered, data.bins[ordered.row, ordered.place], encoding)
    if n_ordered and (width - 1).abs().max() > 0.02:
        ordered, _ = _predict_held_out(network, encoding, data, width)
    places = torch.cat([ordered.place, nominal.place]).numpy()
    results = torch.cat(
        [
            torch.stack([truth[cells.row, cells.place], guess, low, high])
            for cells in (ordered, nominal)
            for guess, _, low, high in [summarise_cells(cells, encoding, trust, 0.9)]
        ],
        dim=1,
    ).numpy()
    held_out = [HeldOut(*results[:, places == place]) for place in np.argsort(encoding.order)]
    return Calibration(trust, width), held_out


def _predict_held_out(
    network: TableNetwork, encoding: Encoding, data: Data, width: Tensor
) -> tuple[Predicted, Predicted]:
    n_rows, n_columns = data.rows.shape
    found: list[list[Predicted]] = [[], []]
    for index in range(network.shape.n_members):
        member = network.member(index)
        for part in chunks(min(n_rows, max(1, MOST_CELLS // n_columns)), n_columns):
            own = data.known[part] & (data.holder[part] == index)
            rows = own.any(1).nonzero()[:, 0]
            visible = (data.known[part] & ~own)[rows]
            _, *sorts = predict(
                member, encoding, data.rows[part][rows].float(), visible, ~visible, own[rows], width
            )
            for kept, cells in zip(found, sorts, strict=True):
                kept.append(
                    cells._replace(
                        row=rows[cells.row] + part.start, probabilities=cells.probabilities.double()
                    )
                )
    ordered, nominal = (
        Predicted(kept[0].grid, *map(torch.cat, list(zip(*kept, strict=True))[1:]))
        for kept in found
    )
    return ordered, nominal


def _trust_evidence(cells: Predicted, found: Tensor, truth: Tensor, is_label: Tensor) -> Tensor:
    """(n_columns, n_trusts) log likelihoods: of the level for labels, of the miss for numbers."""

    def by_column(values: Tensor) -> Tensor:
        return values.new_zeros(len(is_label), values.shape[1]).index_add_(0, cells.place, values)

    grid, column = cells.grid, cells.column
    chance = cells.probabilities.gather(1, found[:, None])
    of_labels = by_column(
        torch.lerp(grid.share[column, found, None], chance, TRUSTS).clamp(min=1e-9).log()
    )
    centre = (grid.low + grid.high) / 2
    plain = (grid.share * centre).sum(1)[column]
    expected = (cells.probabilities * centre[column]).sum(1)
    unit = (grid.high.amax(1) - grid.low.amin(1)).clamp(min=1e-300)[column, None]
    squares = by_column(
        ((torch.lerp(plain[:, None], expected[:, None], TRUSTS) - truth[:, None]) / unit).square()
    )
    counts = by_column(torch.ones_like(chance))
    return torch.where(is_label[:, None], of_labels, -counts / 2 * squares.clamp(min=1e-30).log())


def _posterior_trust(evidence: Tensor) -> Tensor:
    """Columns lend each other strength: the prior is refitted to the table (empirical Bayes)."""
    prior = TRUST_PRIOR
    for _ in range(10):
        posterior = (evidence + prior.log()).softmax(1)
        prior = posterior.sum(0) + 4 * TRUST_PRIOR
    return posterior @ TRUSTS


def _widths(cells: Predicted, found: Tensor, encoding: Encoding) -> Tensor:
    """The spread of the true values' normal scores, which is 1 where distributions are right."""
    cumulative = functional.pad(cells.probabilities.cumsum(1), (1, 0))
    ends = cumulative.gather(1, torch.stack([found, found + 1], 1)).clamp(0.002, 0.998)
    # Tied values cover a range of scores: average over it.
    points = torch.lerp(ends[:, :1], ends[:, 1:], torch.linspace(0.05, 0.95, 10, dtype=ends.dtype))
    size = torch.special.ndtri(points).abs().mean(1) / (2 / torch.pi) ** 0.5
    counted = (~encoding.is_label[cells.place]).double()
    sums, counts = (
        torch.bincount(cells.place, w, encoding.n_ordered) for w in (size * counted, counted)
    )
    pooled = (sums.sum() + WIDTH_PRIOR_CELLS) / (counts.sum() + WIDTH_PRIOR_CELLS)
    width = (sums + WIDTH_PRIOR_CELLS * pooled) / (counts + WIDTH_PRIOR_CELLS)
    return torch.where(encoding.is_label[: encoding.n_ordered], 1, width.clamp(0.7, 1.5)).double()
