"""missForest (Stekhoven and Bühlmann 2012), on scikit-learn's random forests."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from reknit import progress
from reknit.arrays import Floats, Ints
from reknit.imputers.methods.base import Method, Task
from reknit.imputers.methods.parts.chain import Chain, Model
from reknit.imputers.methods.parts.features import Features
from reknit.imputers.methods.parts.regressions import fit_constant, fit_estimator
from reknit.table.noise import fingerprints

SWEEPS_FOR_NEW_ROWS = 4


class MissForest(Method):
    """Rows seen at fit get the algorithm's own result, and new ones go through its last forests."""

    name = "missforest"

    def __init__(self, n_estimators: int = 100, max_iter: int = 10) -> None:
        self.n_estimators, self.max_iter = n_estimators, max_iter

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        self.task = task
        self.features = Features.standard(codes, task.columns, indicators=False)
        self.chain = chain = Chain(self.features, codes)
        self.forests: dict[int, Model] = {}
        gappy = [position for position in chain.order() if chain.gaps[:, position].any()]
        self.n_sweeps, last_changes = 0, np.full(2, np.inf)
        with progress.task("Growing forests", None) as advance:
            while self.n_sweeps < self.max_iter:
                self.n_sweeps += 1
                before = chain.codes.copy()
                for position in gappy:
                    self.forests[position] = self._grow(position)
                    chain.fill(position, self.forests[position])
                    advance(1)
                self.filled, changes = chain.codes, self._changes(before, chain.codes)
                # Stop when neither numbers nor labels settle further, and undo that last sweep.
                if not (changes < last_changes).any():
                    self.filled = before
                    break
                last_changes = changes
        self.seen = {key: row for row, key in enumerate(fingerprints(codes).tolist())}

    def guess(self, codes: Floats) -> Floats:
        rows = np.array([self.seen.get(key, -1) for key in fingerprints(codes).tolist()], int)
        guesses, new = self.filled[rows], Chain(self.features, codes[rows < 0])
        needed = [position for position in self.chain.order() if new.gaps[:, position].any()]
        for position in needed:
            if position not in self.forests:  # a column without gaps at fit, grown on first need
                self.forests[position] = self._grow(position)
        sweep = {position: self.forests[position] for position in needed}
        guesses[rows < 0] = new.run([sweep] * SWEEPS_FOR_NEW_ROWS)
        return guesses

    def _grow(self, position: int) -> Model:
        examples = self.chain.examples(position)
        if examples.is_trivial:
            return fit_constant(examples)
        seed = np.random.SeedSequence([self.task.seed, self.n_sweeps, position]).generate_state(1)
        forest = (RandomForestClassifier if examples.is_label else RandomForestRegressor)(
            self.n_estimators,
            max_features="sqrt",
            min_samples_split=2 if examples.is_label else 5,
            n_jobs=-1,
            random_state=int(seed[0]),
        )
        return fit_estimator(examples.common(), forest)

    def _changes(self, before: Floats, after: Floats) -> Floats:
        labels = np.array([column.is_label for column in self.task.columns])
        moved = np.sum((after - before)[:, ~labels] ** 2) / (np.sum(after[:, ~labels] ** 2) or 1)
        return np.array([moved, np.sum((after != before)[:, labels])])
