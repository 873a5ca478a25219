"""`reknit pool`: fit a regression to each imputation in a stack, and pool the fits."""

from pathlib import Path
from typing import Annotated

import typer

from reknit import progress
from reknit.cli import pooled_output, reading
from reknit.cli.common import SchemaFile


def command(
    stack: Annotated[
        Path, typer.Argument(metavar="STACK", help="A file from `reknit impute --imputations M`.")
    ],
    formula: pooled_output.Formula,
    family: pooled_output.Family = None,
    level: pooled_output.Level = 0.95,
    group: pooled_output.Group = None,
    schema: SchemaFile = None,
    as_json: pooled_output.AsJson = False,
    separator: reading.Separator = None,
    decimal: reading.Decimal = None,
    dates: reading.Dates = None,
    encoding: reading.Encoding = None,
    sheet: reading.Sheet = None,
    header_row: reading.HeaderRow = None,
) -> None:
    """Fit a regression to each imputation in a stack, and pool the fits by Rubin's rules."""
    from reknit.analysis import pool_regression
    from reknit.files import read

    table = read(
        stack,
        separator=separator,
        decimal=decimal,
        dates=dates,
        encoding=encoding,
        sheet=sheet,
        header_row=header_row,
    )
    declared = pooled_output.load_schema(schema, table)
    with progress.shown():
        fitted = pool_regression(table, formula, family, level=level, group=group, schema=declared)
    if as_json:
        pooled_output.show_json(fitted, "terms", fitted.table, formula=formula, level=level)
    else:
        pooled_output.show_pooled(fitted, fitted.table, level)
