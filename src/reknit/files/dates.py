"""Dates and times as people type them. Each spelling becomes a pattern for `strptime`."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reknit.arrays import Ints
from reknit.files.texts import find_gaps, matches, plain_text
from reknit.table import spelling

_MONTHS = "January February March April May June July August September October November December"
COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"  # 20240131
_CANDIDATE = (
    r"(?:\d{1,4}(?:[-/.]|\. )\d{1,2}[-/.] ?\d|\d{1,2}:\d\d|\d{1,2}\.?[- /]?[A-Za-z]{3}"
    rf"|[A-Za-z]{{3,9}}\.? \d).{{0,32}}|{COMPACT}"
)
# Spellings that `strptime` does not know.
_RESPELLING = (
    (r"^(\d\d?)\. (\d\d?)\. ", r"\1.\2."),
    (r"([[:alnum:]])\. ", r"\1 "),
    (r"(?i)\bsept\b", "Sep"),
    (r" ?UTC$", "Z"),
    (r"(:\d\d(?:\.\d+)?) ?([-+]\d\d):?(\d\d)$", r"\1\2:\3"),
    (r"(:\d\d:\d\d(?:\.\d+)?) ?([-+]\d\d)$", r"\1\2:00"),
)
# A shape is a cell with its parts replaced by signs, such as `#/#/@ #:#` for 31/01/2024 09:30.
_SHAPING = (
    (r"^\d{8}$", "@##"),
    (r"(:\d\d(?:\.\d+)?)(?:Z|[-+]\d\d:\d\d)$", r"\1~"),
    (r"(:\d\d)\.\d+", r"\1.^"),
    (r"\d{4}", "@"),
    (r"\d{1,2}", "#"),
    ("(?i)" + "|".join(month for month in _MONTHS.split() if len(month) > 3), "&"),
    ("(?i)" + "|".join(month[:3] for month in _MONTHS.split()), "!"),
    (r"(?i)[ap]m$", "="),
)
_SHAPE = re.compile(
    r"(?P<day>@([-/.]?)#\2#|#([-/.])#\3[#@]|#([-/ ]?)[&!]\4[#@]|[&!] #,? @)?"
    r"(?P<time>(?(day)(?:[T:]|,? ))#:#(?::#(?:\.\^)?)?(?: ?=)?~?)?"
)
_SIGNS = str.maketrans({"@": "%Y", "&": "%B", "!": "%b", "^": "%f", "=": "%p", "~": "%z"})
_ORDERS = ("dmy", "mdy")


def _pattern(shape: str, order: str) -> str | None:
    parts = _SHAPE.fullmatch(shape)
    if not parts or not shape:
        return None
    day, time = parts["day"] or "", parts["time"] or ""
    fields = "md" if day.startswith("@") else "dy" if re.search("[&!]", day) else order
    for letter in fields.replace("y", "") if "@" in day else fields:
        day = day.replace("#", f"%{letter}", 1)
    for letter in "IMS" if "=" in time else "HMS":
        time = time.replace("#", f"%{letter}", 1)
    return (day + time).translate(_SIGNS)


def _rewritten(texts: pa.Array, rules: Iterable[tuple[str, str]]) -> pa.Array:
    for part, replacement in rules:
        texts = pc.replace_substring_regex(texts, part, replacement)
    return texts


def _by_shape(texts: pa.Array) -> Iterator[tuple[str, Ints, pa.Array]]:
    """Each shape of a date or time, with the positions of the cells that have it, and those."""
    positions = np.flatnonzero(matches(texts, _CANDIDATE))
    if not len(positions):
        return
    cells = _rewritten(texts.take(positions), _RESPELLING)
    shapes = _rewritten(cells, _SHAPING).dictionary_encode()
    for number, shape in enumerate(shapes.dictionary.to_pylist()):
        if _pattern(shape, "dmy"):
            alike = shapes.indices.to_numpy() == number
            yield shape, positions[alike], cells.filter(alike)


def _moments(texts: pa.Array, shape: str, order: str) -> np.ndarray[Any, Any]:
    """Cells of one shape as microseconds, in UTC where they name a zone, and NaT where invalid."""
    pattern = _pattern(shape, order) or ""
    moments = pd.to_datetime(texts.to_pandas(), format=pattern, errors="coerce", utc=True)
    if "%y" in pattern:  # a two-digit year is the latest that is at most one year ahead
        ahead = moments.dt.year > datetime.date.today().year + 1
        moments = moments.mask(ahead, moments - pd.DateOffset(years=100))
    return moments.dt.tz_localize(None).to_numpy("datetime64[us]")


@dataclass
class DateScan:
    """What a column's cells show about its dates or times. It adds up over batches of rows."""

    shapes: Counter[str] = field(default_factory=Counter)
    orders: dict[str, int] = field(default_factory=dict)  # the first line that allows only this
    doubt: int | None = None  # the first line like 01/02/2024
    unpadded: bool = False
    past_one: bool = False  # titres, such as 1:40, look like times that all lie before two o'clock

    def add(self, texts: pa.Array, counts: Ints, lines: Ints, order: str | None) -> None:
        for shape, positions, cells in _by_shape(texts):
            open_order = order is None and _pattern(shape, "dmy") != _pattern(shape, "mdy")
            orders = _ORDERS if open_order else [order or "dmy"]
            readings = [_moments(cells, shape, each) for each in orders]
            valid = ~np.isnat(readings)
            self.shapes += Counter({shape: int(counts[positions][valid.any(0)].sum())})
            self.unpadded |= bool(matches(cells, r"\d\D.*|\w+[-/. ]\d[-/.,].*").any())
            self.past_one |= not matches(cells, r"1:\d\d").all()
            if not open_order:
                continue
            for each, only in zip(orders, valid & ~valid[::-1], strict=True):
                if only.any():
                    self.orders.setdefault(each, int(lines[positions][only].min()))
            doubtful = valid.all(0) & (readings[0] != readings[1])
            # No country writes the month first between dots.
            if doubtful.any() and self.doubt is None and not shape.startswith("#."):
                self.doubt = int(lines[positions][doubtful].min())

    @property
    def n_usable(self) -> int:
        clocks = {shape.startswith("#:") for shape in self.shapes}
        return self.shapes.total() if self.past_one and len(clocks) == 1 else 0


