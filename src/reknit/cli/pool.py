"""`reknit pool`: fit a regression to each imputation in a stack, and pool the fits."""

from typing import Any

from reknit import progress
from reknit.cli import pooled_output, reading
from reknit.cli.common import AsJson, Family, Formula, Level, SchemaFile, check_outputs
from reknit.cli.pooled_output import Contrasts, Results, StackFile


@reading.with_read_options
def command(
    stack: StackFile,
    formula: Formula,
    family: Family = None,
    contrast: Contrasts = None,
    level: Level = 0.95,
    group: reading.Group = None,
    cluster: reading.Cluster = None,
    schema: SchemaFile = None,
    output: Results = None,
    as_json: AsJson = False,
    **read_options: Any,
) -> None:
    """Fit a regression to each imputation in a stack, and pool the fits by Rubin's rules."""
    check_outputs([output], [stack, schema])
    pooled_output.check_suffix(output, pooled_output.TABLE_FORMATS)

    from reknit.analysis import pool_regression
    from reknit.files import read

    table = read(stack, **read_options)
    if not (schema or as_json):
        pooled_output.say_if_parted(stack)
    declared = reading.load_schema(schema, table, to_stderr=True)
    declared = reading.with_design(declared, table, group=group, cluster=cluster)
    with progress.shown():
        fitted = pool_regression(table, formula, family, level=level, schema=declared)
    contrasts = fitted.contrast(*contrast) if contrast else None
    pooled_output.save(output, fitted.table.reset_index(), fitted.title, fitted.notes)
    if as_json:
        pooled_output.show_json(
            fitted, formula=formula, terms=fitted.table, tests=fitted.tests, contrasts=contrasts
        )
    else:
        pooled_output.show_regression(fitted, contrasts)
