"""How an array's axes are read as images, and how large those may be."""

import math

from reknit.errors import ReknitError

MAX_CHANNELS = 16
MAX_IMAGE_VALUES = 50_000_000
MAX_VALUES = 500_000_000
NARROWEST_COLOUR = 16  # (a, b, 3) is one colour image where b exceeds this, or else a stack


def is_single(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4 and shape[1] > NARROWEST_COLOUR)


def stack_shape(shape: tuple[int, ...], single: bool) -> tuple[int, ...]:
    """The same values as (n, height, width, channels)."""
    full = (1, *shape) if single else shape
    full = (*full, 1) if len(full) == 3 else full
    if len(full) != 4 or full[3] > MAX_CHANNELS or 0 in full:
        raise ReknitError(
            f"Images must have the shape (n, height, width) or (n, height, width, channels), with "
            f"at least one image and at most {MAX_CHANNELS} channels, last. These have {shape}."
        )
    if math.prod(full[1:]) > MAX_IMAGE_VALUES:
        raise ReknitError(
            f"An image of {full[1]:,} x {full[2]:,} pixels and {full[3]} channel(s) is too large: "
            f"the limit is {MAX_IMAGE_VALUES:,} values. Cut it into parts."
        )
    check_total(math.prod(full))
    return full


def check_total(n_values: int) -> None:
    if n_values > MAX_VALUES:
        raise ReknitError(
            f"The images are too large together: the limit is {MAX_VALUES:,} values. Train on "
            "some, and fill the rest in parts."
        )
