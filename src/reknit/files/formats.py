"""Choose a format by the file's name."""

import os
from typing import Any

import pandas as pd

from reknit.atomic import staged
from reknit.table.frames import Table, as_frame


def read(path: str | os.PathLike[str], **options: Any) -> pd.DataFrame:
    return pd.read_csv(
        path, keep_default_na=False, na_values=["", "NA"], float_precision="round_trip"
    )


def write(table: Table, path: str | os.PathLike[str]) -> None:
    with staged(path) as (draft,):
        as_frame(table).to_csv(draft, index=False)
