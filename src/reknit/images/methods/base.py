"""What a method for images is given, and what it gives back.

A method sees stacks (see `stacks.py`) and returns arrays of the same shape. Only their entries at
the gaps are read, so no method can change an observed pixel.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from reknit.engine.training import History
from reknit.errors import ReknitError
from reknit.images import tiles
from reknit.images.masks import Size
from reknit.images.stacks import Stack

LARGEST_WHOLE = 64 * 64  # pixels; larger images are always taken by tiles
FLAT_TILE = 16
MOST_FLAT_TILES = 20_000
FEWEST_IMAGES = 10  # so that no per-pixel statistic describes one patient


@dataclass(frozen=True)
class ImageTask:
    seed: int
    device: torch.device
    steps: int | None = None
    damaged: Stack | None = None  # the one training stack with gaps, to learn to undo just those


class ImageMethod(ABC):
    """A way to propose values for missing pixels."""

    size: Size | None = None  # where it learnt whole images, the only size that it can fill
    history: History | None = None

    @abstractmethod
    def fit(self, stacks: Sequence[Stack], task: ImageTask) -> None: ...

    @abstractmethod
    def guess(self, images: Stack) -> Stack:
        """Expected values, for images that each have a gap."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """JSON values and arrays from which `restore` rebuilds the fit. Never an image."""

    def restore(self, state: dict[str, Any]) -> None:
        raise ReknitError("This method is never saved, so the model file is not valid.")


class FlatMethod(ImageMethod):
    """A method that reads an image as one row of numbers, or a large image as many such tiles."""

    most_values = 3 * LARGEST_WHOLE
    tile: Size

    def fit(self, stacks: Sequence[Stack], task: ImageTask) -> None:
        first = stacks[0]
        if len(first) >= FEWEST_IMAGES and first[0].size <= self.most_values:
            self.size = tiles.one_size(stacks)
        self.tile = self.size or tiles.fitting_tile(stacks, FLAT_TILE)
        self.fit_rows(self.cut(stacks, task), task)

    def cut(self, stacks: Sequence[Stack], task: ImageTask) -> Stack:
        """The training rows, still shaped as images. Equal shapes give equal places."""
        if self.size:
            return stacks[0]
        n = min(sum(stack[..., 0].size for stack in stacks) // 16 + 1, MOST_FLAT_TILES)
        return tiles.random_tiles(stacks, self.tile, n, np.random.default_rng(task.seed))

    def guess(self, images: Stack) -> Stack:
        if self.size:
            return self.guess_rows(images)
        return tiles.by_tiles(self.guess_rows, images, np.isnan(images), self.tile, overlap=0.5)

    @abstractmethod
    def fit_rows(self, images: Stack, task: ImageTask) -> None: ...

    @abstractmethod
    def guess_rows(self, images: Stack) -> Stack: ...

    def state(self) -> dict[str, Any]:
        return {"tile": self.tile}

    def restore(self, state: dict[str, Any]) -> None:
        self.tile = tuple(state["tile"])
