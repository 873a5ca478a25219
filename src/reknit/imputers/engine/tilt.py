"""Correct the network for inference, and carry the uncertainty of the fit.

Regularisation that suits best guesses shrinks every effect a little, and regressions on the draws
would inherit that. So each column gets a nearly unpenalised generalised linear model on top of the
network: the network's probability for a bin is multiplied by exp(eta * the bin's value), where eta
is linear in the row's other cells. Fitting it makes the drawn values match the observed ones in
their covariance with those cells. Each completed table uses its own draw of the coefficients from
their posterior, as the parametric methods of chained equations do.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from reknit.imputers.engine.encoding import Encoding
from reknit.imputers.engine.fitting import Data
from reknit.imputers.engine.predicting import Predicted, chunks, predict
from reknit.networks.table_network import TableNetwork

MOST_TERMS = 32
CELLS_PER_TERM = 15
N_FOLDS = 4
RIDGE = 4.0


class Tilt(NamedTuple):
    """An ordered column has one model, and a nominal column one per class: one per feature."""

    terms: Tensor  # (n_columns, n_terms): positions among the standardised features; 0 is constant
    estimate: Tensor  # (n_features, n_terms)
    root: Tensor  # (n_features, n_terms, n_terms): a square root of the estimate's covariance
    scale: Tensor  # (n_features,): the features' standard deviations

    def draw(self, generator: torch.Generator) -> Tensor:
        noise = torch.randn(*self.estimate.shape, 1, generator=generator, dtype=torch.float64)
        return self.estimate + (self.root.double() @ noise)[..., 0]

    def design(self, network: TableNetwork, guess: Tensor, cells: Predicted) -> Tensor:
        """(n_cells, n_terms)."""
        standard = ((guess - network.mean[0]) / self.scale.to(guess.dtype)).clamp_(-5, 5)
        return functional.pad(standard, (1, 0), value=1.0)[
            cells.row[:, None], self.terms[cells.place]
        ]

    def apply(
        self,
        coefficients: Tensor,
        network: TableNetwork,
        encoding: Encoding,
        guess: Tensor,
        cells: Predicted,
    ) -> Tensor:
        """The cells' tilted probabilities, not normalised."""
        design = self.design(network, guess, cells)
        if cells.grid is encoding.nominal:
            features = network.class_features[cells.column] + encoding.n_ordered
            exponent = (coefficients[features] @ design[..., None])[..., 0]
        else:
            exponent = _deviations(cells) * (coefficients[cells.place] * design).sum(
                1, keepdim=True
            )
        return cells.probabilities * exponent.clamp_(-4, 4).exp_()


def _deviations(cells: Predicted) -> Tensor:
    """Each bin's distance from the cell's mean, capped so that far tails cannot take over."""
    middle = cells.grid.middle.to(cells.probabilities.dtype)[cells.column]
    deviation = middle.sub_((cells.probabilities * middle).sum(1, keepdim=True))
    cap = 4 * (cells.probabilities * deviation.square()).sum(1, keepdim=True).sqrt() + 0.05
    cap = torch.where((cells.grid.share > 0).sum(1)[cells.column, None] > 2, cap, torch.inf)
    return deviation.clamp_(-cap, cap)


def fit_tilt(
    network: TableNetwork, encoding: Encoding, data: Data, width: Tensor, generator: torch.Generator
) -> Tilt:
    """One Newton step from the network's own predictions, each known cell hidden in its turn."""
    n_features = network.shape.n_features
    terms, used, scale = _choose_terms(network, data)
    tilt = Tilt(terms, torch.empty(0), torch.empty(0), scale)
    score = torch.zeros(n_features, terms.shape[1])
    information = torch.zeros(n_features, terms.shape[1], terms.shape[1])
    members = [network.member(index) for index in range(network.shape.n_members)]
    folds = (
        torch.rand(data.rows.shape, generator=generator)
        .argsort(1)
        .remainder(min(N_FOLDS, data.rows.shape[1]))
    )
    for part in chunks(*data.rows.shape):
        for fold in range(N_FOLDS):
            member = members[(fold + part.start) % len(members)]
            chosen = data.scored[part] & (folds[part] == fold)
            visible = data.known[part] & ~chosen
            guess, ordered, nominal = predict(
                member, encoding, data.rows[part].float(), visible, ~visible, chosen, width
            )
            deviation = _deviations(ordered)
            centred = deviation.sub_((ordered.probabilities * deviation).sum(1, keepdim=True))
            residual = centred.gather(1, data.bins[part][ordered.row, ordered.place, None])
            variance = (ordered.probabilities * centred.square()).sum(1, keepdim=True)
            _accumulate(
                score,
                information,
                tilt.design(member, guess, ordered),
                ordered.place,
                residual,
                variance,
                network,
            )
            chance = nominal.probabilities
            residual = (
                functional.one_hot(data.bins[part][nominal.row, nominal.place], chance.shape[1])
                - chance
            )
            _accumulate(
                score,
                information,
                tilt.design(member, guess, nominal),
                nominal.place,
                residual,
                chance * (1 - chance) * 1.25,
                network,
            )
    used = used[network.column_of_feature].double()
    identity = torch.eye(terms.shape[1], dtype=torch.float64)
    precision = information.double() * used[:, :, None] * used[:, None] + RIDGE * identity
    root = torch.linalg.inv(torch.linalg.cholesky(precision)).mT * used[:, :, None]
    estimate = (root @ (root.mT @ score.double()[..., None]))[..., 0]
    return tilt._replace(estimate=estimate, root=root.float().contiguous())


def _accumulate(
    score: Tensor,
    information: Tensor,
    design: Tensor,
    place: Tensor,
    residual: Tensor,
    variance: Tensor,
    network: TableNetwork,
) -> None:
    """Add cells to their columns' models. `residual` and `variance` have one entry per class."""
    sizes = torch.bincount(network.column_of_feature).tolist()
    order = place.argsort(stable=True)
    counts = torch.bincount(place, minlength=len(sizes)).tolist()
    first = 0
    for size, own, misses, weights in zip(
        sizes, *(part[order].split(counts) for part in (design, residual, variance)), strict=True
    ):
        if len(own):
            score[first : first + size] += misses[:, :size].T @ own
            information[first : first + size] += (weights[:, :size].T[:, None] * own.T) @ own
        first += size


def _choose_terms(network: TableNetwork, data: Data) -> tuple[Tensor, Tensor, Tensor]:
    """Per column: the constant and the features most related to it, as many as its cells support."""
    covariance = torch.linalg.inv(network.precision.double()).mean(0)
    scale = covariance.diagonal().sqrt()
    related = (covariance / scale / scale[:, None]).square()
    owner, n_columns = network.column_of_feature, network.shape.n_columns
    related = related.new_zeros(n_columns, len(scale)).index_add_(0, owner, related)
    related[owner, torch.arange(len(scale))] = -1
    strength, ranked = related.topk(min(MOST_TERMS - 1, len(scale)), dim=1)
    affordable = data.scored.sum(0) / (CELLS_PER_TERM * torch.bincount(owner))
    used = (torch.arange(ranked.shape[1]) + 1 < affordable[:, None]) & (strength >= 0)
    return functional.pad(ranked + 1, (1, 0)), functional.pad(used, (1, 0), value=True), scale
