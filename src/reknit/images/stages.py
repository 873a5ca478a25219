"""The order in which gaps are drawn: a coarse lattice first, then the points midway, and so on.

Pixels of one stage are drawn at once, and so without regard to each other. That does little harm,
because known or already drawn pixels stand between them.
"""

import numpy as np

from reknit.arrays import Ints
from reknit.images.masks import Size

WIDEST_SPACING = 128


def lattice_levels(size: Size, shifts: Ints) -> Ints:
    """(n, height, width) levels, for (n, 2) shifts of the lattice.

    The pixels of level k and above lie 2 ** (k / 2) apart: on a square lattice for even k, and
    on a diagonal one for odd k.
    """
    rows, columns = (
        _twos(np.arange(length) + shifts[:, [axis]]) for axis, length in enumerate(size)
    )
    rows, columns = rows[:, :, None], columns[:, None, :]
    return 2 * np.minimum(rows, columns) + (rows == columns)


def _twos(numbers: Ints) -> Ints:
    """How often 2 divides each number, up to the widest spacing."""
    numbers = numbers | WIDEST_SPACING
    return np.log2(numbers & -numbers).astype(np.int64)
