"""The last observation carried forward. Before a patient's first, the column's mean or mode."""

import numpy as np

from reknit.arrays import Floats
from reknit.imputers.methods.interpolate import Interpolate
from reknit.table.column import Column
from reknit.table.timeline import Timeline


class CarryForward(Interpolate):
    name = "carry-forward"

    def _follow(self, column: Column, values: Floats, timeline: Timeline) -> Floats:
        return values[timeline.neighbours(~np.isnan(values[:-1]))[0]]
