"""Read the table in an Excel workbook."""

import datetime
import io
import re
import warnings
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
from openpyxl.worksheet.worksheet import Worksheet

from reknit.errors import ReknitError, listing, nearest
from reknit.files import margins
from reknit.files.changes import Source, with_notes
from reknit.files.reading import ReadOptions, pass_option, remark
from reknit.files.styles import FileColumn, Scan, typed_table
from reknit.files.texts import plain_text

MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class WorkbookSource(Source):
    """Rows count from 1, as in Excel."""

    content: bytes = field(repr=False)
    sheet: str
    header: int
    rows: list[int] = field(repr=False)
    columns: list[FileColumn] = field(repr=False)


def open_workbook(content: bytes, *, results: bool) -> openpyxl.Workbook:
    """With `results`, a formula's cell holds its last result."""
    # openpyxl warns of each part that it has no use for, such as a missing default style.
    with warnings.catch_warnings(action="ignore"):
        return openpyxl.load_workbook(io.BytesIO(content), data_only=results, rich_text=not results)


def stored_cells(sheet: Worksheet) -> dict[tuple[int, int], Any]:
    """By row and column. `iter_rows` would create every cell up to a stray formatted one."""
    return sheet._cells


def has_formulas(content: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        sheets = (name for name in archive.namelist() if "worksheets/" in name)
        return any(re.search(rb"<(\w+:)?f[ />]", archive.read(name)) for name in sheets)


def read(path: Path, options: ReadOptions) -> pd.DataFrame:
    content = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            too_large = sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES
        book = None if too_large else open_workbook(content, results=True)
    except (zipfile.BadZipFile, KeyError, ParseError, ValueError, TypeError, OSError):
        raise ReknitError(
            f"{path} is damaged, has a password, or is not an .xlsx workbook. Save it again."
        ) from None
    if book is None:
        raise ReknitError(f"{path} unpacks to over 1 GiB, the limit. Save its table as CSV.")
    sheet = _choose_sheet(book, options.sheet, path)
    where = f"{path} (sheet {sheet.title!r})" if len(book.sheetnames) > 1 else str(path)
    rows = _texts(sheet, content, where)
    head = margins.find_head(
        rows[: (options.header_row or 0) + margins.ROWS_SEEN], options.header_row, where
    )
    start = max(len(rows) - margins.ROWS_SEEN, head.first_row)
    end = start + margins.count_data_rows(rows[start:], where)
    numbers = [n + 1 for n in range(head.first_row, end) if any(map(str.strip, rows[n]))]
    if not numbers:
        raise ReknitError(f"{where} has column names but no rows of data. Give it some.")
    if n_empty := end - head.first_row - len(numbers):
        remark(f"{where} has {n_empty:,} empty row(s), which are not data.")
    cells = pa.chunked_array([[rows[number - 1] for number in numbers]], pa.list_(pa.string()))
    slots = range(max(map(len, rows)))
    scan = Scan({slot: head.names.get(slot, "") for slot in slots}, options, "row")
    scan.add(cells, np.array(numbers))
    columns = scan.columns()
    table, codes = typed_table(columns, cells)
    source = WorkbookSource(table, content, sheet.title, head.header + 1, numbers, columns)
    return with_notes(source, codes)


def _choose_sheet(book: openpyxl.Workbook, wanted: str | None, path: Path) -> Worksheet:
    """The first sheet, unless it is only a note before a much larger one."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted is not None:
        if wanted not in sheets:
            raise ReknitError(f"{path} has no sheet {wanted!r}. {nearest(wanted, sheets)}")
        return sheets[wanted]
    sizes = {
        title: sum(cell.value is not None for cell in stored_cells(sheet).values())
        * (sheet.sheet_state == "visible")
        for title, sheet in sheets.items()
    }
    largest = max(sizes, key=sizes.__getitem__)
    first = next(title for title, size in sizes.items() if 4 * size >= sizes[largest])
    if first != largest:
        raise ReknitError(
            f"{path} has tables on the sheets {listing([first, largest])}. "
            + pass_option("sheet", "NAME")
        )
    if sum(map(bool, sizes.values())) > 1:
        remark(f"The sheet {first!r} of {path} was read. For another, set --sheet.")
    return sheets[first]


def _texts(sheet: Worksheet, content: bytes, where: str) -> list[list[str]]:
    """The sheet's rows as a clean CSV file would spell them."""
    cells = stored_cells(sheet)
    texts = {place: _text(cell.value) for place, cell in cells.items() if cell.value is not None}
    if has_formulas(content):
        uncomputed = {
            place: str(cell.value)
            for place, cell in stored_cells(
                open_workbook(content, results=False)[sheet.title]
            ).items()
            if cell.data_type == "f" and place not in texts and cells[place].data_type == "n"
        }
        if uncomputed:
            remark(
                f"{where} has {len(uncomputed):,} formula(s) that were never calculated, and that "
                "count as text. To use their results, open the workbook and save it."
            )
        texts |= uncomputed
    for merged in sheet.merged_cells.ranges:  # a cell merged downwards speaks for all its rows
        if text := texts.get((merged.min_row, merged.min_col)):
            texts |= dict.fromkeys(merged.left, text) if merged.size["columns"] == 1 else {}
    rows: list[list[str]] = [[] for _ in range(max((row for row, _ in texts), default=0))]
    for (row, column), text in sorted(texts.items()):
        rows[row - 1] += [*[""] * (column - 1 - len(rows[row - 1])), text]
    return rows


def _text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return (value + datetime.timedelta(seconds=0.5)).isoformat(" ", "seconds")
    if isinstance(value, datetime.time):
        return value.isoformat("seconds")
    text = plain_text(value)
    # A stored 1.234 is not in doubt, as a typed one is.
    return (
        text + "0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
    )
