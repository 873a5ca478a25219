"""Write CSV and TSV files. One that was read comes back as typed, but for its changed cells."""

import csv
import gzip
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from reknit.errors import ReknitError
from reknit.files.changes import find_changes
from reknit.files.delimited import Surround, TextSource
from reknit.files.parquet import ParquetSource
from reknit.files.records import Dialect, is_gzipped, usual_separator
from reknit.files.texts import plain_text, spell_each
from reknit.table.notes import notes_of

Grid = np.ndarray[Any, Any]


def render(table: pd.DataFrame, path: Path) -> pa.Table:
    """The rows as one column of text, ready for `appending`."""
    source = notes_of(table).source
    if isinstance(source, TextSource):
        records = _as_typed(table, source, _dialect(source.surround, path))
    else:
        records = _plain(table, Dialect(separator=usual_separator(path)))
    return pa.table({"text": pa.array(records, pa.large_string())})


@contextmanager
def appending(template: pd.DataFrame, path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Write what surrounds the rows of a table like `template`, and yield a way to add rows."""
    source = notes_of(template).source
    if isinstance(source, TextSource):
        dialect = _dialect(source.surround, path)
        head, foot = _surroundings(list(template.columns), source, dialect)
    else:
        dialect = Dialect(separator=usual_separator(path))
        head, foot = dialect.separator.join(map(dialect.quote, template.columns)) + "\n", ""
    try:
        with (
            gzip.GzipFile(path, "wb", 6, mtime=0) if is_gzipped(path) else path.open("wb") as file,
            io.TextIOWrapper(file, dialect.encoding, newline="") as text,
        ):
            text.write(dialect.bom + head)
            yield lambda rows: text.writelines(rows["text"].to_pylist())
            text.write(foot)
    except UnicodeEncodeError:
        raise ReknitError(
            f"The table has text that its file's encoding, {dialect.encoding}, cannot hold. Remove "
            "that text, or clear the table's `attrs` to write UTF-8."
        ) from None


def _dialect(surround: Surround, path: Path) -> Dialect:
    """The file's own, unless a .csv is written as .tsv or the reverse."""
    if usual_separator(path) == surround.named_separator:
        return surround.dialect
    return replace(surround.dialect, separator=usual_separator(path))


def _keeps_columns(names: list[str], source: TextSource, dialect: Dialect) -> bool:
    own = [field.name for field in source.surround.fields]
    return names == own and dialect == source.surround.dialect


def _line_end(record: str) -> str:
    return record[len(record.rstrip("\r\n")) :]


def _surroundings(names: list[str], source: TextSource, dialect: Dialect) -> tuple[str, str]:
    surround = source.surround
    if _keeps_columns(names, source, dialect) and not source.bare:
        return surround.above + surround.header + surround.units, surround.below
    quoted = surround.header.startswith('"')
    header = dialect.separator.join(dialect.quote(name, quoted) for name in names)
    # Units and totals no longer stand under their columns.
    above = "" if source.bare or dialect != surround.dialect else surround.above
    return above + header + _line_end(surround.header), ""


def _plain(table: pd.DataFrame, dialect: Dialect) -> list[str]:
    # A batch of a Parquet file cannot know whether the others hold times of day.
    whole = not isinstance(notes_of(table).source, ParquetSource)
    grid = np.empty(table.shape, dtype=object)
    for position, (_, series) in enumerate(table.items()):
        if whole and series.dtype.kind == "M" and getattr(series.dt, "tz", None) is None:
            moments = series.dropna()
            series = series.dt.date if moments.eq(moments.dt.normalize()).all() else series
        grid[:, position] = spell_each(series, lambda value: dialect.quote(plain_text(value)))
    grid[(grid == "").all(1), :1] = "NA"  # or the row would pass for an empty line
    return [dialect.separator.join(row) + "\n" for row in grid.tolist()]


def _as_typed(table: pd.DataFrame, source: TextSource, dialect: Dialect) -> list[str]:
    surround, changes = source.surround, find_changes(table, source)
    newline, fields = _line_end(surround.header), {field.name: field for field in surround.fields}
    texts = np.array([*source.records["text"].to_pylist(), newline], dtype=object)[changes.origins]
    same_columns = _keeps_columns(list(table.columns), source, dialect)
    rows = np.flatnonzero(np.any(list(changes.cells.values()), axis=0) | (not same_columns))
    width = len(surround.dialect.split(surround.header))
    grid, ends = _split(texts[rows].tolist(), surround.dialect, width)
    if not same_columns:
        grid = grid[:, [fields[name].slot if name in fields else 0 for name in table.columns]]
    if dialect != surround.dialect:
        grid = np.frompyfunc(lambda cell: dialect.quote(_unquoted(cell)), 1, 1)(grid)
    for position, (name, changed) in enumerate(changes.cells.items()):
        if not changed.any():
            continue
        field, here = fields.get(name), changed[rows]
        spell = _speller(surround, dialect, name)
        place = field.slot if field and same_columns else position
        new = spell_each(table[name][changed], spell)
        if field and ", " in surround.header.replace(dialect.separator, ","):
            new = [" " * old.startswith(" ") for old in grid[here, place]] + new
        grid[here, place] = new
    joined = map(dialect.separator.join, grid.tolist())
    texts[rows] = [(record or '""') + end for record, end in zip(joined, ends, strict=True)]
    if changes.keep_rows(source) and not source.bare:
        return list(source.records["before"].to_numpy() + texts)
    return [text if text.endswith(("\n", "\r")) else text + newline for text in texts]


def _speller(surround: Surround, dialect: Dialect, name: str) -> Callable[[Any], str]:
    for slot, own, style in surround.fields:
        if own == name:
            quoted = slot in surround.quoted
            return lambda value: dialect.quote(style.spell(value), quoted)
    return lambda value: dialect.quote(plain_text(value))


def _split(records: list[str], dialect: Dialect, width: int) -> tuple[Grid, list[str]]:
    """The records' cells as they stand, and what follows the last of them."""
    cells: list[str] = []
    ends = []
    for record in records:
        body = record.rstrip("\r\n")
        row, end = dialect.split(body), record[len(body) :]
        if len(row) != width:
            end = "".join(dialect.separator + spare for spare in row[width:]) + end
            row = row[:width] + [""] * (width - len(row))
        cells += row
        ends.append(end)
    return np.array(cells, dtype=object).reshape(len(records), width), ends


def _unquoted(cell: str) -> str:
    quoted = cell.lstrip(" ").startswith('"')
    return next(csv.reader([cell], delimiter="\x1f", skipinitialspace=True))[0] if quoted else cell
