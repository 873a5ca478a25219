"""The conditional mean of a Gaussian over pixels: the best linear fill."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from reknit.imputers.images.methods.base import FlatMethod, ImageTask
from reknit.imputers.images.stacks import Stack
from reknit.imputers.images.standard import Standard
from reknit.networks.gaussian import conditional_mean, fit_moments

RIDGE = 0.003
SOLVER_STEPS = 80
ROWS_PER_BATCH = 256
MOST_EM_VALUES = 5_000_000


class Gaussian(FlatMethod):
    most_values = 3 * 32 * 32

    def fit_rows(self, images: Stack, task: ImageTask) -> None:
        self.standard = Standard.of([images])
        values, visible = self.standard.tensors(images)
        self.mean, covariance = _moments(values.flatten(1), visible.flatten(1), task.seed)
        steadied = covariance + RIDGE * torch.eye(len(covariance))
        self.precision = torch.linalg.inv(steadied.double()).float()

    def guess_rows(self, images: Stack) -> Stack:
        filled = []
        for batch in np.split(images, range(ROWS_PER_BATCH, len(images), ROWS_PER_BATCH)):
            values, visible = self.standard.tensors(batch)
            rows = conditional_mean(
                values.flatten(1), visible.flatten(1), self.mean, self.precision, SOLVER_STEPS
            )
            filled.append(self.standard.stack(rows.view(values.shape)))
        return np.concatenate(filled)

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "standard": vars(self.standard),
            "mean": self.mean.numpy(),
            "precision": self.precision.numpy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.standard = Standard(**state["standard"])
        self.mean, self.precision = torch.tensor(state["mean"]), torch.tensor(state["precision"])


def _moments(rows: Tensor, visible: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    n_rows, n_features = rows.shape
    prior_rows = 1 + n_features / 50
    if visible.all():
        mean, scatter = rows.mean(0, keepdim=True), prior_rows * torch.eye(n_features)
        for part in rows.split(4096):
            scatter.addmm_((part - mean).T, part - mean)
        return mean, scatter / (n_rows + prior_rows)
    generator = torch.Generator().manual_seed(seed)
    kept = torch.randperm(n_rows, generator=generator)[: MOST_EM_VALUES // n_features]
    means, covariances = fit_moments(rows[None, kept], visible[None, kept], prior_rows, generator)
    return means[0], covariances[0]
