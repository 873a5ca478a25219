"""The records of a text file: each one's cells, and its text exactly as it stands."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, tee
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from clevercsv import Detector

from reknit.errors import ReknitError
from reknit.files.options import ReadOptions, pass_option, remark
from reknit.files.texts import matches
from reknit.table.limits import MAX_CELL_CHARACTERS

CHUNK_CHARACTERS = 4_000_000
FEWEST_CHUNK_LINES = 250  # the first chunk shows where the header is, however long its lines
_SAMPLE_CHARACTERS = 2**15
_SAMPLE_WORDS = 1000
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1250", "cp1251", "cp1254"),
    *("gb18030", "cp932", "cp949"),
)
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][\x40-\xff]*")


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8"
    separator: str = ","

    @cached_property
    def _raw_cell(self) -> re.Pattern[str]:
        separator = re.escape(self.separator)
        return re.compile(rf'((?: *"[^"]*(?:""[^"]*)*")?[^{separator}]*){separator}')

    def split(self, record: str) -> list[str]:
        """A record's cells with their quotes and spaces, which `csv` does not give."""
        return self._raw_cell.findall(record + self.separator)

    def split_all(self, records: pa.Array) -> pa.ListArray:
        if self.is_plain(records):
            return pc.split_pattern(records, self.separator)
        return pa.array(map(self.split, records.to_pylist()), pa.list_(pa.string()))

    def is_plain(self, records: pa.Array) -> bool:
        """Whether every separator ends a cell, and quotes stand only around whole cells."""
        separator = re.escape(self.separator)
        cell = rf'(?:"[^"{separator}]*"|[^"{separator}]*)'
        return bool(matches(records, f"{cell}(?:{separator}{cell})*").all())

    def quote(self, text: str, always: bool = False) -> str:
        needed = self.separator in text or '"' in text or "\n" in text or "\r" in text
        return '"' + text.replace('"', '""') + '"' if always or needed else text


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def usual_separator(path: Path) -> str:
    return "\t" if {".tsv", ".tab"} & set(Path(path.name.lower()).suffixes[-2:]) else ","


@contextmanager
def _bytes(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ReknitError(f"{path} is cut short, or is not a gzip file. Copy it again.") from None


@contextmanager
def _text(path: Path, encoding: str) -> Iterator[IO[str]]:
    try:
        with _bytes(path) as file, io.TextIOWrapper(file, encoding, newline="") as text:
            yield text
    except UnicodeError:
        raise ReknitError(
            f"{path} is not all in the encoding {encoding}. Save it as UTF-8, or name its own. "
            + pass_option("encoding", "NAME")
        ) from None


def find_dialect(path: Path, options: ReadOptions) -> Dialect:
    encoding = options.encoding or _encoding(path)
    with _text(path, encoding) as file:
        start = "".join(islice(io.StringIO(file.read(_SAMPLE_CHARACTERS), newline=""), 100))
    if start.count("\0") > len(start) / 10:
        raise _not_text(path)
    separator = options.separator
    if separator is None and (start := start.replace("\0", "").strip()):
        found = Detector().detect(start, delimiters=[",", ";", "\t", "|"])
        separator = found.delimiter if found else None
    return Dialect(encoding, separator or usual_separator(path))


def _encoding(path: Path) -> str:
    # Digits and separators say nothing about an encoding, and would drown the few words that do.
    words: list[bytes] = []
    with _bytes(path) as file:
        while len(words) < _SAMPLE_WORDS and (block := file.read(2**20) + file.readline(2**20)):
            words += [] if block.isascii() else _FOREIGN_WORD.findall(block)
    sample = b" ".join(dict.fromkeys(words))
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if encoding is None:
        raise _not_text(path)
    if not encoding.startswith("utf"):
        remark(f"{path} is not UTF-8, and was read as {encoding}. To change that, set --encoding.")
    return encoding


def _not_text(path: Path) -> ReknitError:
    return ReknitError(
        f"{path} does not look like text. Give it the extension of its format, or, if it is text, "
        "name its encoding. " + pass_option("encoding", "utf-16-le")
    )


def read_records(path: Path, dialect: Dialect) -> Iterator[pa.Table]:
    """Tables of `text` (with its line end), `cells` and the number of the first `line`."""
    with _text(path, dialect.encoding) as file:
        line = 1
        while lines := [*islice(file, FEWEST_CHUNK_LINES), *file.readlines(CHUNK_CHARACTERS)]:
            texts = pa.array(lines, pa.string())
            bodies = pc.utf8_rtrim(texts, "\r\n")
            if max(map(len, lines)) <= MAX_CELL_CHARACTERS and dialect.is_plain(bodies):
                raw = pc.split_pattern(bodies, dialect.separator)  # several times as fast as `csv`
                cells = pa.ListArray.from_arrays(raw.offsets, pc.ascii_trim(raw.values, '"'))
                starts = np.arange(line, line + len(lines) + 1)
            else:
                texts, cells, starts = _parsed(lines, file, dialect, line, path)
            line = int(starts[-1])
            yield pa.table({"text": texts, "cells": cells, "line": starts[:-1]})


def _parsed(
    lines: list[str], rest: IO[str], dialect: Dialect, first_line: int, path: Path
) -> tuple[list[str], pa.ListArray, Any]:
    """The records that start in `lines`. The last may run on into the `rest` of the file."""
    unread, same_lines = tee(chain(lines, rest))
    reader = csv.reader(unread, delimiter=dialect.separator, skipinitialspace=True)
    cells: list[str] = []
    texts, offsets, starts = [], [0], [first_line]
    try:
        while reader.line_num < len(lines):
            cells += next(reader) or [""]
            n_lines = first_line + reader.line_num - starts[-1]
            texts.append("".join(islice(same_lines, n_lines)))
            if n_lines > 1 or reader.line_num == len(lines):
                _check_quotes(texts[-1], dialect, f"Line {starts[-1]} of {path}")
            offsets.append(len(cells))
            starts.append(starts[-1] + n_lines)
    except csv.Error:
        raise ReknitError(
            f"Line {starts[-1]} of {path} has a cell of over {MAX_CELL_CHARACTERS:,} characters, "
            "the limit. Look for an unclosed quote, or remove the column."
        ) from None
    return texts, pa.ListArray.from_arrays(offsets, pa.array(cells, pa.string())), np.array(starts)


def _check_quotes(record: str, dialect: Dialect, where: str) -> None:
    """A stray quote would swallow the rows below it."""
    for cell in dialect.split(record.rstrip("\r\n")):
        spans_lines = "\n" in cell or "\r" in cell or cell.count('"') == 1
        opens = cell.lstrip(" ").startswith('"')
        if opens and spans_lines and not re.fullmatch(r'"[^"]*(?:""[^"]*)*"', cell.strip()):
            raise ReknitError(f"{where} opens a quote that it does not close. Close or remove it.")
