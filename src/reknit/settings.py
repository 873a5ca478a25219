"""Checks on the arguments that imputers and analyses share."""

import numbers

import numpy as np

from reknit.errors import ReknitError
from reknit.table.limits import MAX_IMPUTATIONS


def resolve_seed(random_state: object) -> int:
    """A plain seed. None gives a fresh one, and a NumPy generator its next number."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    if not isinstance(random_state, numbers.Integral) or not 0 <= int(random_state) < 2**32:
        raise ReknitError(f"The seed must be a whole number from 0 to {2**32 - 1}.")
    return int(random_state)


def check_level(level: float) -> float:
    if not isinstance(level, numbers.Real) or not 0 < level < 1:
        raise ReknitError(f"The level must lie between 0 and 1, such as 0.95, but is {level!r}.")
    return float(level)


def check_imputations(m: int) -> None:
    if not isinstance(m, numbers.Integral) or not 1 <= m <= MAX_IMPUTATIONS:
        raise ReknitError(
            f"The number of imputations must be a whole number from 1 to {MAX_IMPUTATIONS:,}, but "
            f"is {m!r}. 20 suits most analyses."
        )
