"""What all readers share: the user's options, and rows in batches."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from reknit.errors import ReknitError

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_MARKS = {".": ".", ",": ",", "point": ".", "comma": ","}

# Unless an application sets up logging, Python prints these on standard error.
remark = logging.getLogger("reknit.files").warning


@dataclass
class ReadOptions:
    """The keywords of `reknit.read`, checked."""

    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    not_data: str | Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            self.separator = _SEPARATORS.get(self.separator, self.separator)
            if len(self.separator) != 1 or self.separator in '" \r\n':
                raise ReknitError("The separator must be one character such as ; or the word tab.")
        if self.decimal is not None:
            if self.decimal not in _MARKS:
                raise ReknitError("The decimal mark must be point or comma.")
            self.decimal = _MARKS[self.decimal]
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            raise ReknitError("The order within dates must be dmy, mdy or ymd.")
        if self.header_row is not None and self.header_row < 1:
            raise ReknitError("The header row counts from 1.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise ReknitError(
                    f"Unknown encoding {self.encoding!r}. Common ones are utf-8, cp1252 and utf-16."
                ) from None

    @property
    def lines_not_data(self) -> set[int] | None:
        if not isinstance(self.not_data, str):
            return None if self.not_data is None else set(self.not_data)
        if not re.fullmatch(r"none|\d+(?:, ?\d+)*", self.not_data):
            raise ReknitError("--not-data takes row numbers, such as 42,43, or the word none.")
        return set(map(int, re.findall(r"\d+", self.not_data)))


def pass_option(name: str, *values: object) -> str:
    """The remedy for an ambiguous file, for the command line and for Python."""
    flags = " or ".join(f"--{name.replace('_', '-')} {value}" for value in values)
    return f"Pass {flags} (in Python, `{name}=`)."


def recut(chunks: Iterable[pa.Table], ends: Iterable[int]) -> Iterator[tuple[int, pa.Table]]:
    """The same rows cut at `ends`, each part with the number of its first row."""
    chunks, start = iter(chunks), 0
    held = next(chunks)
    for end in ends:
        while len(held) < end - start:
            held = pa.concat_tables([held, next(chunks)])
        yield start, held.slice(0, end - start)
        held, start = held.slice(end - start), end
