"""`reknit simulate`: write a simulated cohort."""

from enum import StrEnum
from importlib import import_module
from typing import Annotated

import typer

from reknit.cli.common import Output, Seed, check_outputs, say

MOST_ROWS = 1_000_000


class Cohort(StrEnum):
    PERIODONTAL = "periodontal"
    PERIODONTAL_PAPER = "periodontal-paper"
    EMERGENCY = "emergency"
    VITALS = "vitals"


def command(
    cohort: Annotated[
        Cohort,
        typer.Argument(
            metavar="COHORT",
            help="periodontal (full-mouth charts), periodontal-paper (eight teeth), emergency, "
            "or vitals (hourly, in intensive care).",
        ),
    ],
    output: Output,
    rows: Annotated[
        int | None,
        typer.Option(min=1, max=MOST_ROWS, help="How many rows.", show_default="the cohort's own"),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Write a simulated cohort with gaps. No row is a real person."""
    from reknit.files import write
    from reknit.settings import resolve_seed

    check_outputs([output], [])
    name = f"{cohort.name.lower()}_cohort"
    simulate = getattr(import_module(f"reknit.studies.{name}"), name)
    table = simulate(seed=resolve_seed(seed), **({"n_rows": rows} if rows else {})).convert_dtypes()
    write(table, output)
    say(
        f"Wrote {output}: {len(table):,} rows, {table.shape[1]:,} columns, "
        f"{table.isna().sum().sum():,} gaps."
    )
