"""Completed tables from a list, or from a stack that reknit, R, SPSS, Stata or SAS wrote."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reknit.analysis.pooling import ONE_TABLE
from reknit.arrays import Ints
from reknit.errors import ReknitError
from reknit.table import stack
from reknit.table.frames import Table, as_frame, has_names

BLOCK_NAMES = (*(names.block for names in stack.ALL), "_mi_m", "_mj", "_Imputation_")


class Stack(NamedTuple):
    frame: pd.DataFrame  # the rows of every completed table
    blocks: list[Ints]  # the positions in `frame` of each table's rows
    original: pd.DataFrame | None


def read_stack(tables: Table | Iterable[Table]) -> Stack:
    stacked = has_names(tables) or getattr(tables, "ndim", None) == 2
    frames, original = _split(as_frame(tables)) if stacked else (list(map(as_frame, tables)), None)
    if len(frames) < 2:
        raise ReknitError(ONE_TABLE)
    if any(set(frame.columns) != set(frames[0].columns) for frame in frames):
        raise ReknitError("The tables' columns differ. Give imputations of one table.")
    joined = pd.concat(frames, ignore_index=True)
    joined.attrs = frames[0].attrs
    ends = np.cumsum([len(frame) for frame in frames])
    return Stack(joined, np.split(np.arange(len(joined)), ends[:-1]), original)


def _split(frame: pd.DataFrame) -> tuple[list[pd.DataFrame], pd.DataFrame | None]:
    spelt = {name.casefold(): name for name in frame.columns}
    name = next((spelt[n.casefold()] for n in BLOCK_NAMES if n.casefold() in spelt), None)
    if name is None and "_mi_miss" in spelt:
        raise ReknitError("This is Stata's wide style. Run `mi convert flong`, and save again.")
    if name is None:
        raise ReknitError(f"{ONE_TABLE} A stack numbers them in a column such as '.imp'.")
    numbers = pd.to_numeric(frame[name].astype(object), errors="coerce").to_numpy(float)
    if not ((numbers >= 0) & (numbers == np.floor(numbers))).all():
        raise ReknitError(
            f"Column {name!r} must give each row's imputation as a whole number, with 0 for "
            "the original. Correct or remove the other rows."
        )
    blocks: dict[Any, pd.DataFrame] = dict(iter(frame.drop(columns=name).groupby(numbers)))
    original = blocks.pop(0, None)
    frames = list(blocks.values())
    if frames and original is not None and {"_mi_id", "_mi_miss"} <= set(frame.columns):
        # Stata's mlong style repeats only the incomplete rows.
        complete = original[~original["_mi_id"].isin(frames[0]["_mi_id"])]
        frames = [pd.concat([complete, block]) for block in frames]
    sizes = {len(block) for block in (*frames, original) if block is not None}
    if len(sizes) > 1:
        raise ReknitError(
            f"The stack's blocks have from {min(sizes):,} to {max(sizes):,} rows, and must "
            "have the same. The file may be cut short, or filtered on a filled column."
        )
    return frames, original
