"""Fit the models of `tilt.py`, by one Newton step from the network's own predictions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from reknit.engine.calibration import Probe
from reknit.engine.encoding import Encoding
from reknit.engine.fitting import Data
from reknit.engine.network import TableNetwork
from reknit.engine.predicting import Calibration, distributions
from reknit.engine.tilt import Posterior, Terms, Tilt, deviations

MOST_FEATURES = 31
CELLS_PER_TERM = 15
RIDGE = 4.0
SPREAD_RIDGE = 25.0
# A few products stand in for all of the network's curvature, whose error is larger than theirs.
CURVATURE_DOUBT = 3.0


class _Newton:
    """The sums for many models at once. Column c owns the next `sizes[c]` of them."""

    def __init__(self, sizes: list[int], n_terms: int) -> None:
        self.sizes = sizes
        self.score = torch.zeros(sum(sizes), n_terms)
        self.information = torch.zeros(sum(sizes), n_terms, n_terms)

    def add(self, design: Tensor, place: Tensor, residual: Tensor, variance: Tensor) -> None:
        """`residual` and `variance` have one entry per cell and model."""
        order = place.argsort(stable=True)
        counts = torch.bincount(place, minlength=len(self.sizes)).tolist()
        parts = [part[order].split(counts) for part in (design, residual, variance)]
        sums = self.score.split(self.sizes), self.information.split(self.sizes)
        for own, misses, weights, score, information in zip(*parts, *sums, strict=True):
            if len(own):
                score += misses[:, : len(score)].T @ own
                information += (weights[:, : len(score)].T[:, None] * own.T) @ own

    def solve(self, used: Tensor, ridge: float, terms: Terms) -> Posterior:
        """`used` marks each model's terms."""
        identity = torch.eye(used.shape[1], dtype=torch.float64)
        precision = self.information.double() * used[:, :, None] * used[:, None] + ridge * identity
        root = torch.linalg.inv(torch.linalg.cholesky(precision)).mT * used[:, :, None]
        estimate = (root @ (root.mT @ self.score.double()[..., None]))[..., 0]
        # The root is triangular, so scaling these columns adds no error to the later terms.
        root[:, :, 1 : 1 + terms.pairs.shape[1]] *= CURVATURE_DOUBT
        return Posterior(estimate, root.float().contiguous())


def fit_tilt(
    network: TableNetwork,
    encoding: Encoding,
    calibration: Calibration,
    data: Data,
    probes: Sequence[Probe],
) -> Tilt:
    terms, used = _choose_terms(network, data)
    # Columns that share weights learn from each other's cells. Models of their own would overfit.
    used &= ~network.trunk.shared_columns()[:, None]
    n_ordered, owner = encoding.n_ordered, network.column_of_feature
    newton, misses = _Newton(torch.bincount(owner).tolist(), used.shape[1]), []
    for rows, outputs in probes:
        ordered, nominal = distributions(outputs, encoding, calibration)
        found = [data.bins[rows[cells.row], cells.place] for cells in (ordered, nominal)]
        deviation, chance = deviations(ordered), nominal.probabilities
        residual = deviation.gather(1, found[0][:, None])
        weighted = ordered.probabilities * deviation.abs_()
        typical, variance = weighted.sum(1, True), (weighted * deviation).sum(1, True)
        misses.append((residual, variance, typical.clamp(min=1e-6)))
        design = terms.design(outputs.guess, ordered.row, ordered.place)
        newton.add(design, ordered.place, residual, variance)
        # Classes are fitted apart though they compete, and would overshoot without the factor.
        newton.add(
            terms.design(outputs.guess, nominal.row, nominal.place),
            nominal.place,
            functional.one_hot(found[1], chance.shape[1]) - chance,
            1.25 * chance * (1 - chance),
        )
    centre = newton.solve(used[owner], RIDGE, terms)

    n_terms = 1 + terms.pairs.shape[1] + terms.n_factors
    newton, estimate = _Newton([1] * n_ordered, n_terms), centre.estimate.float()
    for (_, outputs), (residual, variance, typical) in zip(probes, misses, strict=True):
        row, column = outputs.cells.ordered
        design = terms.design(outputs.guess, row, column)
        shift = variance * (design * estimate[column]).sum(1, keepdim=True)
        # Absolute misses, which outliers sway less than squared ones, each by its precision.
        excess = ((residual - shift).abs() / typical).clamp(max=8) - 1
        weight = 1 / (variance / typical.square() - 1).clamp(min=0.5)
        newton.add(design[:, :n_terms], column, excess * weight, weight)
    numeric = ~encoding.is_label[:n_ordered, None]
    spread = newton.solve(used[:n_ordered, :n_terms] & numeric, SPREAD_RIDGE, terms)
    return Tilt(terms, centre, spread)


def _choose_terms(network: TableNetwork, data: Data) -> tuple[Terms, Tensor]:
    """The terms, and which of them each column has enough cells for: single features first."""
    covariance = torch.linalg.inv(network.precision.double()).mean(0)
    deviation = covariance.diagonal().sqrt()
    related = (covariance / deviation / deviation[:, None]).square()
    owner, n_columns = network.column_of_feature, network.shape.n_columns
    related = related.new_zeros(n_columns, len(deviation)).index_add_(0, owner, related)
    related[owner, torch.arange(len(deviation))] = -1
    strength, ranked = related.topk(min(MOST_FEATURES, len(deviation)), dim=1)
    terms = Terms(ranked, network.mean[0, 0].float().clone(), deviation.float())
    affordable = (data.scored.sum(0) / (CELLS_PER_TERM * torch.bincount(owner)))[:, None]
    single = (torch.arange(ranked.shape[1]) + 1 < affordable) & (strength >= 0)
    later, left = terms.pairs[0], affordable - single.sum(1, keepdim=True)
    products = (torch.arange(len(later)) + 1 < left) & single[:, later]
    return terms, functional.pad(torch.cat([products, single], 1), (1, 0), value=True)
