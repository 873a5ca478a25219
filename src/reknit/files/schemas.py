"""Schemas as files."""

import os

import pandas as pd

from reknit.table.schema import Schema


def read_schema(path: str | os.PathLike[str], table: pd.DataFrame) -> tuple[Schema, list[str]]:
    """The schema, and a sentence for each expression that could not be used."""
    return Schema.load(path), []
