"""Moments of pixels: each channel's mean and deviation, and a Gaussian over a small image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from reknit.imputers.images.stacks import Stack
from reknit.networks.gaussian import conditional_mean, fit_moments

MOST_EM_VALUES = 5_000_000


@dataclass(frozen=True)
class Standard:
    """Turns stacks into standardised tensors of (n, channels, height, width), and back."""

    centre: Stack
    spread: Stack

    @classmethod
    def of(cls, stacks: Sequence[Stack]) -> Self:
        sums = np.zeros((3, stacks[0].shape[3]))
        for stack in stacks:
            for part in np.array_split(stack.reshape(-1, stack.shape[3]), stack.size // 2**20 + 1):
                known = np.nan_to_num(part).astype(float)
                sums += (~np.isnan(part)).sum(0), known.sum(0), np.square(known).sum(0)
        centre, square = sums[1:] / sums[0].clip(min=1)
        spread = np.sqrt((square - centre**2).clip(min=1e-10))
        return cls(centre.astype(np.float32), spread.astype(np.float32))

    def tensors(self, images: Stack, device: torch.device | None = None) -> tuple[Tensor, Tensor]:
        """The values, with 0 in the gaps, and 1 where they are visible."""
        values = torch.from_numpy((images - self.centre) / self.spread).to(device)
        values = values.permute(0, 3, 1, 2).contiguous()
        visible = (~values.isnan()).float()
        return values.nan_to_num_(), visible

    def stack(self, values: Tensor) -> Stack:
        return values.permute(0, 2, 3, 1).cpu().numpy() * self.spread + self.centre


@dataclass(frozen=True)
class PixelGaussian:
    """Works on batches of any shape, as long as it is the one fitted. Values are standardised."""

    mean: Tensor
    precision: Tensor

    @classmethod
    def fit(cls, values: Tensor, visible: Tensor, ridge: float, seed: int) -> Self:
        """`ridge` is added to each variance. It steadies the fit, and speeds up the solver."""
        rows, seen = values.flatten(1), visible.flatten(1)
        n_rows, n_features = rows.shape
        generator = torch.Generator().manual_seed(seed)
        prior_rows = 1 + n_features / 50
        identity = torch.eye(n_features)
        if seen.all():
            mean = rows.mean(0, keepdim=True)
            scatter = sum((part - mean).T @ (part - mean) for part in rows.split(4096))
            covariance = (scatter + prior_rows * identity) / (n_rows + prior_rows)
        else:
            kept = torch.randperm(n_rows, generator=generator)[: MOST_EM_VALUES // n_features]
            fitted = fit_moments(rows[None, kept], seen[None, kept], prior_rows, generator)
            mean, covariance = (moment[0] for moment in fitted)
        return cls(mean, torch.linalg.inv((covariance + ridge * identity).double()).float())

    def fill(self, values: Tensor, visible: Tensor, n_steps: int) -> Tensor:
        mean, precision = self.mean.to(values.device), self.precision.to(values.device)
        rows = conditional_mean(values.flatten(1), visible.flatten(1), mean, precision, n_steps)
        return rows.view(values.shape)

    def state(self) -> dict[str, Any]:
        return {"mean": self.mean.numpy(), "precision": self.precision.numpy()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(torch.tensor(state["mean"]), torch.tensor(state["precision"]))
