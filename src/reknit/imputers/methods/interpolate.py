"""A straight line between a patient's readings, and the nearest reading beyond their ends."""

import numpy as np

from reknit.arrays import Floats, Ints
from reknit.errors import ReknitError
from reknit.imputers.methods.base import Task
from reknit.imputers.methods.mean import Mean
from reknit.table.column import Column
from reknit.table.timeline import Timeline


class Interpolate(Mean):
    """A label takes the nearest reading. A patient with none gets the column's mean or mode."""

    name = "interpolate"
    reads_time = True

    def fit(self, codes: Floats, task: Task, patients: Ints | None = None) -> None:
        if self.timeline is None:
            raise ReknitError(
                f"The method {self.name!r} follows patients over time, which this table does not "
                "show. Name the columns as `group` and `time`, or use another method."
            )
        super().fit(codes, task)

    def guess(self, codes: Floats) -> Floats:
        assert self.timeline is not None
        guesses = super().guess(codes)
        for column, values, own in zip(self.task.columns, codes.T, guesses.T, strict=True):
            if column.role != "context":
                found = self._follow(column, np.append(values, np.nan), self.timeline)
                np.copyto(own, found, where=~np.isnan(found))
        return guesses

    def _follow(self, column: Column, values: Floats, timeline: Timeline) -> Floats:
        """`values` end in a NaN, which the missing neighbour -1 reads."""
        before, after = timeline.neighbours(~np.isnan(values[:-1]))
        before, after = np.where(before < 0, after, before), np.where(after < 0, before, after)
        times = timeline.times
        span = times[after] - times[before]
        share = np.divide(times - times[before], span, out=np.zeros(len(span)), where=span > 0)
        share = share.round() if column.is_label else share
        return values[before] + share * (values[after] - values[before])
