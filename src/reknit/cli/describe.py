"""`reknit describe`: Table 1 from a stack of imputations."""

from typing import Annotated, Any

import typer

from reknit import progress
from reknit.cli import pooled_output, reading
from reknit.cli.common import AsJson, Level, SchemaFile, check_outputs, say
from reknit.cli.pooled_output import Results, StackFile


@reading.with_read_options
def command(
    stack: StackFile,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Describe each of its groups too.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Describe only these columns.")
    ] = None,
    output: Results = None,
    level: Level = 0.95,
    group: reading.Group = None,
    schema: SchemaFile = None,
    as_json: AsJson = False,
    **read_options: Any,
) -> None:
    """Pool a Table 1: means, medians and shares, beside those of the recorded values."""
    check_outputs([output], [stack, schema])
    pooled_output.check_suffix(output, pooled_output.TABLE_FORMATS)

    from reknit.analysis import describe, table_one
    from reknit.files import read

    table = read(stack, **read_options)
    if not (schema or as_json):
        pooled_output.say_if_parted(stack)
    declared = reading.load_schema(schema, table, to_stderr=True)
    declared = reading.with_design(declared, table, group=group)
    with progress.shown():
        described = describe(table, by, columns=column or None, level=level, schema=declared)
    texts, notes = table_one(described), described.attrs["notes"]
    pooled_output.save(output, texts, "Table 1" + (f", by {by}" if by else ""), notes)
    if as_json:
        pooled_output.echo_json(by=by, level=level, notes=notes, rows=described)
        return
    # A terminal has room for one group at a time.
    for _, rows in described.groupby("group", sort=False):
        texts = table_one(rows)
        texts["Variable"] = texts["Variable"].mask(texts["Variable"].duplicated(), "")
        pooled_output.show_columns(dict(texts.items()), n_left=2)  # type: ignore[arg-type]
        say()
    say(" ".join(notes))
    if output:
        say(f"Wrote {output}.")
