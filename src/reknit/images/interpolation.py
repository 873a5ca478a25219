"""Smooth interpolation across gaps of any size. Tensors are (n, channels, height, width)."""

import torch
from torch import Tensor
from torch.nn import functional

RELAXATIONS = 8
TENSION = 0.5  # a bare thin plate overshoots beside edges
MOMENTUM = 0.6
# The bending operator's largest eigenvalue is 64 + 8 * TENSION; a longer step would diverge.
STEP = 1.8 * (1 + MOMENTUM) / (64 + 8 * TENSION)


def halve(values: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the visible pixels in each 2 x 2 cell, and whether it has any."""
    padding = (0, values.shape[3] % 2, 0, values.shape[2] % 2)
    sums, shares = (
        functional.avg_pool2d(functional.pad(part, padding), 2)
        for part in (values * visible, visible)
    )
    return sums / shares.clamp(min=0.25), shares.sign()


def double(coarse: Tensor, like: Tensor) -> Tensor:
    """Undo `halve`, as far as that can be done."""
    doubled = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
    return doubled[:, :, : like.shape[2], : like.shape[3]]


def interpolate(values: Tensor, visible: Tensor) -> Tensor:
    """Stretch a thin plate through the visible pixels, from coarse to fine."""
    if max(values.shape[2:]) == 1 or visible.all():
        return values * visible
    filled = torch.where(visible > 0, values, double(interpolate(*halve(values, visible)), values))
    step, velocity = (visible - 1) * STEP, torch.zeros_like(filled)
    for _ in range(RELAXATIONS):
        bending = laplacian(laplacian(filled).add_(filled, alpha=TENSION))
        filled += velocity.mul_(MOMENTUM).addcmul_(bending, step)
    return filled


def laplacian(x: Tensor) -> Tensor:
    padded = functional.pad(x, (1, 1, 1, 1), mode="replicate")
    total = (x * 4).sub_(padded[:, :, :-2, 1:-1]).sub_(padded[:, :, 2:, 1:-1])
    return total.sub_(padded[:, :, 1:-1, :-2]).sub_(padded[:, :, 1:-1, 2:])
