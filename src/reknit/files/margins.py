"""Find the table among the titles, units, totals and notes that people put around it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from reknit.errors import ReknitError, listing
from reknit.files.reading import pass_option, remark
from reknit.files.texts import tidy
from reknit.table import spelling
from reknit.table.identifiers import names_a_key
from reknit.table.limits import MAX_COLUMNS

ROWS_SEEN = 200  # at each end of a file
LONGEST_UNIT = 15

_FIGURE = re.compile(r"[-+<>=≤≥$€£( ]*[.,]?\d[-+\d.,:/' eET]*[%)Z]?")
_TOTAL = re.compile(r"(?i)(?:(?:grand )?totals?|sums?|summe|gesamt|means?|averages?|medians?):?")
_NOTE = re.compile(r"(?i)# |\*|```|(?:sources?|notes?):|\(\d+ rows")

Rows = Sequence[Sequence[str]]


class Head(NamedTuple):
    """Rows count from 0."""

    header: int
    first_row: int
    names: dict[int, str]  # by place in the row; empty where the header has no name


def find_head(rows: Rows, header_row: int | None, where: object) -> Head:
    """Find the header among a file's first rows."""
    width = max(map(len, rows), default=0)
    grid = [[*map(tidy, row), *[""] * (width - len(row))] for row in rows]
    if not any(map(any, grid)):
        raise ReknitError(f"{where} is empty. Give a table with a row of column names.")
    header = _find_header(grid) if header_row is None else header_row - 1
    if header >= len(grid) or not any(grid[header]):
        raise ReknitError(f"Row {header + 1} of {where} has no column names. Name another row.")
    if header_row is None and _is_data(grid[header], grid[header + 1 :]):
        raise ReknitError(
            f"Row {header + 1} of {where} looks like data, and no row of column names comes before "
            "it. Add one, or check --separator. If these are the names: "
            + pass_option("header_row", header + 1)
        )
    names = _names(grid, header)[: len(rows[header])]
    if (n_names := sum(map(bool, names))) > MAX_COLUMNS:
        raise ReknitError(
            f"{where} has {n_names:,} columns, and the limit is {MAX_COLUMNS:,}. Keep the columns "
            "that your analysis uses, and those that help to predict them."
        )
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise ReknitError(
            f"More than one column of {where} is named {listing(twice)}. Rename them."
        )
    if header_row is None and any(map(any, grid[:header])):
        remark(f"The column names of {where} were taken from row {header + 1}.")
    first = header + 1
    while first + 1 < len(grid) and _is_units(names, grid[first], grid[first + 1 :]):
        first += 1
        remark(f"Row {first} of {where} holds units or descriptions, and is not read as data.")
        if not any(len(text) > LONGEST_UNIT for text in grid[first]):
            break  # only descriptions follow, as in the exports of surveys
    return Head(header, first, dict(enumerate(names)))


def count_data_rows(rows: Rows, where: object) -> int:
    """How many of a file's last rows come before its totals, notes and empty rows."""
    filled = [[(slot, text) for slot, text in enumerate(map(tidy, row)) if text] for row in rows]
    labels = Counter(cells[0][1].casefold() for cells in filled if cells)
    is_wide = max(map(len, filled), default=0) > 1

    def is_footer(position: int) -> bool:
        (slot, first), *others = filled[position]
        if not others:
            set_apart = " " in first and not filled[position - 1]
            return bool(_NOTE.match(first) or set_apart)
        is_total = slot < 2 and _TOTAL.fullmatch(first) and labels[first.casefold()] == 1
        return bool(is_total) and all(
            _FIGURE.fullmatch(text) or text[0] == "=" for _, text in others
        )

    end = len(rows)
    while end and (not filled[end - 1] or (is_wide and end > 1 and is_footer(end - 1))):
        end -= 1
    if n_footers := sum(map(bool, filled[end:])):
        remark(f"The last {n_footers} row(s) of {where} hold totals or notes, and are not data.")
    return end


def has_key(names: dict[int, str]) -> bool:
    """Where rows carry an identifier, one without any cell is a spacer and not a patient."""
    return any(map(names_a_key, names.values()))


def _find_header(grid: Rows) -> int:
    sizes = [sum(map(bool, row)) for row in grid]
    full = [number for number, size in enumerate(sizes) if size > max(sizes) / 2]
    for upper, lower in pairwise(full):
        is_comment = bool(_NOTE.match(grid[upper][0])) or grid[upper][0].endswith(":")
        holes = sum(
            bool(name) and not group for group, name in zip(grid[upper], grid[lower], strict=True)
        )
        only_words = not any(map(_FIGURE.fullmatch, grid[lower]))
        heads_figures = any(
            _is_word(grid[lower][slot]) for slot in _figure_slots(grid[lower + 1 :])
        )
        apart = lower > upper + 1
        if not (
            only_words and heads_figures and (holes > (not grid[upper][0]) or is_comment or apart)
        ):
            return upper
    return full[-1]


def _is_word(text: str) -> bool:
    return not (_FIGURE.fullmatch(text) or spelling.is_number_gap(text))


def _figure_slots(rows: Rows) -> list[int]:
    """The columns that hold mostly numbers or dates."""
    recorded = [
        [text for text in cells[:30] if not spelling.is_number_gap(text)]
        for cells in zip(*rows, strict=True)
    ]
    return [s for s, cells in enumerate(recorded) if 2 * sum(map(_is_word, cells)) < len(cells)]


def _is_data(header: Sequence[str], below: Rows) -> bool:
    figures = [text for text in header if _FIGURE.fullmatch(text)]
    if not figures or any(_is_word(header[slot]) for slot in _figure_slots(below)):
        return False
    if any(names_a_key(text) and not re.search(r"\d", text) for text in header):
        return False
    # Years, visits and positions make names too.
    steps = {int(b) - int(a) for a, b in pairwise(figures) if a.isdecimal() and b.isdecimal()}
    return not (all(map(str.isdecimal, figures)) and (steps == {1} or figures == ["0"]))


def _names(grid: Rows, header: int) -> list[str]:
    """Names that repeat, or are left out, are completed from a row of groups above them."""
    names = [" ".join(name.split()) for name in grid[header]]
    if not header or sum(map(bool, grid[header - 1])) < 2:
        return names
    counts, group, completed = Counter(names), "", []
    for name, above in zip(names, grid[header - 1], strict=True):
        group = above or group
        completed.append(f"{group} {name}".strip() if name and counts[name] > 1 else name or above)
    return completed


def _is_units(names: Sequence[str], row: Sequence[str], below: Rows) -> bool:
    if not any(row) or any(map(_FIGURE.fullmatch, row)):
        return False
    slots = _figure_slots(below)
    words = {row[slot] for slot in slots if _is_word(row[slot])}
    if len(words) == len(slots) >= 3:
        return True
    if any(text for slot, text in enumerate(row) if slot not in slots):
        return False
    return bool(words) or ("-" in row and has_key(dict(enumerate(names))))
