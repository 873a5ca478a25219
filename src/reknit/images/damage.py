"""The damage that networks learn to undo: a wide mixture, so that one model serves for any gaps."""

import numpy as np

from reknit.arrays import Mask
from reknit.images.masks import block, scattered, stripes
from reknit.images.stages import WIDEST_SPACING, lattice_levels


def training_damage(rng: np.random.Generator, gaps: Mask) -> Mask:
    """Further values to hide in a batch of (n, height, width, channels) with these gaps."""
    n, (height, width, n_channels) = len(gaps), gaps.shape[1:]
    size = (height, width)

    def some(share: float) -> Mask:
        return rng.random((n, 1, 1)) < share

    # Images that have lost much already teach most when they lose little more.
    severity = 1 - 0.7 * gaps.mean((1, 2, 3))
    dots = scattered(rng, size, (0.03 + 0.93 * rng.random(n) ** 0.55) * severity)
    holes = block(rng, size, rng.uniform(0.15, 0.8, n) ** 2, rng.lognormal(0, 0.5, n))
    holes = np.where(some(0.2), holes | block(rng, size, rng.uniform(0.02, 0.2, n)), holes)
    shifts = rng.integers(max(size), size=(n, 2)) * some(0.2)[:, 0]
    for image in np.flatnonzero(shifts.any(1)):  # holes that reach over an edge
        holes[image] = np.roll(holes[image], shifts[image], (0, 1))
    lines = stripes(rng, size, rng.uniform(0.1, 0.7, n))
    hidden = np.where(some(0.5), dots, np.where(some(0.8), holes, lines))
    hidden |= some(0.08) & scattered(rng, size, rng.uniform(0, 0.6, n))
    # While gaps are being drawn, a lattice of them is already known.
    levels = lattice_levels(size, rng.integers(WIDEST_SPACING, size=(n, 2)))
    hidden &= ~(some(0.15) & (levels >= rng.integers(1, 8, (n, 1, 1))))

    values = np.repeat(hidden[..., None], n_channels, 3)
    if n_channels > 1:
        values &= ~some(0.1)[..., None] | (rng.random((n, 1, 1, n_channels)) < 0.6)
    borrowed = np.roll(gaps, (1, *rng.integers(1, 4, 2)), (0, 1, 2))
    useful = np.any(borrowed & ~gaps, (1, 2, 3)) & np.any(~borrowed & ~gaps, (1, 2, 3))
    borrowed &= rng.random((n, height, width, 1)) < rng.uniform(0.1, 1.5, (n, 1, 1, 1))
    return np.where((some(0.2) & useful[:, None, None])[..., None], borrowed, values)
