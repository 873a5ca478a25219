"""Files that can be read a batch of rows at a time."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import pandas as pd
import pyarrow as pa


class Batched(Protocol):
    n_rows: int
    n_columns: int
    streams: bool  # whether it is read in less memory than the whole table takes

    def batches(self, ends: Iterable[int]) -> Iterator[pd.DataFrame]:
        """The rows up to each of `ends`, indexed by their place in the whole table."""


class InMemory:
    """A table of a format that is read whole."""

    streams = False

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table
        self.n_rows, self.n_columns = table.shape

    def batches(self, ends: Iterable[int]) -> Iterator[pd.DataFrame]:
        start = 0
        for end in ends:
            yield self._table.iloc[start:end]
            start = end


def recut(chunks: Iterable[pa.Table], ends: Iterable[int]) -> Iterator[tuple[int, pa.Table]]:
    """The same rows cut at `ends`, each part with the number of its first row."""
    chunks, start = iter(chunks), 0
    held = next(chunks)
    for end in ends:
        while len(held) < end - start:
            held = pa.concat_tables([held, next(chunks)])
        yield start, held.slice(0, end - start)
        held, start = held.slice(end - start), end
