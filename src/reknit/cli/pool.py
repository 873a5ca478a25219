"""`reknit pool`: fit a regression to each imputation in a stack, and pool the fits."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reknit import progress
from reknit.cli import pooled_output, reading
from reknit.cli.common import AsJson, Family, Formula, Group, Level, SchemaFile


@reading.with_read_options
def command(
    stack: Annotated[
        Path, typer.Argument(metavar="STACK", help="A file from `reknit impute --imputations M`.")
    ],
    formula: Formula,
    family: Family = None,
    level: Level = 0.95,
    group: Group = None,
    schema: SchemaFile = None,
    as_json: AsJson = False,
    **read_options: Any,
) -> None:
    """Fit a regression to each imputation in a stack, and pool the fits by Rubin's rules."""
    from reknit.analysis import pool_regression
    from reknit.files import read

    table = read(stack, **read_options)
    declared = reading.load_schema(schema, table, to_stderr=True)
    with progress.shown():
        fitted = pool_regression(table, formula, family, level=level, group=group, schema=declared)
    if as_json:
        pooled_output.show_json(fitted, "terms", fitted.table, formula=formula, level=level)
    else:
        pooled_output.show_pooled(fitted, fitted.table, level)
