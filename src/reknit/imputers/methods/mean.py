"""Each column's mean, or its mode for labels."""

from typing import Any

import numpy as np

from reknit.arrays import Floats, Ints
from reknit.imputers.methods.base import Method, Task
from reknit.imputers.methods.parts.features import plain_fills


class Mean(Method):
    name = "mean"

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        self.task, self.fills = task, plain_fills(codes, task.columns)

    def guess(self, codes: Floats) -> Floats:
        return np.tile(self.fills, (len(codes), 1))

    def state(self) -> dict[str, Any]:
        return {"fills": self.fills}

    def restore(self, state: dict[str, Any], task: Task) -> None:
        self.task, self.fills = task, state["fills"]
