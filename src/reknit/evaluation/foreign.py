"""Any scikit-learn imputer, as a method."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from reknit.arrays import Floats, Ints
from reknit.errors import ReknitError
from reknit.imputers.methods.base import Method, Task
from reknit.imputers.methods.parts.features import Features


class Foreign(Method):
    """The estimator gets a frame of numbers in their own units, with indicators for labels."""

    name = "foreign"

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        self.task, self.features = task, Features.raw(codes, task.columns)
        self.fitted = clone(self.estimator, safe=False)
        if hasattr(self.fitted, "get_params"):
            unseeded = [
                key
                for key, value in self.fitted.get_params().items()
                if key.endswith("random_state") and value is None
            ]
            self.fitted.set_params(**dict.fromkeys(unseeded, task.seed))
        # scikit-learn's imputers drop a column that has no value.
        self.given = np.flatnonzero(~np.isnan(self.features.encode(codes)).all(0))
        self.fitted.fit(self._frame(codes))

    def guess(self, codes: Floats) -> Floats:
        frame = self._frame(codes)
        before = frame.to_numpy(copy=True)
        # With `add_indicator`, further columns follow.
        after = np.asarray(self.fitted.transform(frame), dtype=float)[:, : before.shape[1]]
        known = ~np.isnan(before)
        if after.shape != before.shape or not np.allclose(after[known], before[known], 1e-4, 1e-6):
            raise ReknitError(
                "It changed observed values or the table's shape. An imputer must return the "
                "same rows and columns, in the same units."
            )
        if not np.isfinite(after).all():
            raise ReknitError("It left gaps. An imputer must give a finite number for each NaN.")
        matrix = np.tile(self.features.blank, (len(codes), 1))
        matrix[:, self.given] = after
        return self.features.decode(matrix)

    def _frame(self, codes: Floats) -> pd.DataFrame:
        names = [
            name
            for column, classes in zip(self.task.columns, self.features.classes, strict=True)
            for name in [f"{column.name}={code:.0f}" for code in classes] or [column.name]
        ]
        return pd.DataFrame(self.features.encode(codes), columns=names).take(self.given, axis=1)
