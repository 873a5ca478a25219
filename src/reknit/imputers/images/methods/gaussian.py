"""The conditional mean of a Gaussian over pixels: the best linear fill."""

from typing import Any

import numpy as np

from reknit.imputers.images.methods.base import FlatMethod, ImageTask
from reknit.imputers.images.moments import PixelGaussian, Standard
from reknit.imputers.images.stacks import Stack

RIDGE = 0.003
SOLVER_STEPS = 80
ROWS_PER_BATCH = 256


class Gaussian(FlatMethod):
    most_values = 3 * 32 * 32

    def fit_rows(self, images: Stack, task: ImageTask) -> None:
        self.standard = Standard.of([images])
        self.gaussian = PixelGaussian.fit(*self.standard.tensors(images), RIDGE, task.seed)

    def guess_rows(self, images: Stack) -> Stack:
        batches = np.split(images, range(ROWS_PER_BATCH, len(images), ROWS_PER_BATCH))
        filled = (self.gaussian.fill(*self.standard.tensors(b), SOLVER_STEPS) for b in batches)
        return np.concatenate([self.standard.stack(batch) for batch in filled])

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "standard": vars(self.standard),
            "gaussian": self.gaussian.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.standard = Standard(**state["standard"])
        self.gaussian = PixelGaussian.from_state(state["gaussian"])
