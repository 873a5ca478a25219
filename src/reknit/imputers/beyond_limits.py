"""A result such as `<0.7` is no measurement. Each imputation holds a value beyond its limit."""

import numpy as np

from reknit.arrays import Floats
from reknit.table.column import Column
from reknit.table.view import View

MOST_FINER_DECIMALS = 9


def place_beyond(view: View, codes: Floats, drawn: Floats, uniform: Floats, rounding: bool) -> None:
    """Put the method's `drawn` values into the censored cells of `codes`, strictly beyond."""
    limits = np.where(view.open, view.to_table(view.method_codes), view.codes)
    for position in np.flatnonzero(view.censored.any(0)):
        column, rows = view.plan.columns[position], view.censored[:, position] != 0
        side, limit = view.censored[rows, position], limits[rows, position]
        values = drawn[rows, position].clip(*column.natural_range)
        values = np.where(
            (side * (values - limit) > 0) & (values != column.natural_range[0]),
            values,
            _tail(column, limit, side, uniform[rows, position]),
        )
        codes[rows, position] = _rounded(column, values, limit) if rounding else values


def _tail(column: Column, limit: Floats, side: Floats, uniform: Floats) -> Floats:
    """For a method that ignores limits: a density that falls from the limit outwards."""
    least, most = column.natural_range
    room = np.minimum(np.where(side < 0, limit - least, most - limit), np.ptp(column.seen) / 3 or 1)
    return np.asarray(limit + side * room.clip(0) * (1 - np.sqrt(uniform)))


def _rounded(column: Column, values: Floats, limit: Floats) -> Floats:
    """To the column's decimals, or as many more as keep a value off its limit and off zero."""
    result, coarsest = values, round(-np.log10(column.step or 1e-15))
    for decimals in reversed(range(coarsest, coarsest + MOST_FINER_DECIMALS)):
        rounded = np.round(values, decimals)
        keeps_side = np.sign(rounded - limit) == np.sign(values - limit)
        result = np.where(keeps_side & (rounded != 0), rounded, result)
    return result
