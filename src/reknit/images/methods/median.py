"""Each pixel's median over the training images."""

import numpy as np

from reknit.images.methods.mean import Mean
from reknit.images.stacks import Stack


class Median(Mean):
    def statistic(self, values: Stack) -> Stack:
        return np.nanmedian(values, 0)