@dataclass(frozen=True)
class Dates:
    """How one column spells its dates, or its times of day."""

    shape: str  # the commonest
    order: str
    unpadded: bool
    has_words: bool

    @property
    def _is_clock(self) -> bool:
        return self.shape.startswith("#:")

    @property
    def is_compact(self) -> bool:
        return self.shape == "@##"

    def parse(self, texts: pa.Array) -> "pd.Series[Any]":
        """Timestamps. Times of day, and dates that stand among words, become ISO text."""
        values = np.full(len(texts), np.datetime64("NaT"), "datetime64[us]")
        for shape, positions, cells in _by_shape(texts):
            values[positions] = _moments(cells, shape, self.order)
        moments = pd.Series(values)
        if not (self.has_words or self._is_clock):
            return moments.dt.tz_localize("UTC") if "~" in self.shape else moments
        clock = ("", "%H:%M", "%H:%M:%S")[min(self.shape.count(":"), 2)]
        iso = moments.dt.strftime(clock if self._is_clock else f"%Y-%m-%d {clock}".strip())
        words = pc.if_else(find_gaps(texts, spelling.is_number_gap), None, texts)
        return pc.coalesce(pa.array(iso, texts.type, from_pandas=True), words).to_pandas()

    def spell(self, value: Any) -> str:
        if not (spelling.is_time if self._is_clock else spelling.is_date)(value):
            return plain_text(value)
        moment = pd.Timestamp(f"2000-01-01 {value}" if self._is_clock else value)
        pattern = _pattern(self.shape, self.order) or ""
        if ":" not in pattern and moment != moment.normalize():
            pattern += " %H:%M"
        if moment.second and "%S" not in pattern:
            pattern = pattern.replace("%M", "%M:%S")
        if "%z" in pattern:
            moment, pattern = moment.tz_convert("UTC") if moment.tz else moment, pattern[:-2] + "Z"
        if self.unpadded and not self.is_compact:
            pattern = pattern.replace("%d", str(moment.day)).replace("%m", str(moment.month))
        text = moment.strftime(pattern)
        return text.removeprefix("0") if self.unpadded and self._is_clock else text
