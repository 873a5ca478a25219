"""Choose the Gaussian that the network starts from."""

import math

import torch
from torch import Tensor

from reknit.engine import gaussian
from reknit.engine.network import SOLVER_STEPS, TableNetwork

MOST_ROWS = 8_000
JUDGED_ROWS = 1_000


def fit_start(
    network: TableNetwork,
    rows: Tensor,
    training: Tensor,
    held_out: Tensor,
    generator: torch.Generator,
) -> None:
    """Fit each member's Gaussian on its `training` cells, a (n_members, n_rows, n_columns) mask.

    With few rows, most sample correlations are noise. Cleaner versions of the covariance compete
    on the `held_out` cells.
    """
    features = network.expand(rows[:MOST_ROWS])
    visible = network.spread_out(training[:, :MOST_ROWS]).float()
    n_rows, n_features = features.shape
    mean, covariance = gaussian.fit_moments(
        features, visible, max(1, 0.3 * n_features**2 / n_rows), generator
    )
    judged = network.spread_out(held_out[:, :JUDGED_ROWS])

    def held_out_error(candidate: Tensor) -> float:
        precision = torch.linalg.inv(candidate.double()).float()
        first = features[:JUDGED_ROWS]
        guess = gaussian.conditional_mean(
            first, visible[:, :JUDGED_ROWS], mean, precision, SOLVER_STEPS
        )
        return float(((guess - first).square() * judged).sum())

    if n_rows < 100 * n_features and judged.any():
        noise = 1 / math.sqrt(n_rows * float(visible.mean()) ** 2)
        targets = [torch.diag_embed(covariance.diagonal(dim1=1, dim2=2))]
        targets += [gaussian.drop_weak_correlations(covariance, size * noise) for size in (2, 3.5)]
        if (classes := network.trunk.pair_classes()) is not None:
            targets.append(gaussian.pool_covariance(covariance, classes))
        blends = (
            covariance.lerp(target, weight) for target in targets for weight in (0.25, 0.6, 0.85, 1)
        )
        covariance = min([covariance, *blends], key=held_out_error)
    network.set_gaussian(mean, covariance)
