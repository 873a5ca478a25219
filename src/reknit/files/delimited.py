"""Read CSV and TSV files, in batches of any size with one result."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reknit import progress
from reknit.arrays import Mask
from reknit.errors import ReknitError
from reknit.files import margins
from reknit.files.changes import Source, with_notes
from reknit.files.reading import ReadOptions, pass_option, recut, remark
from reknit.files.records import Dialect, find_dialect, read_records, usual_separator
from reknit.files.styles import FileColumn, Scan, typed_table
from reknit.files.texts import matches

KEPT_CELLS = 3_000_000  # a smaller file is parsed only once


@dataclass(frozen=True)
class Surround:
    """Everything in a file but its rows of data."""

    dialect: Dialect
    named_separator: str  # the one that the file's name stands for
    columns: list[FileColumn]
    above: str
    header: str
    units: str
    below: str
    newline: str
    width: int
    quoted: set[int]  # the slots whose values stand in quotes


@dataclass(frozen=True)
class TextSource(Source):
    surround: Surround = field(repr=False)
    records: pa.Table = field(repr=False)  # per row: its `text`, and the spacers `before` it


class DelimitedFile:
    """Opening reads the whole file once, to learn how each column is spelt."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._dialect = path, find_dialect(path, options)
        chunks = read_records(path, self._dialect)
        top = next(chunks, None)
        seen = (options.header_row or 0) + margins.ROWS_SEEN
        rows = [] if top is None else top["cells"][:seen].to_pylist()
        self._head = head = margins.find_head(rows, options.header_row, path)
        assert top is not None
        texts = top["text"][: head.first_row + margins.ROWS_SEEN].to_pylist()
        self._header = texts[head.header].rstrip("\r\n")
        self._end: int | None = None  # the first line below the data
        self._below = ""
        self._skipped: Counter[str] = Counter()

        scan = Scan(head.names, options, "line", self._dialect.separator == ";")
        self.n_rows = 0
        self._kept: list[pa.Table] | None = []
        with progress.task("Reading", None):
            for chunk in self._data(self._without_footer(chain([top], chunks))):
                self._check_widths(chunk)
                scan.add(chunk["cells"], chunk["line"].to_numpy())
                self.n_rows += len(chunk)
                small = self._kept is not None and self.n_rows * len(head.names) < KEPT_CELLS
                self._kept = [*(self._kept or []), chunk] if small else None
        if not self.n_rows:
            raise ReknitError(f"{path} has column names but no rows of data. Give it some.")
        for what, count in (+self._skipped).items():
            remark(f"{path} has {count:,} {what}.")
        self._surround = Surround(
            self._dialect,
            usual_separator(path),
            scan.columns(),
            "".join(texts[: head.header]),
            texts[head.header],
            "".join(texts[head.header + 1 : head.first_row]),
            self._below,
            texts[head.header].removeprefix(self._header),
            len(head.names),
            self._quoted_slots(texts[head.first_row :]),
        )
        self.n_columns = len(self._surround.columns)
        if self.n_columns == 1:
            remark(
                f"{path} was read as one column. If it has more, set --separator, or save a CSV."
            )

    def batches(self, ends: Iterable[int]) -> Iterator[pd.DataFrame]:
        chunks = self._kept or self._data(
            chunk.filter(pc.less(chunk["line"], self._end))
            for chunk in read_records(self._path, self._dialect)
        )
        for start, rows in recut(chunks, ends):
            table, codes = typed_table(self._surround.columns, rows["cells"], start)
            records = rows.select(["text", "before"])
            yield with_notes(TextSource(table, self._surround, records), codes)

    def _blank(self, chunk: pa.Table) -> Mask:
        separator = re.escape(self._dialect.separator)
        return matches(chunk["text"].combine_chunks(), rf'[\s"\x1a\x{{a0}}{separator}]*')

    def _without_footer(self, chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
        held = next(chunks)
        n_above = self._head.first_row
        for chunk in chunks:
            held = pa.concat_tables([held, chunk])
            if safe := max(self._n_filled(held) - margins.ROWS_SEEN, 0):
                yield held.slice(0, safe)
                held, n_above = held.slice(safe), max(n_above - safe, 0)
        stop = self._n_filled(held)
        start = max(stop - margins.ROWS_SEEN, n_above)
        end = start + margins.count_data_rows(held["cells"][start:stop].to_pylist(), self._path)
        below = held["text"][end:].to_pylist()
        self._skipped["empty row(s), which are not data"] += sum(
            bool(text.strip()) for text in below[max(stop - end, 0) :]
        )
        self._below = "".join(below)
        self._end = held["line"][end - 1].as_py() + 1
        yield held.slice(0, end)

    def _n_filled(self, chunk: pa.Table) -> int:
        return int(np.flatnonzero(~self._blank(chunk)).max(initial=-1)) + 1

    def _data(self, chunks: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The rows of data. Any spacers above one are kept with it, as `before`."""
        n_above, pending = self._head.first_row, ""
        width, keyed = len(self._head.names), margins.has_key(self._head.names)
        for whole in chunks:
            chunk, n_above = whole.slice(n_above), max(n_above - len(whole), 0)
            if not len(chunk):
                continue
            spacers = self._blank(chunk)
            if not keyed:  # bare separators, as many as the header has, are a row of gaps
                spacers &= pc.list_value_length(chunk["cells"]).to_numpy() != width
            self._skipped["empty row(s), which are not data"] += int(spacers.sum())
            if width > 1:
                headers = pc.equal(pc.utf8_rtrim(chunk["text"], "\r\n"), self._header).to_numpy()
                self._skipped["repeat(s) of its header, which are not data"] += int(headers.sum())
                spacers |= headers
            before = np.full(len(chunk) + 1, "", dtype=object)
            before[0] = pending
            for position in np.flatnonzero(spacers).tolist():
                before[position + 1] = before[position] + chunk["text"][position].as_py()
                before[position] = ""
            pending = before[-1]
            chunk = chunk.append_column("before", pa.array(before[:-1], pa.string()))
            yield chunk.filter(~spacers) if spacers.any() else chunk

    def _check_widths(self, chunk: pa.Table) -> None:
        width, widths = len(self._head.names), pc.list_value_length(chunk["cells"]).to_numpy()
        named = max(slot for slot, name in self._head.names.items() if name) + 1
        short = int((widths < named).sum())
        self._skipped["row(s) shorter than its header, whose last cells count as gaps"] += short
        for row in chunk.filter(widths > width).select(["cells", "line"]).to_pylist():
            if any(cell.strip() for cell in row["cells"][width:]):
                raise ReknitError(
                    f"Line {row['line']} of {self._path} has {len(row['cells'])} cells, but the "
                    f"header has {width}. Put quotes around a cell that holds "
                    f"{self._dialect.separator!r}. If that is not the separator: "
                    + pass_option("separator", "';'")
                )

    def _quoted_slots(self, records: list[str]) -> set[int]:
        balance: Counter[int] = Counter()
        for cells in self._dialect.split(pa.array(records, pa.string())).to_pylist():
            for slot, cell in enumerate(map(str.strip, cells)):
                if cell not in ("", '""', "NA") and self._dialect.separator not in cell:
                    balance[slot] += 1 if cell.startswith('"') else -1
        return set(+balance)
