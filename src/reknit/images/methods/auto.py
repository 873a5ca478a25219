"""What the default's two forms share: each predicts how far it will miss."""

from abc import abstractmethod

import numpy as np

from reknit.arrays import Mask
from reknit.images.albums import Album
from reknit.images.methods.base import ImageMethod, Standard
from reknit.images.uncertainty import Misses


class Auto(ImageMethod):
    standard: Standard
    misses: Misses

    @abstractmethod
    def predict(self, images: Album, wanted: Mask) -> tuple[Album, Album]:
        """The expected value and the scale of its miss, in the `wanted` gaps at least."""

    def guess(self, images: Album) -> Album:
        return self.predict(images, np.isnan(images))[0]
