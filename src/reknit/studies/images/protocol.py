"""The paper's protocol: a share of the images lose one and the same random half of their pixels."""

from functools import cached_property

import numpy as np

from reknit.arrays import Mask
from reknit.images.imputer import ImageImputer
from reknit.images.masks import ampute_images
from reknit.images.stacks import Stack
from reknit.studies.images.fashion import Dataset


class Protocol:
    """A test image has only one damaged form, so each verdict on it is reached once and reused."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self.data, self.seed = data, seed

    def damage(self, images: Stack, mechanism: str, rate: float) -> Mask:
        return ampute_images(images[..., None], "half", rate, mechanism, self.seed)

    def hit(self, mechanism: str, rate: float) -> Mask:
        """Which test images are damaged."""
        return np.any(self.damage(self.data.test, mechanism, rate), (1, 2))

    @cached_property
    def half(self) -> Mask:
        return self.damage(self.data.test, "mcar", 1.0)[0]

    @cached_property
    def right_undamaged(self) -> Mask:
        return self.right(self.data.test)

    def right(self, images: Stack, rows: Mask | slice = slice(None)) -> Mask:
        """Whether each of these versions of the test images in `rows` is classified correctly."""
        return self.data.classify(images) == self.data.test_labels[rows]

    def accuracy(self, hit: Mask, right_when_hit: Mask) -> float:
        return float((right_when_hit.sum() + self.right_undamaged[~hit].sum()) / len(hit))

    def train_generation(
        self, mechanism: str, rate: float, steps: int | None = None
    ) -> ImageImputer:
        damage = self.damage(self.data.train, mechanism, rate)
        imputer = ImageImputer("generation", random_state=self.seed, steps=steps)
        return imputer.fit(self.data.train, damage=damage)

    def accuracy_after(self, imputer: ImageImputer, mechanism: str, rate: float) -> float:
        hit = self.hit(mechanism, rate)
        return self.accuracy(
            hit, self.right(imputer.transform(self.data.test[hit], self.half), hit)
        )

    def zeroed(self) -> Stack:
        return np.where(self.half, np.float32(0), self.data.test)
