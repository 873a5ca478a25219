"""Correct the network for inference, and carry the uncertainty of the fit.

Regularisation that suits best guesses shrinks every effect a little, and regressions on the draws
would inherit that. So each column gets a nearly unpenalised generalised linear model on top of the
network: the network's probability for a bin is multiplied by exp(eta * the bin's value), where eta
is linear in the row's other cells. Fitting it makes the drawn values match the observed ones in
their covariance with those cells. Each completed table uses its own draw of the coefficients from
their posterior, as the parametric methods of chained equations do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from reknit.imputers.engine.calibration import Trial
from reknit.imputers.engine.encoding import Encoding
from reknit.imputers.engine.fitting import Data
from reknit.imputers.engine.predicting import Calibration, Predicted, distributions
from reknit.networks.table_network import TableNetwork

MOST_TERMS = 32
CELLS_PER_TERM = 15
RIDGE = 4.0
CAP = 2.0


class Tilt(NamedTuple):
    """An ordered column has one model, and a nominal column one per class: one per feature."""

    terms: Tensor  # (n_columns, n_terms): positions among the standardised features; 0 is constant
    estimate: Tensor  # (n_features, n_terms)
    root: Tensor  # (n_features, n_terms, n_terms): a square root of the estimate's covariance
    scale: Tensor  # (n_features,): the features' standard deviations
    narrowing: Tensor  # (n_ordered,): offsets the spread that drawing the coefficients adds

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
        # Capped, so that the far tails of a sharp distribution cannot take it over.
        return cells.probabilities * exponent.clamp_(-CAP, CAP).exp_()


def _deviations(cells: Predicted) -> Tensor:
    """Each bin's distance from the cell's mean."""
    middle = cells.grid.middle.to(cells.probabilities.dtype).index_select(0, cells.column)
    return middle.sub_((cells.probabilities * middle).sum(1, keepdim=True))


def fit_tilt(
    network: TableNetwork,
    encoding: Encoding,
    calibration: Calibration,
    data: Data,
    trials: Sequence[Trial],
) -> Tilt:
    """One Newton step from the network's own predictions of the known cells."""
    terms, used, scale = _choose_terms(network, data)
    n_cells = data.scored.sum(0).clamp(min=4)
    narrowing = (1 + 2 * used.sum(1) / n_cells).rsqrt().double()
    narrowing = torch.where(encoding.is_label, 1, narrowing)[: encoding.n_ordered]
    tilt = Tilt(terms, torch.empty(0), torch.empty(0), scale, narrowing)
    score = torch.zeros(len(scale), terms.shape[1])
    information = torch.zeros(len(scale), terms.shape[1], terms.shape[1])
    for rows, outputs in trials:
        ordered, nominal = distributions(outputs, encoding, calibration)
        found = [data.bins[rows[cells.row], cells.place] for cells in (ordered, nominal)]
        deviation, chance = _deviations(ordered), nominal.probabilities
        residuals = (
            deviation.gather(1, found[0][:, None]),
            functional.one_hot(found[1], chance.shape[1]) - chance,
        )
        # Classes are fitted apart though they compete, and would overshoot without the factor.
        variances = (
            (ordered.probabilities * deviation.square_()).sum(1, keepdim=True),
            1.25 * chance * (1 - chance),
        )
        for cells, residual, variance in zip((ordered, nominal), residuals, variances, strict=True):
            design = tilt.design(network, outputs.guess, cells)
            _accumulate(score, information, design, cells.place, residual, variance, network)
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
    """Per column: the constant, and as many of the most related features as its cells support."""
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
