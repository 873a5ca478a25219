"""Empty chosen cells of any kind of table."""

from typing import Any

import numpy as np
import pandas as pd

from reknit.arrays import Mask
from reknit.table.frames import Table, as_frame, is_polars

_EXACT_IN_FLOAT = 2**53


def blank(table: Table, hidden: Mask) -> Table:
    """A copy of `table` with gaps where `hidden` is true. A dtype widens only to hold a gap."""
    touched = np.flatnonzero(hidden.any(0)).tolist()
    if is_polars(table):
        return table.with_columns(
            table.to_series(position).clone().scatter(np.flatnonzero(hidden[:, position]), None)
            for position in touched
        )
    if isinstance(table, pd.DataFrame):
        blanked = table.copy()
        for position in touched:
            blanked.isetitem(position, _blank_series(table.iloc[:, position], hidden[:, position]))
        return blanked
    if isinstance(table, np.ma.MaskedArray):
        return np.ma.masked_where(hidden, table)
    array = table if isinstance(table, np.ndarray) else as_frame(table).to_numpy()
    if array.dtype.kind in "US" or _too_long_for_floats(array):
        array = array.astype(object)
    return np.where(hidden, array.dtype.type("NaT") if array.dtype.kind in "mM" else np.nan, array)


def _too_long_for_floats(values: Any) -> bool:
    whole = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu"
    return whole and max(int(values.max()), -int(values.min())) > _EXACT_IN_FLOAT


def _blank_series(series: "pd.Series[Any]", hidden: Mask) -> Any:
    if series.dtype == np.bool_ or _too_long_for_floats(series):
        series = series.convert_dtypes()
    return series.mask(hidden)
