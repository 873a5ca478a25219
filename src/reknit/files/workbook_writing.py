"""Write Excel workbooks. One that was read keeps its other sheets, its styles and its formulas."""

import datetime
import io
import re
import zipfile
from collections import Counter
from copy import copy
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import openpyxl
import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, MergedCell
from openpyxl.utils.datetime import to_excel
from openpyxl.worksheet.worksheet import Worksheet

from reknit.errors import ReknitError
from reknit.files.changes import Changes, find_changes
from reknit.files.dates import Dates
from reknit.files.numbers import Numbers
from reknit.files.styles import Labels, Style
from reknit.files.texts import plain_text, text_cells
from reknit.files.workbook import WorkbookSource, has_formulas, open_workbook, stored_cells
from reknit.table import spelling
from reknit.table.notes import notes_of

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMULA_CELL = re.compile(
    r'<c r="(\w+)"([^>]*)>(<f(?: [^>]*)?(?:/>|>[^<]*</f>))(?:<v ?/>|<v></v>)?</c>'
)


def check(table: pd.DataFrame, path: Path, n_rows: int) -> None:
    if n_rows >= MAX_ROWS or table.shape[1] > MAX_COLUMNS:
        raise ReknitError(
            f"Cannot write {path.name}: a sheet holds {MAX_ROWS - 1:,} rows of {MAX_COLUMNS:,} "
            f"columns, and this table has {n_rows:,} rows. Write .csv or .parquet."
        )
    for name, series in table.items():
        texts = [str(name), *text_cells(series)]
        if any(len(text) > MAX_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(text) for text in texts):
            raise ReknitError(
                f"Cannot write {path.name}: column {name!r} has a control character, or a cell of "
                f"more than {MAX_CHARACTERS:,} characters. Write .csv or .parquet."
            )


def write(table: pd.DataFrame, path: Path) -> None:
    source = notes_of(table).source
    if not isinstance(source, WorkbookSource) or source.bare:
        _write_new(table, path)
        return
    book, changes = open_workbook(source.content, results=False), find_changes(table, source)
    results = open_workbook(source.content, results=True) if has_formulas(source.content) else None
    sheet = book[source.sheet]
    rows, slots = source.rows, {column.name: column.slot for column in source.columns}
    if not changes.keep_rows(source) or list(table.columns) != list(slots):
        rows, slots = _rearrange(sheet, results and results[source.sheet], source, changes)
    styles = {column.name: column.style for column in source.columns}
    for name, changed in changes.cells.items():
        if changed.any():
            cells = [sheet.cell(row, slots[name] + 1) for row in rows]
            _change_column(cells, table[name], changed, styles.get(name, Labels()))
    if results is None:
        book.save(path)
    else:
        _save_with_results(book, results, path)


def _write_new(table: pd.DataFrame, path: Path) -> None:
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for column, (name, series) in enumerate(table.items(), 1):
        _put(sheet.cell(1, column), str(name))
        for position, value in zip(np.flatnonzero(series.notna()), series.dropna(), strict=True):
            _put(sheet.cell(int(position) + 2, column), value)
    for position in np.flatnonzero(table.isna().all(axis=1)):
        _put(sheet.cell(int(position) + 2, 1), "NA")  # or the row would pass for an empty one
    book.save(path)


def _put(cell: Any, value: Any) -> None:
    if isinstance(value, pd.Timestamp):
        moment = value.tz_localize(None).to_pydatetime(warn=False)
        value = moment.date() if moment.time() == datetime.time() else moment
    elif isinstance(value, np.generic):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    is_number = isinstance(value, int | float | Decimal) and (
        abs(float(value)) < (1e15 if isinstance(value, int) else np.inf)
    )
    if is_number or isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        cell.value = value
    elif pd.isna(value) is True:
        cell.value = None
    else:
        cell.value = plain_text(value)
        cell.data_type = "s"  # also where it starts with = or looks like an error


def _change_column(cells: list[Any], values: "pd.Series[Any]", changed: Any, style: Style) -> None:
    """New values take the form and the number format that the column's other cells have."""
    kept = [cells[position] for position in np.flatnonzero(~changed & values.notna().to_numpy())]
    as_text = 2 * sum(cell.data_type == "s" for cell in kept) > len(kept)
    formats = Counter(cell.number_format for cell in kept)
    for position, value in zip(np.flatnonzero(changed), values[changed], strict=True):
        cell = _unmerged(cells[position])
        if formats and cell.number_format == "General":
            cell.number_format = formats.most_common(1)[0][0]
        if pd.isna(value) is True:
            cell.value = None
        else:
            _put(cell, style.spell(value) if as_text else _native(value, style))


