"""The outlines of teeth, seen from the cheek or the tongue.

A point is (distance from the tooth's axis, share of the crown's or the root's length). Each shape
lists one half of a tooth whose half-width is 1, from the neck to the axis.
"""

import itertools
from typing import NamedTuple

from reknit.dental.teeth import from_midline
from reknit.reporting.plots.plot import Path

_INCISOR = (0.68, 0), (0.9, 0.3), (1, 0.7), (1.02, 1), (0.6, 1.02), (0, 1.02)
_CANINE = (0.68, 0), (0.95, 0.3), (1.08, 0.68), (0.5, 0.92), (0, 1.14)
_PREMOLAR = (0.68, 0), (1, 0.3), (1.08, 0.7), (0.5, 0.9), (0, 1.04)
_MOLAR = (0.78, 0), (1.02, 0.3), (1.04, 0.68), (0.72, 0.98), (0.36, 1), (0, 0.8)
_ONE_ROOT = (0.68, 0), (0.66, 0.25), (0.52, 0.6), (0.26, 0.93), (0, 1.04)
_TWO_ROOTS = (0.78, 0), (0.78, 0.2), (0.9, 0.55), (0.7, 0.9), (0.4, 0.95), (0.3, 0.45), (0, 0.24)
_PALATAL_ROOT = (0.6, 0), (0.48, 0.3), (0.34, 0.65), (0.18, 0.93), (0, 1.02)

# From the central incisor to the third molar, as shares of the room that each tooth has.
_CROWNS = (_INCISOR, _INCISOR, _CANINE, _PREMOLAR, _PREMOLAR, _MOLAR, _MOLAR, _MOLAR)
_UPPER_HALF_WIDTHS = 0.37, 0.31, 0.34, 0.32, 0.32, 0.45, 0.43, 0.41
_LOWER_HALF_WIDTHS = 0.27, 0.29, 0.32, 0.32, 0.33, 0.46, 0.44, 0.42
LEAN = 0.06  # of a root's tip, away from the midline


class Outline(NamedTuple):
    """Distances across are positive away from the midline."""

    crown: Path
    root: Path
    palatal_root: Path  # the third of an upper molar, and empty for other teeth


def outline(tooth: int) -> Outline:
    """`tooth` is a Universal number."""
    rank, upper = from_midline(tooth) - 1, tooth <= 16
    width, is_molar = (_UPPER_HALF_WIDTHS if upper else _LOWER_HALF_WIDTHS)[rank], rank >= 5

    def whole(half: Path, lean: float) -> Path:
        mirrored = [*half, *((-across, share) for across, share in half[-2::-1])]
        return _rounded(_rounded([(x * width + lean * y**2, y) for x, y in mirrored]))

    return Outline(
        whole(_CROWNS[rank], 0),
        whole(_TWO_ROOTS if is_molar else _ONE_ROOT, LEAN),
        whole(_PALATAL_ROOT, LEAN) if is_molar and upper else (),
    )


def _rounded(path: Path) -> Path:
    """Cut each corner, as in Chaikin's algorithm. The two ends stay."""
    cuts = [
        (x + share * (next_x - x), y + share * (next_y - y))
        for (x, y), (next_x, next_y) in itertools.pairwise(path)
        for share in (0.25, 0.75)
    ]
    return [path[0], *cuts[1:-1], path[-1]]
