"""`reknit pool`: fit a regression to each imputation in a stack, and pool the fits."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reknit import progress
from reknit.cli import reading
from reknit.cli.common import AsJson, Family, Formula, Group, Level, SchemaFile, say, show_table
from reknit.words import four_digits

if TYPE_CHECKING:
    import pandas as pd

    from reknit.analysis import PooledRegression

DESCRIBED = ("family", "outcome", "m", "rows", "references", "notes", "errors", "variances")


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
        show_json(fitted, "terms", fitted.table, formula=formula, level=level)
    else:
        show_pooled(fitted, fitted.table, level)


def show_json(fitted: "PooledRegression", key: str, table: "pd.DataFrame", **more: Any) -> None:
    records = [
        {
            name: None if isinstance(v, float) and not math.isfinite(v) else v
            for name, v in row.items()
        }
        for row in table.reset_index().to_dict("records")
    ]
    described = {name: getattr(fitted, name) for name in DESCRIBED}
    typer.echo(json.dumps(more | described | {key: records}, indent=2))


def show_pooled(fitted: "PooledRegression", table: "pd.DataFrame", level: float) -> None:
    fewest, most = fitted.rows
    n_rows = f"{fewest:,}" + (f" to {most:,}" if most > fewest else "")
    say(
        f"{fitted.family.capitalize()} regression of {fitted.outcome}, pooled over {fitted.m} "
        f"imputations of {n_rows} rows.\n"
    )
    ratio = fitted.ratio
    ends = [f"{ratio}_low", f"{ratio}_high"] if ratio else ["low", "high"]
    columns = {
        str(table.index.name): [key if isinstance(key, str) else f"{key:g}" for key in table.index],
        "estimate": table["estimate"].map(four_digits),
        "std. error": table["std_error"].map(four_digits),
        **({ratio.replace("_", " "): table[ratio].map(four_digits)} if ratio else {}),
        f"{100 * level:g}% interval": [
            f"{four_digits(low)} to {four_digits(high)}" for low, high in table[ends].to_numpy()
        ],
        "p": [f"{p:.4f}" if p >= 0.0001 else "<0.0001" for p in table["p"]],
        "df": table["df"].map("{:.1f}".format),
        "fmi": table["fmi"].map("{:.3f}".format),
        **({"conclusion": table["conclusion"]} if "conclusion" in table else {}),
    }
    show_table(list(columns), zip(*columns.values(), strict=True), range(1, len(columns)))
    say(
        f"\nComplete-data degrees of freedom: {fitted.table['df_complete'].iloc[0]:,.0f}. "
        "fmi is the fraction of missing information."
    )
    if fitted.references:
        pairs = (f"{name} = {reference}" for name, reference in fitted.references.items())
        say(f"Reference levels: {', '.join(pairs)}.")
    for note in fitted.notes:
        say(note)
