"""Decide each column's kind from its cells, its name and what the schema declares."""

import datetime
import math
import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reknit.arrays import Floats
from reknit.errors import ReknitError
from reknit.table import spelling
from reknit.table.column import Column
from reknit.table.identifiers import identifying_numbers, identifying_text
from reknit.table.limits import MAX_CELL_CHARACTERS, MAX_LEVELS
from reknit.table.profile import Nested, Profile
from reknit.table.schema import CLOCK_KINDS, LEVEL_KINDS, NUMBER_KINDS, PASSED_KINDS, ColumnSchema
from reknit.table.spelling import Level

MOST_GRADES = 10
MOST_DECIMALS = 9
CLEAR_MAJORITY = 0.8  # of the cells, for a column with stray words to count as numbers or dates

_SCALES = (
    ("0", "i", "ii", "iii", "iv", "v", "vi"),
    ("none", "absent", "minimal", "mild", "moderate", "severe", "very severe"),
    ("very low", "low", "medium", "high", "very high"),
    ("never", "rarely", "sometimes", "often", "always"),
    ("very poor", "poor", "fair", "good", "very good", "excellent"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
)


def infer_column(name: str, series: "pd.Series[Any]", entry: ColumnSchema) -> Column:
    return decide(Profile.of(series.rename(name)), entry)


def decide(profile: Profile, entry: ColumnSchema) -> Column:
    """Describe one column. `entry` overrides whatever it sets."""
    name = profile.name
    if profile.texts(lambda text: len(text) > MAX_CELL_CHARACTERS).any():
        raise ReknitError(
            f"Column {name!r} has a cell of more than {MAX_CELL_CHARACTERS:,} characters, the "
            "limit. Look for an unclosed quote, or remove the column."
        )
    gaps = profile.is_gap | profile.among((*entry.missing, *entry.not_applicable))
    profile = profile.of_rows(~profile.spread(gaps, True))
    declared = entry.kind and (entry.kind, "declared by the schema or the file")
    kind, reason = declared or _kind(profile, entry)
    column = Column(
        name,
        kind,
        reason,
        entry.role,
        missing=tuple(entry.missing),
        not_applicable=tuple(entry.not_applicable),
    )
    if kind in (*PASSED_KINDS, "empty"):
        return column
    if kind in (*LEVEL_KINDS, "constant"):
        column = replace(column, levels=_levels(column, profile, entry))
        if not column.levels:
            return replace(column, kind="empty", reason="no value is recorded")
    column = _bounded(column, entry)
    codes = column.codes(profile)
    codes = codes[np.isfinite(codes)]
    if len(codes) < profile.counts.sum() / 2 and entry.role != "ignore":
        raise ReknitError(
            f"Column {name!r} is declared {kind}, but most of its cells are not"
            f"{' among its levels' if column.levels else ''}. Correct the schema's entry."
        )
    codes = codes[~column.outside(codes)]
    if not len(codes) and not entry.equals:
        return replace(column, kind="empty", levels=(), reason="no usable value is recorded")
    if not column.is_label:
        column = replace(column, step=_step(kind, codes, entry, profile.dtype == np.float32))
    if column.step and column.outside(column.snap(np.zeros(1))).any():
        raise ReknitError(f"Column {name!r} can hold no value between its min and max. Widen them.")
    return replace(column, seen=_rough_range(codes))


def _kind(profile: Profile, entry: ColumnSchema) -> tuple[str, str]:
    name, dtype, cells, counts = profile.name, profile.dtype, profile.cells, profile.counts
    if entry.levels:
        return "binary" if len(entry.levels) == 2 else "nominal", "its levels are declared"
    if entry.equals and (len(cells) < 3 or profile.is_numeric):
        return "continuous", "computed from other columns"
    if not len(cells):
        return "empty", "no value is recorded"
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and len(cells) > 2:
        return "ordinal", "an ordered categorical"
    if cells.dtype.kind == "m" or isinstance(cells[0], datetime.timedelta):
        return "duration", "lengths of time"
    if cells.dtype.kind == "M":
        return "date", "dates"
    if isinstance(dtype, pd.CategoricalDtype):
        return _label_kind(profile)
    if profile.is_numeric:
        return _number_kind(name, profile.numbers, counts, entry)
    if any(isinstance(cell, bytes | Nested) for cell in cells[:100]):
        return "text", "nested or binary values"
    present = ~profile.texts(spelling.is_number_gap)
    needed = max(CLEAR_MAJORITY * counts[present].sum(), 1)
    for kind, test in (("date", spelling.is_date), ("time", spelling.is_time)):
        if counts[[test(cell) for cell in cells]].sum() >= needed:
            return kind, f"{kind}s"
    parsed = ~np.isnan(profile.numbers)
    coded = any(spelling.is_padded_code(c) or isinstance(c, bool | np.bool_) for c in cells)
    # Among a few grades, a word such as "3+" is a further grade and not a stray note.
    graded = (
        len(cells) <= MOST_GRADES and (present & ~parsed).any() and counts.sum() > 3 * len(cells)
    )
    if counts[parsed].sum() >= needed and not coded and not graded:
        distinct, positions = np.unique(profile.numbers[parsed], return_inverse=True)
        kind, reason = _number_kind(name, distinct, np.bincount(positions, counts[parsed]), entry)
        if kind in ("constant", *LEVEL_KINDS) and (present & ~parsed).any():
            return "continuous", "numbers, and a few stray words"
        censored = any(spelling.as_number(cell) is None for cell in cells[parsed])
        return ("continuous", "numbers, some beyond a limit") if censored else (kind, reason)
    return _label_kind(profile)


def _number_kind(name: str, numbers: Floats, counts: Any, entry: ColumnSchema) -> tuple[str, str]:
    if reason := identifying_numbers(name, numbers, counts):
        return "identifier", reason
    if entry.decimals:
        return "continuous", "its decimals are declared"
    if len(numbers) == 1:
        return "constant", "one value only"
    if len(numbers) == 2:
        return "binary", "two distinct values"
    whole = (numbers == np.round(numbers)).all()
    # Doses such as 2.5, 5 and 10 are grades too, but it takes more repeats to show it.
    if len(numbers) <= MOST_GRADES and counts.sum() >= (2 if whole else 10) * len(numbers):
        return "ordinal", f"{len(numbers)} distinct {'whole ' if whole else ''}numbers"
    return ("whole", "whole numbers") if whole else ("continuous", "numbers with decimals")


def _label_kind(profile: Profile) -> tuple[str, str]:
    labels: Counter[str] = Counter()
    for key, count in zip(profile.keys, profile.counts.tolist(), strict=True):
        labels[key] += count
    if verdict := identifying_text(profile.name, labels):
        return verdict
    if len(labels) == 1:
        return "constant", "one value only"
    if len(labels) == 2:
        return "binary", "two labels"
    if _scale(list(labels)):
        return "ordinal", f"{len(labels)} grades of a known scale"
    return "nominal", f"{len(labels):,} labels"


def _scale(keys: list[str]) -> tuple[str, ...] | None:
    return next(
        (scale for scale in _SCALES if {key.casefold() for key in keys} <= set(scale)), None
    )


def _natural_order(key: str) -> tuple[Any, ...]:
    number = spelling.as_number(key)
    if number is not None:
        return (0, number, key)
    return (1, re.sub(r"\d+", lambda digits: digits[0].zfill(12), key.casefold()), key)


def _levels(column: Column, profile: Profile, entry: ColumnSchema) -> tuple[Level, ...]:
    """The levels in order, each in the spelling that the column uses most."""
    if max(len(profile.cells), len(entry.levels or ())) > MAX_LEVELS:
        raise ReknitError(
            f"Column {column.name!r} has more than {MAX_LEVELS:,} levels, the limit. Group "
            'them, or declare kind = "identifier" for it in a schema.'
        )
    commonest = list(profile.cells[np.argsort(profile.counts, kind="stable")])
    exact = {spelling.exact_key(cell): spelling.as_level(cell) for cell in commonest}
    loose = {spelling.loose_key(cell): spelling.as_level(cell) for cell in commonest}
    if entry.levels:
        coded = {spelling.loose_key(code) for code in (*entry.missing, *entry.not_applicable)}
        levels = tuple(
            exact.get(spelling.exact_key(level), level)
            for level in entry.levels
            if spelling.loose_key(level) not in coded
        )
    else:
        numbers = {key: cell for key, cell in loose.items() if spelling.as_number(key) is not None}
        if numbers and all(key in numbers or spelling.is_number_gap(key) for key in loose):
            loose = numbers
        order = sorted(loose, key=_natural_order)
        if isinstance(profile.dtype, pd.CategoricalDtype):
            declared = dict.fromkeys(map(spelling.loose_key, profile.dtype.categories))
            order = [key for key in declared if key in loose]
        elif scale := _scale(order):
            order.sort(key=lambda key: scale.index(key.casefold()))
        levels = tuple(loose[key] for key in order)
    if column.kind == "binary" and len(levels) > 2:
        raise ReknitError(
            f"Column {column.name!r} is declared binary, but has {len(levels)} levels. Declare it "
            "nominal or ordinal, or list its missing-value codes under `missing`."
        )
    return levels


def _bounded(column: Column, entry: ColumnSchema) -> Column:
    def code(bound: float | str | None, default: float, side: Any) -> float:
        if bound is None:
            return default
        if column.is_label and column.level_numbers is not None and not isinstance(bound, str):
            return float(np.searchsorted(column.level_numbers, bound, side) - (side == "right"))
        if math.isnan(found := column.encode_constant(bound)):
            raise ReknitError(
                f"The bound {bound!r} does not suit column {column.name!r}, which is "
                f'{column.kind}. Give a number, a level, or a date such as "2020-01-31".'
            )
        return found

    least, most = code(entry.min, -math.inf, "left"), code(entry.max, math.inf, "right")
    column = replace(column, least=least, most=most)
    if least > most or (column.allowed is not None and not len(column.allowed)):
        raise ReknitError(f"Column {column.name!r} can hold no value between its min and max.")
    return column


def _step(kind: str, codes: Floats, entry: ColumnSchema, single_precision: bool) -> float:
    """The resolution that the column was recorded at."""
    if kind in CLOCK_KINDS:
        return spelling.clock_step(kind, codes)
    if kind in NUMBER_KINDS and (kind == "whole" or entry.decimals is not None):
        return 1.0 if kind == "whole" else 10.0 ** -(entry.decimals or 0)
    sample = codes[:: max(1, len(codes) // 50_000)]
    # Statistical packages often keep single-precision numbers in double-precision columns.
    single_precision |= bool((sample.clip(-1e38, 1e38).astype(np.float32) == sample).all())
    tolerance = np.abs(sample) * (1.2e-7 if single_precision else 1e-13)
    for decimals in range(MOST_DECIMALS + 1 if len(sample) else 0):
        if (np.abs(np.round(sample, decimals) - sample) <= tolerance).all():
            return 10.0**-decimals
    return 0.0


def _rough_range(codes: Floats) -> tuple[float, float]:
    """The observed range, rounded outwards so that it is no patient's own value."""
    if not len(codes):
        return 0.0, 0.0
    least, most = float(codes.min()), float(codes.max())
    grain = 10.0 ** math.floor(math.log10((most - least or abs(most) or 1) / 20))
    return math.floor(least / grain) * grain, math.ceil(most / grain) * grain
