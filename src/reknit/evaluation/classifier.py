"""How well a classifier predicts a target column before and after filling."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from reknit.arrays import Floats
from reknit.errors import ReknitError
from reknit.evaluation.splits import choose_test_rows
from reknit.evaluation.trial import Attempt, Trial, Truth
from reknit.imputers.imputer import Imputer
from reknit.imputers.methods.parts.features import MOST_CLASSES

TEST_SHARE = 0.3
MOST_TRAINING_ROWS = 5_000


def target_codes(truth: Truth, target: str) -> Floats:
    position = truth.plan.names.index(target)
    support = truth.plan.columns[position].support
    if support is None or not 2 <= len(support) <= MOST_CLASSES:
        raise ReknitError(
            f"The target {target!r} must have from 2 to {MOST_CLASSES} classes. Choose a label or "
            "a grade, or group its values."
        )
    return truth.codes[:, position]


class Classification:
    """A random forest, which takes gaps as they are, on one trial's rows."""

    def __init__(self, trial: Trial, target: str, seed: int) -> None:
        truth, rng = trial.truth, np.random.default_rng(seed)
        self.trial, self.seed, labels = trial, seed, target_codes(truth, target)
        tested = choose_test_rows(truth, TEST_SHARE, rng) if trial.in_place else trial.test_rows
        known = ~np.isnan(labels)
        self.labels = np.unique(labels, return_inverse=True)[1]
        self.test = np.flatnonzero(tested & known)
        self.train = rng.permutation(np.flatnonzero(~tested & known))[:MOST_TRAINING_ROWS]
        if not (len(self.test) and len(self.train)):
            raise ReknitError(f"The target {target!r} is known in too few rows. Choose another.")
        gappy = truth.codes.copy()
        gappy[trial.test_rows] = trial.gappy_codes
        self.complete, self.before = self._accuracy(truth.codes), self._accuracy(gappy)

    def measure(self, imputer: Imputer, attempt: Attempt) -> dict[str, float]:
        trial, codes = self.trial, np.empty_like(self.trial.truth.codes)
        codes[trial.test_rows] = attempt.codes
        if not trial.in_place:
            codes[~trial.test_rows] = trial.truth.encode(imputer.transform(trial.training))
        return {
            "classifier_complete": self.complete,
            "classifier_before": self.before,
            "classifier_after": self._accuracy(codes),
        }

    def _accuracy(self, codes: Floats) -> float:
        inputs = codes[:, self.trial.truth.varying]
        forest = RandomForestClassifier(min_samples_leaf=3, n_jobs=-1, random_state=self.seed)
        forest.fit(inputs[self.train], self.labels[self.train])
        return float(forest.score(inputs[self.test], self.labels[self.test]))
