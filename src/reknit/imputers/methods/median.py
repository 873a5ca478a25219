"""Each column's median, or its mode for unordered labels."""

import numpy as np

from reknit.arrays import Floats, Ints
from reknit.imputers.methods.base import Task
from reknit.imputers.methods.mean import Mean


class Median(Mean):
    name = "median"

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        super().fit(codes, task)
        for position, (column, own) in enumerate(zip(task.columns, codes.T, strict=True)):
            if column.kind != "nominal" and not np.isnan(own).all():
                middle = np.nanmedian(own)
                self.fills[position] = np.floor(middle) if column.is_label else middle
