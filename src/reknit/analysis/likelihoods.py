"""Likelihoods with a weight for each row, which statsmodels' own Cox and ordinal models lack."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from statsmodels.base.model import LikelihoodModel
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.tools.numdiff import approx_fprime

from reknit.analysis.survey import sums_by
from reknit.arrays import Floats, Ints


class Curvature(NamedTuple):
    """A log likelihood at one point."""

    value: float
    scores: Floats  # each row's weighted part of the slope, (n_rows, n_parameters)
    information: Floats


class Weighted(LikelihoodModel, ABC):
    start: Floats

    @abstractmethod
    def at(self, parameters: Floats) -> Curvature: ...

    def maximum(self) -> Floats:
        # Plain Newton steps overshoot on a strong effect of a rare exposure.
        options = {"method": "minimize", "min_method": "trust-exact", "gtol": 1e-9, "disp": False}
        return self.fit(self.start, skip_hessian=True, **options).params

    def loglike(self, params: Floats) -> float:
        return float(np.nan_to_num(self._at(params).value, nan=-np.inf))

    def score(self, params: Floats) -> Floats:
        return np.nan_to_num(self._at(params).scores.sum(0))

    def hessian(self, params: Floats) -> Floats:
        return -np.nan_to_num(self._at(params).information)

    def _at(self, parameters: Floats) -> Curvature:
        """The optimiser asks for a point's three parts one at a time."""
        if getattr(self, "_point", None) != parameters.tolist():
            self._point, self._found = parameters.tolist(), self.at(parameters)
        return self._found


class Cox(Weighted):
    """Efron's partial likelihood. A row is at risk after its start, up to and at its stop."""

    def __init__(
        self, outcome: Floats, predictors: Floats, offset: Floats, strata: Ints, weights: Floats
    ) -> None:
        super().__init__(outcome[:, -1], predictors)
        self.start, self._offset, self._weights = np.zeros(predictors.shape[1]), offset, weights
        starts = outcome[:, 0] if outcome.shape[1] == 3 else np.full(len(outcome), -np.inf)
        ranks = np.unique([starts, outcome[:, -2]], return_inverse=True)[1].reshape(2, -1)
        keys = strata * (ranks.max() + 1) + ranks  # by stratum, then by time
        events = np.flatnonzero(outcome[:, -1])
        self._events = events[np.argsort(keys[1, events])]
        times, first, self._time, ties = np.unique(keys[1, self._events], True, True, True)
        # A row is at risk at the event times numbered from its entry to before its exit.
        self._entry, self._exit = np.searchsorted(times, keys, "right")
        self._ties = ties[:, None]
        self._gone = ((np.arange(len(events)) - first[self._time]) / ties[self._time])[:, None]

    def at(self, parameters: Floats) -> Curvature:
        x, events, time, n_times = self.exog, self._events, self._time, len(self._ties)
        weights, linear = self._weights[:, None], x @ parameters + self._offset
        linear = (linear - linear.max())[:, None]
        risks = weights * np.exp(linear)

        def by_time(values: Floats) -> Floats:
            return sums_by(time, values, n_times)

        moments = risks * np.column_stack([np.ones(len(x)), x])
        changes = sums_by(self._exit, moments, n_times + 1)
        changes -= sums_by(self._entry, moments, n_times + 1)
        at_risk = changes[:0:-1].cumsum(0)[::-1][time] - self._gone * by_time(moments[events])[time]
        means = at_risk / at_risk[:, :1]  # with a first column of ones
        shared = (by_time(weights[events]) / self._ties)[time]
        steps = shared * means / at_risk[:, :1]
        passed = np.vstack([np.zeros(steps.shape[1]), by_time(steps).cumsum(0)])
        expected = passed[self._exit] - passed[self._entry]
        expected[events] -= by_time(self._gone * steps)[time]
        expected, means = risks * expected, means[:, 1:]
        scores = expected[:, 1:] - x * expected[:, :1]
        scores[events] += weights[events] * (x[events] - (by_time(means) / self._ties)[time])
        value = (weights * linear)[events].sum() - (shared * np.log(at_risk[:, :1])).sum()
        return Curvature(value, scores, x.T @ (x * expected[:, :1]) - means.T @ (means * shared))


class Ordinal(Weighted):
    """Proportional odds, as in R's polr: the slopes, then the thresholds between the classes."""

    def __init__(self, classes: Ints, predictors: Floats, offset: Floats, weights: Floats) -> None:
        super().__init__(classes)
        below = np.bincount(classes, weights).cumsum()[:-1] / weights.sum()
        self.start = np.r_[np.zeros(predictors.shape[1]), logit(below)]
        self._weights, own = weights, np.eye(len(below) + 1)[classes]
        # A row's class lies between two bounds, each linear in the parameters.
        self._upper, self._lower = (np.hstack([-predictors, t]) for t in (own[:, :-1], own[:, 1:]))
        self._shifts = np.where(own[:, [-1, 0]].T, [[np.inf], [-np.inf]], -offset)

    def at(self, parameters: Floats) -> Curvature:
        sides = self._upper, self._lower
        below = expit(np.array([side @ parameters for side in sides]) + self._shifts)
        chance = below[0] - below[1]
        slopes = below * (1 - below) / chance * [[1], [-1]]
        scores = slopes[0, :, None] * sides[0] + slopes[1, :, None] * sides[1]
        weighted, bends = scores * self._weights[:, None], slopes * (1 - 2 * below) * self._weights
        bent = sum((side.T * bend) @ side for side, bend in zip(sides, bends, strict=True))
        return Curvature(self._weights @ np.log(chance), weighted, weighted.T @ scores - bent)


class Multinomial(Weighted):
    """Each class against the first. The parameters run class by class."""

    def __init__(self, classes: Ints, predictors: Floats, weights: Floats) -> None:
        super().__init__(classes)
        self._model, self._weights = MNLogit(classes, predictors), weights
        self.start = np.zeros(classes.max() * predictors.shape[1])

    def at(self, parameters: Floats) -> Curvature:
        model, weights = self._model, self._weights
        bend = approx_fprime(
            parameters, lambda near: weights @ model.score_obs(near), 1e-5, (), {}, True
        )
        value = weights @ model.loglikeobs(parameters).sum(1)
        return Curvature(
            value, weights[:, None] * model.score_obs(parameters), -(bend + bend.T) / 2
        )
