"""Fill a file batch by batch, into its output and its cells file."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from reknit import progress
from reknit.files import formats
from reknit.files.cells_file import cells_header, cells_lines
from reknit.imputers.cells import FIELDS
from reknit.imputers.filling.counts import Counts
from reknit.imputers.filling.stacking import as_block, coded_columns, without_codes
from reknit.imputers.filling.stream import Stream
from reknit.imputers.imputer import Imputer
from reknit.imputers.sampling import Deltas
from reknit.table.stack import names_for


@dataclass(frozen=True)
class Job:
    """All that any process needs to fill a batch."""

    imputer: Imputer
    output: Path
    level: float = 0.9
    m: int | None = None
    delta: Deltas | None = None


class Filled(NamedTuple):
    n_rows: int
    blocks: list[Any]  # the rendered rows: one table, or the original and each imputation
    cells: bytes
    counts: Counts


Runner = Callable[[Job, Iterable[pd.DataFrame]], Iterator[Filled]]


def fill_batch(job: Job, table: pd.DataFrame) -> Filled:
    """`table` is indexed by its rows' places in the whole file."""
    imputer, plan = job.imputer, job.imputer.plan_
    filled, cells = imputer.fill(table, job.level)
    tables: Iterable[pd.DataFrame] = [filled]
    if job.m is not None:
        drawn = imputer.iter_samples(table, job.m, delta=job.delta, first_row=int(table.index[0]))
        coded, names = coded_columns(table, plan), names_for(job.output)
        tables = (
            as_block(without_codes(block, plan, coded), number, names)
            for number, block in enumerate(chain([table], drawn))
        )
    gaps: Any = cells.value_counts(["column", "status", "reason"], sort=False).to_dict()
    blocks = [formats.render(each, job.output) for each in tables]
    return Filled(len(table), blocks, cells_lines(cells), Counts.of(table, plan, gaps))


def run_here(job: Job, tables: Iterable[pd.DataFrame]) -> Iterator[Filled]:
    return (fill_batch(job, table) for table in tables)


def fill_file(
    job: Job, stream: Stream, ends: list[int], cells: Path, run: Runner = run_here
) -> Counts:
    """Write `job.output` and the cells file."""
    counts, template = Counts(), stream.first_rows
    if job.m is not None:
        template = as_block(template, 0, names_for(job.output))
    with ExitStack() as stack:
        append = stack.enter_context(formats.appending(template, job.output))
        cells_file = stack.enter_context(cells.open("wb"))
        advance = stack.enter_context(progress.task("Filling", stream.n_rows))
        later = stack.enter_context(_LaterBlocks(job.output.parent))
        cells_file.write(cells_header(FIELDS))
        for filled in run(job, stream.batches(ends)):
            for number, block in enumerate(filled.blocks):
                if number and len(ends) > 1:
                    later.add(number, block)
                else:
                    append(block)
            cells_file.write(filled.cells)
            counts.add(filled.counts)
            advance(filled.n_rows)
        for block in later.in_order():
            append(block)
    return counts


class _LaterBlocks(ExitStack):
    """A stack lists block after block, so each batch's imputations wait on disk for their turn."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._file = self.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        self._places: list[tuple[int, int]] = []

    def add(self, number: int, rows: pa.Table) -> None:
        self._places.append((number, self._file.tell()))
        with pa.ipc.new_stream(self._file, rows.schema) as writer:
            writer.write_table(rows)

    def in_order(self) -> Iterator[pa.Table]:
        for _, place in sorted(self._places):
            self._file.seek(place)
            yield pa.ipc.open_stream(self._file).read_all()
