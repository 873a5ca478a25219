"""Known pixels that are kept from training, to stop it in time and to measure the result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reknit.arrays import Mask
from reknit.images import tiles
from reknit.images.masks import PATTERNS, Size
from reknit.images.stacks import Stack

HELD_OUT_SHARE = 0.1
MOST_PIXELS = 300_000
RATES = {"scattered": (0.1, 0.9), "block": (0.05, 0.4), "stripes": (0.1, 0.5)}


class Trial(NamedTuple):
    truth: Stack
    hidden: Mask  # known values, none of which was trained on

    @property
    def damaged(self) -> Stack:
        return np.where(self.hidden, np.nan, self.truth)


def hold_out(
    stacks: Sequence[Stack], tile: Size, seed: int
) -> tuple[list[Stack], dict[str, Trial]]:
    """The stacks without some of their tiles, and those tiles under each pattern of damage."""
    rng = np.random.default_rng([seed, 1])
    kept = [stack.copy() for stack in stacks]
    grids = [
        tiles.windows(stack, tile, writeable=True)[:, :: tile[0], :: tile[1]] for stack in kept
    ]
    places = [
        (grid, tuple(place))
        for grid in grids
        for place in np.argwhere(~np.isnan(grid).all((3, 4, 5))).tolist()
    ]
    n_tiles = min(int(HELD_OUT_SHARE * len(places)), MOST_PIXELS // (tile[0] * tile[1]) + 1)
    if n_tiles < 2:
        return _thin(stacks, tile, rng)
    chosen = [places[index] for index in rng.choice(len(places), n_tiles, replace=False)]
    truth = np.stack([grid[place] for grid, place in chosen])
    for grid, place in chosen:
        grid[place] = np.nan
    if tiles.one_size(kept) == tile:
        kept[0] = kept[0][~np.isnan(kept[0]).all((1, 2, 3))]
    # A few tiles are damaged several times over, so that chance in the masks matters less.
    truth = np.tile(truth, (-(-64 // n_tiles), 1, 1, 1))
    known = ~np.isnan(truth)
    severity = 1 - 0.7 * (1 - known.mean())
    masks = {
        name: known & damage(rng, tile, severity * rng.uniform(*RATES[name], len(truth)))[..., None]
        for name, damage in PATTERNS.items()
    }
    return kept, {name: Trial(truth, mask) for name, mask in masks.items() if mask.any()}


def _thin(
    stacks: Sequence[Stack], tile: Size, rng: np.random.Generator
) -> tuple[list[Stack], dict[str, Trial]]:
    """Where there are too few tiles to spare any, hold out scattered pixels."""
    chosen = [rng.random((*stack.shape[:3], 1)) < HELD_OUT_SHARE for stack in stacks]
    kept = [np.where(mask, np.nan, stack) for stack, mask in zip(stacks, chosen, strict=True)]
    pairs = [np.concatenate(pair, 3) for pair in zip(stacks, kept, strict=True)]
    truth, left = np.split(tiles.random_tiles(pairs, tile, 32, rng), 2, 3)
    hidden = np.isnan(left) & ~np.isnan(truth)
    if not hidden.any() or np.isnan(left).all((0, 1, 2)).any():
        return list(stacks), {}
    return kept, {"scattered": Trial(truth, hidden)}
