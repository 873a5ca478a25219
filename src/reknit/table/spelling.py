"""What the text in one cell means: a gap, a number, a date or a label."""

import datetime
import numbers
import re
import unicodedata
from decimal import Decimal

import numpy as np

Level = str | int | float | bool

_SPREADSHEET_ERROR = r"#(?:[^\W\d_][\w/ ]*[!?]|N/[ADV]|NV|#+)|Err:\d+"
_LABEL_GAP = re.compile(rf"|NA|(?i:n/a|nan|null|<na>)|\.|\\N|\?+|{_SPREADSHEET_ERROR}")
_PACKAGE_GAP = r"\.[A-Za-z_]|0000-00-00(?: 00:00:00)?"  # as Stata, SAS and MySQL export them
_NUMBER_GAP = re.compile(
    rf"(?i:na|n\.a\.?|none|nat|missing|unknown)|[-\u2013\u2014]+|{_PACKAGE_GAP}"
)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:inf|infinity)", re.ASCII)
_CENSORING = re.compile(r"^(?:[<>]=?|[\u2264\u2265])\s*")
_PADDED = re.compile(r"0\d+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
_ISO_TIME = re.compile(r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d)?")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_FULL_STOP = re.compile(r"(?<=[^\W\d])\.$")
_GENOTYPE = re.compile(r"(?:([a-z])\1)+")


def is_label_gap(cell: object) -> bool:
    """Text that means "nothing here" in any column. `None` and `unknown` are real labels."""
    return isinstance(cell, str) and _LABEL_GAP.fullmatch(cell.strip()) is not None


def is_number_gap(cell: object) -> bool:
    """Text that means "nothing here" among numbers or dates."""
    if not isinstance(cell, str):
        return False
    return is_label_gap(cell) or _NUMBER_GAP.fullmatch(cell.strip()) is not None


def as_number(cell: object) -> float | None:
    if isinstance(cell, str):
        return float(cell) if _NUMBER.fullmatch(cell.strip()) else None
    return float(cell) if isinstance(cell, numbers.Real | Decimal | np.bool_) else None


def as_measurement(cell: object) -> float | None:
    """A number, where a result beyond an assay's limit (`<0.5`) counts as that limit."""
    return as_number(_CENSORING.sub("", cell.strip()) if isinstance(cell, str) else cell)


def is_padded_code(cell: object) -> bool:
    """Digits with a leading zero, such as `007`, are a code and not a quantity."""
    return isinstance(cell, str) and _PADDED.fullmatch(cell.strip()) is not None


def is_date(cell: object) -> bool:
    if isinstance(cell, str):
        return _ISO_DATE.fullmatch(cell.strip()) is not None
    return isinstance(cell, datetime.date | np.datetime64)


def is_time(cell: object) -> bool:
    if isinstance(cell, str):
        return _ISO_TIME.fullmatch(cell.strip()) is not None
    return isinstance(cell, datetime.time)


def number_text(number: float) -> str:
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def exact_key(cell: object) -> str:
    """Text by which a cell matches a level, so that 1, 1.0 and " 1" are one label."""
    if isinstance(cell, bool | np.bool_ | numbers.Integral):
        return str(cell)
    number = None if is_padded_code(cell) else as_number(cell)
    if number is None or abs(number) >= 1e15:
        return " ".join(str(cell).split())
    # Ten digits would keep the noise of a single-precision number.
    return number_text(number if number.is_integer() else float(f"{number:.7g}"))


def loose_key(cell: object) -> str:
    """`exact_key` without typography or letter case, except in genotypes: `Aa` is not `aa`."""
    key = unicodedata.normalize("NFKC", exact_key(cell)).translate(_TYPOGRAPHY)
    key = _FULL_STOP.sub("", key)
    return key if _GENOTYPE.fullmatch(key.casefold()) else key.casefold()


def as_level(cell: object) -> Level:
    """A label as a plain value that JSON can hold."""
    plain = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    return plain if isinstance(plain, bool | int | float) else str(plain).strip()
