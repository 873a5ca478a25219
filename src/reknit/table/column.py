"""One column as reknit understands it, and the trip from its cells to codes and back.

A code is a float: the value for numbers, days or seconds for dates and times, and the level's
position for labels. NaN is a gap. `UNKNOWN` is a recorded cell that has no code, such as a label
first seen after fitting: it stays as it is, and tells the model nothing.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Ints, Mask
from reknit.errors import ReknitError
from reknit.table import clock, spelling
from reknit.table.schema import CLOCK_KINDS, PASSED_KINDS
from reknit.table.spelling import Level

UNKNOWN = math.inf


def distinct_cells(series: "pd.Series[Any]") -> tuple[Ints, "pd.Index[Any]"]:
    """Each cell's position among the distinct ones (-1 for a null), and those cells."""
    try:
        positions, cells = pd.factorize(series)
    except (TypeError, NotImplementedError):  # lists and dicts cannot be hashed
        positions, cells = pd.factorize(series.astype(object).map(repr, na_action="ignore"))
    if isinstance(cells, pd.CategoricalIndex):
        cells = cells.categories[cells.codes]
    return positions.astype(np.int64), cells


def holds_numbers(series: "pd.Series[Any] | pd.Index[Any]") -> bool:
    return series.dtype.kind in "iuf"


def as_floats(series: "pd.Series[Any] | pd.Index[Any]") -> Floats:
    return np.array(series.to_numpy(dtype=float, na_value=np.nan))