def _native(value: Any, style: Style) -> Any:
    """Numbers and dates that stand among words were read as text."""
    if isinstance(style, Dates) and style.is_compact and spelling.is_date(value):
        return int(style.spell(pd.Timestamp(value).normalize()))
    if isinstance(value, str) and isinstance(style, Dates):
        if spelling.is_time(value):
            return datetime.time.fromisoformat(value)
        return pd.Timestamp(value) if spelling.is_date(value) else value
    is_quantity = isinstance(style, Numbers) and not spelling.is_padded_code(value)
    number = spelling.as_number(value) if is_quantity else None
    return value if number is None or not isinstance(value, str) else number


def _unmerged(cell: Any) -> Any:
    sheet = cell.parent
    if not isinstance(cell, MergedCell):
        return cell
    merged = next(area for area in sheet.merged_cells.ranges if cell.coordinate in area)
    sheet.unmerge_cells(merged.coord)
    return sheet.cell(cell.row, cell.column)


def _rearrange(
    sheet: Worksheet, results: Worksheet | None, source: WorkbookSource, changes: Changes
) -> tuple[list[int], dict[str, int]]:
    """Move the cells to the table's new rows and columns, and return those.

    Formulas within the table give way to their results, since what they refer to has moved.
    """
    top, bottom = source.rows[0], source.rows[-1]
    cells, slots = stored_cells(sheet), {column.name: column.slot for column in source.columns}
    for merged in [area for area in sheet.merged_cells.ranges if area.max_row >= source.header]:
        sheet.unmerge_cells(merged.coord)
        for row, column in merged.left[1:] if merged.size["columns"] == 1 else ():
            _copy(cells[merged.min_row, column], sheet.cell(row, column), results)
    old = {place: cells.pop(place) for place in list(cells) if source.header <= place[0] <= bottom}
    rows = list(range(top, top + len(changes.origins)))
    if shift := top + len(rows) - 1 - bottom:
        below = {place: cells.pop(place) for place in list(cells) if place[0] > bottom}
        for (row, column), cell in below.items():
            _copy(cell, sheet.cell(row + shift, column), results)
    moves = [(row, row) for row in range(source.header, top)]
    moves += [(source.rows[o], row) for o, row in zip(changes.origins, rows, strict=True) if o >= 0]
    new_slots = {name: slot for slot, name in enumerate(changes.cells, min(slots.values()))}
    for name, slot in new_slots.items():
        for before, after in moves if name in slots else ():
            if (cell := old.get((before, slots[name] + 1))) is not None:
                _copy(cell, sheet.cell(after, slot + 1), results)
        _put(sheet.cell(source.header, slot + 1), name)
    sheet.tables.clear()  # Excel refuses a file whose table no longer matches its header
    return rows, new_slots


def _copy(cell: Any, target: Any, results: Worksheet | None) -> None:
    shown = results.cell(cell.row, cell.column) if results and cell.data_type == "f" else cell
    target.value = shown.value
    target.data_type, target._style, target.comment = (
        shown.data_type,
        copy(cell._style),
        cell.comment,
    )


def _save_with_results(book: openpyxl.Workbook, results: openpyxl.Workbook, path: Path) -> None:
    """openpyxl saves formulas without their results, which R and pandas would read as gaps."""
    book.save(saved := io.BytesIO())
    sheets = {sheet.path.lstrip("/"): results[sheet.title] for sheet in book.worksheets}
    with zipfile.ZipFile(saved) as parts, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name in parts.namelist():
            part = parts.read(name)
            file.writestr(
                name, _with_results(part.decode(), sheets[name]) if name in sheets else part
            )


def _with_results(xml: str, results: Worksheet) -> str:
    def restored(formula: re.Match[str]) -> str:
        cell = results[formula[1]]
        value, kind = cell.value, {"s": "str", "d": "n"}.get(cell.data_type, cell.data_type)
        if value is None and kind == "n":
            return formula[0]
        if cell.data_type == "d":
            value = to_excel(value, results.parent.epoch)
        text = escape(str(int(value) if kind == "b" else "" if value is None else value))
        return f'<c r="{formula[1]}"{formula[2]} t="{kind}">{formula[3]}<v>{text}</v></c>'

    return _FORMULA_CELL.sub(restored, xml)
