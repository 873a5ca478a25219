"""Dates and durations as days, and times of day as seconds."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from reknit.arrays import Floats
from reknit.table import spelling

SECONDS_PER_DAY = 86_400
EPOCH = np.datetime64(0, "us")
DAY = np.timedelta64(1, "D")


def to_numbers(kind: str, cells: "pd.Index[Any]") -> Floats:
    """NaN where a cell is not of this kind. Dates with a time zone count by their local clock."""
    if kind == "time":
        return np.array([_seconds(cell) for cell in cells], dtype=float)
    if kind == "duration":
        return np.asarray(pd.to_timedelta(cells.astype(object), errors="coerce").to_numpy() / DAY)
    if not isinstance(cells, pd.DatetimeIndex):
        cells = pd.DatetimeIndex(np.array([_moment(cell) for cell in cells], "datetime64[us]"))
    return np.asarray((cells.tz_localize(None).as_unit("us").to_numpy() - EPOCH) / DAY)


def _seconds(cell: Any) -> float:
    if not spelling.is_time(cell):
        return np.nan
    time = datetime.time.fromisoformat(cell.strip()) if isinstance(cell, str) else cell
    return float(time.hour * 3600 + time.minute * 60 + time.second)


def _moment(cell: Any) -> Any:
    moment: Any = pd.to_datetime(cell, errors="coerce") if spelling.is_date(cell) else pd.NaT
    return None if moment is pd.NaT else moment.tz_localize(None).to_datetime64()


def resolution(kind: str, numbers: Floats) -> float:
    """The coarsest of a day, an hour, a minute and a second that every value is a multiple of."""
    unit = 1 if kind == "time" else SECONDS_PER_DAY
    seconds = np.round(numbers * unit)
    step = next(size for size in (SECONDS_PER_DAY, 3600, 60, 1) if not (seconds % size).any())
    return min(step, 3600) if kind == "time" else step / unit


def from_numbers(kind: str, numbers: Floats) -> "pd.Index[Any]":
    """Timestamps, `datetime.time`s or Timedeltas, to the second."""
    seconds = np.round(numbers * (1 if kind == "time" else SECONDS_PER_DAY)).astype(np.int64)
    if kind == "duration":
        return pd.TimedeltaIndex(seconds.astype("timedelta64[s]"))
    if kind == "date":
        return pd.DatetimeIndex(seconds.astype("datetime64[s]"))
    within_day = seconds.clip(0, SECONDS_PER_DAY - 1).astype("datetime64[s]")
    return pd.Index(pd.DatetimeIndex(within_day).time, dtype=object)