@dataclass(frozen=True)
class Column:
    """What was decided about a column, and why."""

    name: str
    kind: str  # one of schema.KINDS, "constant" or "empty"
    reason: str = ""
    role: str = "fill"
    levels: tuple[Level, ...] = ()
    step: float = 0.0  # valid codes are multiples of this; 0 where values are unrounded
    least: float = -math.inf  # the declared bounds, as codes
    most: float = math.inf
    seen: tuple[float, float] = (0.0, 0.0)  # about the range of observed codes
    missing: tuple[Level, ...] = ()
    not_applicable: tuple[Level, ...] = ()
    per_patient: bool = False  # one value for all of a patient's rows

    @property
    def modelled(self) -> bool:
        """Whether a method sees this column."""
        return self.role != "ignore" and self.kind not in (*PASSED_KINDS, "constant", "empty")

    @cached_property
    def level_numbers(self) -> Floats | None:
        """The levels as numbers, where all of them are."""
        numbers = [spelling.as_number(level) for level in self.levels]
        return None if None in numbers or not numbers else np.array(numbers, dtype=float)

    @cached_property
    def is_label(self) -> bool:
        """Whether codes are positions in `levels`. Rising numeric grades are their own codes."""
        if self.kind == "ordinal" and self.level_numbers is not None and len(self.levels) > 2:
            padded = any(spelling.is_padded_code(level) for level in self.levels)
            return padded or bool((np.diff(self.level_numbers) <= 0).any())
        return bool(self.levels)

    @cached_property
    def support(self) -> Floats | None:
        """All codes that the column can hold, rising, where it has levels."""
        return np.arange(len(self.levels), dtype=float) if self.is_label else self.level_numbers

    @cached_property
    def allowed(self) -> Floats | None:
        """The part of `support` that lies within the bounds."""
        return None if self.support is None else self.support[~self.outside(self.support)]

    @property
    def natural_range(self) -> tuple[float, float]:
        """The bounds. A quantity that was never negative, nor declared to be, stays so."""
        unsigned = self.seen[0] >= 0 and self.least == -math.inf and self.kind != "date"
        return (0.0 if unsigned else self.least), self.most

    def outside(self, codes: Floats) -> Mask:
        return np.isfinite(codes) & ((codes < self.least) | (codes > self.most))

    def encode(self, series: "pd.Series[Any]") -> Floats:
        coded = {spelling.loose_key(code) for code in (*self.missing, *self.not_applicable)}
        if holds_numbers(series):
            codes = as_floats(series)
            self._refuse_infinities(codes)
            if not self.is_label and self.kind not in (*CLOCK_KINDS, *PASSED_KINDS, "empty"):
                gap_numbers = np.array([spelling.as_number(code) for code in coded], dtype=float)
                codes[np.isin(codes, gap_numbers)] = np.nan
                return codes
            if self.kind in PASSED_KINDS and not coded:
                return np.where(np.isnan(codes), np.nan, UNKNOWN)
        positions, cells = distinct_cells(series)
        codes = self._encode_distinct(cells)
        if coded:
            codes[[spelling.loose_key(cell) in coded for cell in cells]] = np.nan
        return np.append(codes, np.nan)[positions]

    def _refuse_infinities(self, numbers: Floats) -> None:
        if self.modelled and np.isinf(numbers).any():
            raise ReknitError(
                f"Column {self.name!r} contains infinity. Replace it with a number or leave the "
                'cell empty, or give the column role = "ignore" in a schema.'
            )

    def _encode_distinct(self, cells: "pd.Index[Any]") -> Floats:
        if self.kind in (*PASSED_KINDS, "empty"):
            return np.array([np.nan if spelling.is_label_gap(c) else UNKNOWN for c in cells], float)
        if self.is_label:
            return self._encode_labels(cells)
        if self.kind in CLOCK_KINDS:
            codes = clock.to_numbers(self.kind, cells)
        else:
            codes = np.array([spelling.as_measurement(cell) for cell in cells], dtype=float)
            self._refuse_infinities(codes)
        for position in np.flatnonzero(np.isnan(codes)).tolist():
            cell = cells[position]
            codes[position] = np.nan if spelling.is_number_gap(cell) or pd.isna(cell) else UNKNOWN
        return codes

    def _encode_labels(self, cells: "pd.Index[Any]") -> Floats:
        exact = {spelling.exact_key(level): code for code, level in enumerate(self.levels)}
        loose = {spelling.loose_key(level): code for code, level in enumerate(self.levels)}
        numbers = self.level_numbers
        by_number = {} if numbers is None else {n: code for code, n in enumerate(numbers.tolist())}
        is_gap = spelling.is_label_gap if numbers is None else spelling.is_number_gap

        def code_of(cell: Any) -> float:
            code = exact.get(spelling.exact_key(cell), loose.get(spelling.loose_key(cell)))
            if code is None:
                code = by_number.get(spelling.as_number(cell))
            return (
                code if code is not None else np.nan if is_gap(cell) or pd.isna(cell) else UNKNOWN
            )

        return np.array([code_of(cell) for cell in cells], dtype=float)

    def encode_constant(self, value: Any) -> float:
        """The code of a value that a schema names, or NaN where the column cannot hold it."""
        code = self._encode_distinct(pd.Index([value], dtype=object))[0]
        return float(code) if np.isfinite(code) else np.nan

    def snap(self, codes: Floats, rounding: bool = True) -> Floats:
        """The nearest codes that this column could hold. Unrounded, only the bounds apply."""
        if self.allowed is not None:
            if not rounding and not self.is_label:
                return codes.clip(self.allowed[0], self.allowed[-1])
            borders = (self.allowed[:-1] + self.allowed[1:]) / 2
            return np.where(np.isnan(codes), np.nan, self.allowed[np.searchsorted(borders, codes)])
        if not (rounding and self.step):
            return codes.clip(self.least, self.most)
        least, most = np.ceil(self.least / self.step - 1e-9), np.floor(self.most / self.step + 1e-9)
        return self.in_steps(np.round(codes / self.step).clip(least, most))

    def in_steps(self, counts: Floats) -> Floats:
        # Dividing by 10 gives the float nearest to a tenth; multiplying by 0.1 does not.
        return (counts / round(1 / self.step) if self.step < 1 else counts * self.step) + 0.0

    def decode(self, codes: Floats) -> "pd.Index[Any]":
        """Values for finite, valid `codes`."""
        if self.is_label:
            return pd.Index(self.levels, dtype=object)[codes.astype(int)]
        return clock.from_numbers(self.kind, codes) if self.kind in CLOCK_KINDS else pd.Index(codes)
