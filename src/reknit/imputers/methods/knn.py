"""The mean or vote of the nearest rows that know the column."""

import numpy as np
from scipy import stats
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.utils import gen_batches

from reknit import progress
from reknit.arrays import Floats, Ints
from reknit.imputers.methods.base import Method, Task
from reknit.imputers.methods.parts.features import Features, plain_fills

DISTANCES_AT_ONCE = 2_000_000
TIE_BREAK = 1e-11  # per row, well above the rounding error of a squared distance


class Knn(Method):
    """scikit-learn's KNNImputer on z-scores, with votes for labels and ties broken by row."""

    name = "knn"

    def __init__(self, n_neighbors: int = 5) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        self.task, self.features = task, Features.standard(codes, task.columns)
        self.plain = plain_fills(codes, task.columns)
        # Shuffled, so that ties do not favour the top of a sorted table.
        self.donors = np.random.default_rng(task.seed).permutation(codes)
        self.matrix = self.features.encode(self.donors)

    def guess(self, codes: Floats) -> Floats:
        guesses, gappy = codes.copy(), np.flatnonzero(np.isnan(codes).any(1))
        size = max(100, DISTANCES_AT_ONCE // len(self.donors))
        with progress.task("Filling", len(gappy)) as advance:
            for part in gen_batches(len(gappy), size) if len(gappy) else ():
                guesses[gappy[part]] = self._fill(codes[gappy[part]])
                advance(len(gappy[part]))
        return guesses

    def _fill(self, codes: Floats) -> Floats:
        distances = nan_euclidean_distances(self.features.encode(codes), self.matrix, squared=True)
        distances += TIE_BREAK * np.arange(len(self.donors))
        gaps, filled = np.isnan(codes), np.tile(self.plain, (len(codes), 1))
        for position in np.flatnonzero(gaps.any(0) & ~np.isnan(self.donors).all(0)).tolist():
            rows = np.flatnonzero(gaps[:, position])
            known = np.flatnonzero(~np.isnan(self.donors[:, position]))
            apart, count = distances[rows].take(known, axis=1), min(self.n_neighbors, len(known))
            nearest = np.argpartition(apart, count - 1, axis=1)[:, :count]
            # A donor that shares no column with the row is at no known distance.
            unrelated = np.isnan(np.take_along_axis(apart, nearest, 1))
            values = np.where(unrelated, np.nan, self.donors[known[nearest], position])
            rows, values = (part[~unrelated.all(1)] for part in (rows, values))
            if len(rows) and self.task.columns[position].is_label:
                filled[rows, position] = stats.mode(values, axis=1, nan_policy="omit").mode
            else:
                filled[rows, position] = np.nanmean(values, axis=1)
        return filled
