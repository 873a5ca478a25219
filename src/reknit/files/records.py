"""The records of a text file: each one's cells, and its text exactly as it stands."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise, tee
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import pyarrow as pa
from clevercsv import Detector

from reknit.errors import ReknitError
from reknit.files.options import ReadOptions, pass_option, remark
from reknit.table.limits import MAX_CELL_CHARACTERS

CHUNK_CELLS = 1_000_000
BOM = "\ufeff"
_SAMPLE_BYTES = 2**15
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1250", "cp1251", "cp1254"),
    *("gb18030", "cp932", "cp949"),
)
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][\x40-\xff]*")


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8"  # one that leaves a byte-order mark in the text
    separator: str = ","
    bom: str = ""

    @cached_property
    def _raw_cell(self) -> re.Pattern[str]:
        separator = re.escape(self.separator)
        return re.compile(rf'((?: *"[^"]*(?:""[^"]*)*")?[^{separator}]*){separator}')

    def split(self, record: str) -> list[str]:
        """A record's cells with their quotes and spaces, which `csv` does not give."""
        if '"' not in record:
            return record.split(self.separator)
        return self._raw_cell.findall(record + self.separator)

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
    encoding = codecs.lookup(options.encoding or _detect_encoding(path)).name
    if encoding == "utf-16":
        with _bytes(path) as file:
            encoding += "-be" if file.read(2) == codecs.BOM_UTF16_BE else "-le"
    encoding = encoding.removesuffix("-sig")
    with _text(path, encoding) as file:
        start = "".join(file.readlines(_SAMPLE_BYTES)[:100])
    sample = start.removeprefix(BOM)
    if sample.count("\0") > len(sample) / 10:
        raise _not_text(path)
    separator = options.separator
    if separator is None and (hint := re.match(r'"?sep=(.)"?[\r\n]', sample)):  # as for Excel
        separator = hint[1]
    if separator is None and sample.strip():
        shown = sample[: 2 * _SAMPLE_BYTES].replace("\0", "")  # it cannot parse a NUL
        found = Detector().detect(shown, delimiters=[",", ";", "\t", "|"])
        separator = found and found.delimiter
    return Dialect(encoding, separator or usual_separator(path), BOM * start.startswith(BOM))


def _detect_encoding(path: Path) -> str:
    # Digits and separators say nothing about an encoding, and would drown the few words that do.
    words: list[bytes] = []
    with _bytes(path) as file:
        while len(words) < 1000 and (block := file.read(2**20) + file.readline(2**20)):
            words += [] if block.isascii() else _FOREIGN_WORD.findall(block)
    encoding = chardet.detect(
        b" ".join(words[:1000]), include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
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
        file.read(len(dialect.bom))
        lines, same_lines = tee(file)
        reader = csv.reader(lines, delimiter=dialect.separator, skipinitialspace=True)
        while True:
            cells: list[str] = []
            offsets, ends = [0], [reader.line_num]
            try:
                for row in reader:
                    cells += row
                    offsets.append(len(cells))
                    ends.append(reader.line_num)
                    if len(cells) >= CHUNK_CELLS:
                        break
            except csv.Error:
                raise ReknitError(
                    f"Line {ends[-1] + 1} of {path} has a cell of over {MAX_CELL_CHARACTERS:,} "
                    "characters, the limit. Look for an unclosed quote, or remove the column."
                ) from None
            if len(ends) == 1:
                return
            texts = list(islice(same_lines, ends[-1] - ends[0]))
            if len(texts) >= len(ends):
                texts = ["".join(texts[a - ends[0] : b - ends[0]]) for a, b in pairwise(ends)]
            for position in [*np.flatnonzero(np.diff(ends) > 1), -1]:
                _check_quotes(texts[position], dialect, f"Line {ends[:-1][position] + 1} of {path}")
            rows = pa.ListArray.from_arrays(offsets, pa.array(cells, pa.string()))
            yield pa.table({"text": texts, "cells": rows, "line": np.array(ends[:-1]) + 1})


def _check_quotes(record: str, dialect: Dialect, where: str) -> None:
    """A stray quote would swallow the rows below it."""
    for cell in dialect.split(record.rstrip("\r\n")):
        spans_lines = "\n" in cell or "\r" in cell or cell.count('"') == 1
        opens = cell.lstrip(" ").startswith('"')
        if opens and spans_lines and not re.fullmatch(r'"[^"]*(?:""[^"]*)*"', cell.strip()):
            raise ReknitError(f"{where} opens a quote that it does not close. Close or remove it.")
