"""`reknit ampute`: write a copy of a table with recorded cells hidden."""

from typing import Annotated, Any

import typer

from reknit.cli import reading
from reknit.cli.common import Output, SchemaFile, Seed, Source, check_outputs, option, say
from reknit.errors import ReknitError, listing, nearest


@reading.with_read_options
def command(
    source: Source,
    output: Output,
    rate: Annotated[float, typer.Option(help="The share to hide, from 0 to 1.")] = 0.3,
    mechanism: Annotated[str, typer.Option(help="mcar, mar or mnar.")] = "mcar",
    by: Annotated[str, typer.Option(help="What the rate counts: cells or rows.")] = "cells",
    pattern: Annotated[
        list[str] | None,
        option(
            "Columns that go missing together, such as sbp,dbp. Repeat it for more patterns. Or "
            "'observed' for the table's own, or a protocol such as 'ramfjord'.",
            "LIST",
        ),
    ] = None,
    freq: Annotated[
        str | None, option("How often each pattern occurs, such as 3,1.", "LIST")
    ] = None,
    weights: Annotated[
        list[str] | None,
        option(
            "What drives the gaps, such as age=1,sbp=-0.5. Once, or once for each pattern.", "LIST"
        ),
    ] = None,
    shape: Annotated[
        str, typer.Option(help="Which scores get gaps most: right, left, mid or tail.")
    ] = "right",
    columns: Annotated[str | None, option("The columns that may get gaps.", "LIST")] = None,
    schema: SchemaFile = None,
    seed: Seed = 0,
    **read_options: Any,
) -> None:
    """Hide recorded cells under a chosen mechanism, to test how well they can be filled."""
    from reknit.amputation import blank, choose_cells
    from reknit.files import read, write
    from reknit.settings import resolve_seed

    check_outputs([output], [source, schema])
    table = read(source, **read_options)
    chosen = choose_cells(
        table,
        rate,
        mechanism,
        by=by,
        patterns=_patterns(pattern, list(table.columns)) if pattern else None,
        freq=None if freq is None else [_number(share) for share in _split(freq)],
        weights=[_weights(one) for one in weights] if weights else None,
        shape=shape,
        columns=None if columns is None else _split(columns),
        schema=reading.load_schema(schema, table),
        random_state=resolve_seed(seed),
    )
    write(blank(table, chosen.hidden), output)
    say(
        f"Wrote {output} with {chosen.hidden.sum():,} new gaps: {chosen.cell_rate:.1%} of the "
        f"recorded cells in {len(chosen.columns):,} columns, and {chosen.row_rate:.1%} of rows."
    )
    if chosen.drivers:
        say(f"The gaps depend on {listing(chosen.drivers)}.")


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _patterns(options: list[str], columns: list[str]) -> str | list[list[str]]:
    """A lone word that is no column must name a set of patterns."""
    from reknit.amputation.choice import NAMED_PATTERNS

    match lists := [_split(option) for option in options]:
        case [[word]] if word not in columns:
            if word.lower() not in NAMED_PATTERNS:
                hint = nearest(word, [*NAMED_PATTERNS, *columns])
                raise ReknitError(f"{word!r} is neither a column nor a pattern's name. {hint}")
            return word
    return lists


def _weights(text: str) -> dict[str, float]:
    pairs = (part.rpartition("=") for part in _split(text))
    return {name.strip(): _number(weight) for name, _, weight in pairs}


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ReknitError(
            f"{text!r} is not a number. Write, for example, --freq 3,1 or --weights age=1,sbp=-2."
        ) from None
