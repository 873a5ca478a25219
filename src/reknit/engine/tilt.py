"""Correct the network for inference, and carry the uncertainty of the fit.

Regularisation that suits best guesses shrinks every effect a little, and regressions on the draws
would inherit that. So each column gets a nearly unpenalised generalised linear model on top of the
network: the network's probability for a bin is multiplied by exp(eta * the bin's value), where eta
is linear in the row's other cells and in products of the most related ones. Fitting it makes the
drawn values match the observed ones in their covariance with those terms. A second model does the
same for the spread, which an interaction makes uneven. Each completed table uses its own draw of
the coefficients from their posterior, as the parametric methods of chained equations do.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from reknit.engine.encoding import Encoding
from reknit.engine.network import TableNetwork
from reknit.engine.predicting import Calibration, Outputs, Predicted, distributions

MOST_FACTORS = 4  # the features that also enter in products, and in the model of the spread
N_PROBES = 8
NARROWING = 0.4  # 0.5 would offset all of the draw's variance, but narrows pooled intervals too
CAP = 2.0
SPREAD_CAP = 1.2


class Terms(NamedTuple):
    """Each column's terms: a constant, products of the most related features, and the features."""

    features: Tensor  # (n_columns, n_related), the most related first
    mean: Tensor  # (n_features,)
    deviation: Tensor

    @property
    def n_factors(self) -> int:
        return min(MOST_FACTORS, self.features.shape[1])

    @property
    def pairs(self) -> Tensor:
        """(2, n_products), with the later factor first."""
        return torch.tril_indices(self.n_factors, self.n_factors)

    def design(self, guess: Tensor, row: Tensor, place: Tensor) -> Tensor:
        """(n_cells, n_terms)."""
        standard = ((guess - self.mean) / self.deviation).clamp_(-5, 5)
        related = standard[row].gather(1, self.features[place])
        factors, (first, second) = related[:, : self.n_factors].clamp(-3, 3), self.pairs
        products = factors[:, first] * factors[:, second] - (first == second).to(guess.dtype)
        return torch.cat([related.new_ones(len(row), 1), products, related], 1)


class Posterior(NamedTuple):
    """Of the coefficients of several linear models."""

    estimate: Tensor  # (n_models, n_terms)
    root: Tensor  # (n_models, n_terms, n_terms): a square root of the estimate's covariance

    def errors(self, n: int, generator: torch.Generator) -> Tensor:
        """(n_models, n_terms, n) draws, less the estimate."""
        noise = torch.randn(*self.estimate.shape, n, generator=generator, dtype=torch.float64)
        return self.root.double() @ noise

    def draw(self, generator: torch.Generator) -> Tensor:
        return self.estimate + self.errors(1, generator)[..., 0]


class Tilt(NamedTuple):
    terms: Terms
    centre: Posterior  # one model per feature: per ordered column, and per class
    spread: Posterior  # one model per ordered column, of the log of its stretch

    def draw(self, generator: torch.Generator) -> "DrawnTilt":
        probes = self.centre.errors(N_PROBES, generator)
        return DrawnTilt(
            self.terms, self.centre.draw(generator), self.spread.draw(generator), probes
        )


class DrawnTilt(NamedTuple):
    """The models of one completed table."""

    terms: Terms
    centre: Tensor
    spread: Tensor
    probes: Tensor  # further draws of the centre's errors, which estimate eta's variance at a cell

    def distributions(
        self, outputs: Outputs, network: TableNetwork, encoding: Encoding, calibration: Calibration
    ) -> list[Predicted]:
        """The ordered cells' tilted probabilities and the nominal cells', not normalised."""
        (row, column), guess = outputs.cells.ordered, outputs.guess
        design = self.terms.design(guess, row, column)
        log_stretch = (design[:, : self.spread.shape[1]] * self.spread[column]).sum(1)
        stretch = log_stretch.clamp_(-SPREAD_CAP, SPREAD_CAP).exp_()
        ordered, nominal = distributions(outputs, encoding, calibration, stretch)
        deviation, eta = deviations(ordered), (design * self.centre[column]).sum(1, keepdim=True)
        # Capped, so that the far tails of a sharp distribution cannot take it over.
        exponent = (deviation * eta).clamp_(-CAP, CAP)
        # Errors in eta add to the spread of drawn values, which would weaken regressions on them.
        # The cell's own noise gives most of that up.
        doubt = (design[:, None] @ self.probes[column]).square_().mean(2).clamp_(max=10)
        ordered.probabilities.mul_(
            exponent.addcmul_(deviation.square_(), doubt, value=-NARROWING).exp_()
        )
        if len(nominal.row):
            design = self.terms.design(guess, nominal.row, nominal.place)
            features = network.class_features[nominal.column] + encoding.n_ordered
            exponent = (self.centre[features] @ design[..., None])[..., 0]
            nominal.probabilities.mul_(exponent.clamp_(-CAP, CAP).exp_())
        return [ordered, nominal]


def deviations(cells: Predicted) -> Tensor:
    """Each bin's distance from the cell's mean."""
    middle = cells.grid.middle.to(cells.probabilities.dtype).index_select(0, cells.column)
    return middle.sub_((cells.probabilities * middle).sum(1, keepdim=True))
