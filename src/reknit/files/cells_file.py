"""The cells file: one line per gap, in plain UTF-8 CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reknit.files.records import Dialect
from reknit.files.texts import brief_text
from reknit.table import spelling

_FORMULA = re.compile(r"\s*(?:=|[-+@].*[\w(])", re.DOTALL)
_DIALECT = Dialect()


def cells_path(output: Path) -> Path:
    """`filled.cells.csv` for `filled.csv`, `filled.csv.gz` or `filled.sav`."""
    stem = Path(output.stem).stem if output.suffix.lower() == ".gz" else output.stem
    return output.with_name(f"{stem}.cells.csv")


def cells_header(fields: Sequence[str]) -> bytes:
    return ",".join(fields).encode() + b"\n"


def cells_lines(cells: pd.DataFrame) -> bytes:
    """The lines for `Imputer.cells` of a table whose index counts its rows from 0."""
    columns = [
        pa.array(series.to_numpy(dtype=np.int64) + 1).cast(pa.string())
        if name == "row"
        else _texts(series.round(4) if name == "probability" else series)
        for name, series in cells.items()
    ]
    lines = pc.binary_join_element_wise(*columns, ",").to_pylist()
    return "\n".join([*lines, ""]).encode()


def _texts(series: "pd.Series[Any]") -> pa.Array:
    values = series.to_numpy(copy=True)
    if values.dtype == object:  # True and 1 would be one key to `factorize`
        flags = np.fromiter(map(type, values), object, len(values)) == bool  # noqa: E721
        values[flags] = values[flags].astype(str)
    positions, distinct = pd.factorize(values)
    return pa.array(["", *map(_text, distinct)], pa.string()).take(positions + 1)


def _text(value: Any) -> str:
    text = brief_text(value)
    if _FORMULA.match(text) and spelling.as_number(text) is None:
        text = "'" + text
    # Some spreadsheets split lines at semicolons and tabs, which would start a new cell.
    return _DIALECT.quote(text, always=";" in text or "\t" in text)
