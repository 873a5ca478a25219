"""The default: a convolutional denoising autoencoder that corrects a first guess.

A collection of small images of one size is learnt whole, and its first guess is a Gaussian
conditional mean. Anything else is learnt by tiles, from a smooth interpolation.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reknit.imputers.images import tiles
from reknit.imputers.images.damage import training_damage
from reknit.imputers.images.methods.base import LARGEST_WHOLE, ImageMethod, ImageTask
from reknit.imputers.images.moments import PixelGaussian, Standard
from reknit.imputers.images.stacks import Stack
from reknit.imputers.images.trials import Trial, hold_out
from reknit.imputers.images.uncertainty import Misses
from reknit.networks.hardware import choose_device, training_dtype
from reknit.networks.image_network import ImageNetwork, image_loss
from reknit.networks.interpolation import halve, interpolate, refine
from reknit.networks.muon import Muon
from reknit.networks.training import Schedule, train
from reknit.networks.weights import load_weights, weights_of

FEWEST_WHOLE = 100  # images, and FEWEST_VIEWS of them must show each pixel
FEWEST_VIEWS = 10
TILE = 32
OVERLAP = 0.25
MOST_GAUSSIAN_VALUES = 1024  # for larger images, the Gaussian describes a shrunken copy
RIDGE = 0.06
SOLVER_STEPS = 15
NARROW, WIDE = 32, 48
WIDE_FROM_PIXELS = 5_000_000
MOST_STEPS = 4500
RATE = 0.01


class Auto(ImageMethod):
    gaussian: PixelGaussian | None = None

    def fit(self, stacks: Sequence[Stack], task: ImageTask) -> None:
        first, self.device = stacks[0], task.device
        if len(first) >= FEWEST_WHOLE and first[0, ..., 0].size <= LARGEST_WHOLE:
            shown = (~np.isnan(first)).sum(0).min() >= FEWEST_VIEWS
            self.size = tiles.one_size(stacks) if shown else None
        self.tile = self.size or tiles.fitting_tile(stacks, TILE)
        self.standard = Standard.of(stacks)
        stacks, trials = hold_out(stacks, self.tile, task.seed)
        if self.size:
            values, visible = self.standard.tensors(stacks[0])
            while values[0].numel() > MOST_GAUSSIAN_VALUES:
                values, visible = halve(values, visible)
            self.gaussian = PixelGaussian.fit(values, visible, RIDGE, task.seed)
        self._train(stacks, list(trials.values()), task)
        self.misses = Misses.measure(trials.values(), self._predict_tiles, stacks, task.seed)

    def _train(self, stacks: Sequence[Stack], trials: list[Trial], task: ImageTask) -> None:
        n_pixels = sum(stack[..., 0].size for stack in stacks)
        wide = n_pixels >= WIDE_FROM_PIXELS
        steps = task.steps or int(np.clip(math.sqrt(n_pixels), 100, MOST_STEPS))
        batch = int(np.clip((50_000 if wide else 25_000) // math.prod(self.tile), 8, 64))
        rng, dtype = np.random.default_rng(task.seed), training_dtype(task.device)
        generator = torch.Generator().manual_seed(task.seed)
        network = ImageNetwork(stacks[0].shape[3], WIDE if wide else NARROW, self.size, generator)
        network.to(task.device)

        def next_loss() -> Tensor:
            truth = tiles.random_tiles(stacks, self.tile, batch, rng)
            if not self.size:  # a tile may be turned, since it has no fixed place
                truth = np.flip(truth, tuple(np.flatnonzero(rng.random(2) < 0.5) + 1))
            gaps = np.isnan(truth)
            inputs, targets = self._example(Trial(truth, training_damage(rng, gaps) & ~gaps))
            return image_loss(*network(*inputs, dtype), *targets)

        checks = [self._example(trial) for trial in trials]

        def held_out_loss(judged: ImageNetwork) -> float:
            return sum(float(image_loss(*judged(*x, dtype), *y)) for x, y in checks) / len(checks)

        matrices = network.hidden_matrices()
        others = [p for p in network.parameters() if not any(p is matrix for matrix in matrices)]
        optimizer = Muon(
            matrices, others, matrix_rate=RATE, other_rate=0.003, decay=0.02, dtype=dtype
        )
        schedule = Schedule(steps, math.ceil(steps / 10), warmup_steps=10, cooldown=0.7)
        self.history = train(
            network, optimizer, next_loss, schedule, held_out_loss if checks else None
        )
        self.network = network.requires_grad_(False)

    def _example(self, trial: Trial) -> tuple[tuple[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]:
        """The network's inputs, and the truth with the pixels on which it is scored."""
        truth, known = self.standard.tensors(trial.truth, self.device)
        scored = torch.from_numpy(trial.hidden).to(self.device).permute(0, 3, 1, 2).float()
        return self._first_guesses(truth, known - scored), (truth, scored)

    def _first_guesses(self, values: Tensor, visible: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        smooth = interpolate(values, visible)
        return smooth, self._linear_guess(values, visible) if self.size else smooth, visible

    def _linear_guess(self, values: Tensor, visible: Tensor) -> Tensor:
        assert self.gaussian is not None
        if values[0].numel() > MOST_GAUSSIAN_VALUES:
            return refine(self._linear_guess(*halve(values, visible)), values, visible)
        return self.gaussian.fill(values, visible, SOLVER_STEPS)

    def _predict_tiles(self, images: Stack) -> tuple[Stack, Stack]:
        # First guesses span the whole image, so they reach into holes that are wider than a tile.
        inputs = self._first_guesses(*self.standard.tensors(images, self.device))

        def predict(batch: Stack) -> Stack:
            parts = torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2).chunk(3, 1)
            return torch.cat(self.network(*parts), 1).permute(0, 2, 3, 1).cpu().numpy()

        layers = torch.cat(inputs, 1).permute(0, 2, 3, 1).cpu().numpy()
        blended = tiles.by_tiles(predict, layers, np.isnan(images), self.tile, OVERLAP)
        mean, miss = np.split(blended, 2, 3)
        return mean * self.standard.spread + self.standard.centre, miss * self.standard.spread

    def guess(self, images: Stack) -> Stack:
        return self._predict_tiles(images)[0]

    def predict(self, images: Stack) -> tuple[Stack, Stack]:
        """Each gap's expected value, and the scale of its miss."""
        mean, miss = self._predict_tiles(images)
        return mean, miss if self.size else self.misses.widen_deep(miss, np.isnan(images))

    def state(self) -> dict[str, Any]:
        return {
            "tile": self.tile,
            "standard": vars(self.standard),
            "gaussian": self.gaussian and self.gaussian.state(),
            "weights": weights_of(self.network),
            "misses": vars(self.misses),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.tile, self.device = tuple(state["tile"]), choose_device("auto")
        self.standard, self.misses = Standard(**state["standard"]), Misses(**state["misses"])
        self.gaussian = state["gaussian"] and PixelGaussian.from_state(state["gaussian"])
        width = len(state["weights"]["stem.bias"])
        network = ImageNetwork(len(self.standard.centre), width, self.size, torch.Generator())
        self.network = load_weights(network, state["weights"]).to(self.device)
