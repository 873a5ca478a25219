"""Regressions in turn, each on the latest fills of the other columns."""

import numpy as np

from reknit import progress
from reknit.imputers.methods.linear import Linear
from reknit.imputers.methods.parts.chain import Chain
from reknit.imputers.methods.parts.regressions import LinearModel, fit_linear

TOLERANCE = 1e-3  # in standard deviations


class Iterative(Linear):
    """The algorithm of scikit-learn's IterativeImputer, with logistic models for labels."""

    name = "iterative"
    feeds_back = True

    def __init__(self, max_iter: int = 10) -> None:
        self.max_iter = max_iter

    def _fit_sweeps(self, chain: Chain) -> list[dict[int, LinearModel]]:
        sweeps = []
        with progress.task("Regressing", self.max_iter) as advance:
            for _ in range(self.max_iter):
                before, sweep = chain.matrix.copy(), {}
                for position in chain.order():
                    sweep[position] = fit_linear(chain.examples(position))
                    chain.fill(position, sweep[position])
                sweeps.append(sweep)
                advance(1)
                if np.abs(chain.matrix - before).max() < TOLERANCE:
                    break
        return sweeps
