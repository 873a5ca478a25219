"""`reknit compare`: rank methods on the user's own table."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reknit import progress
from reknit.cli import reading
from reknit.cli.common import (
    ReportFile,
    SchemaFile,
    Seed,
    Source,
    check_outputs,
    check_report,
    say,
    show_table,
)
from reknit.errors import ReknitError
from reknit.words import counted, four_digits

if TYPE_CHECKING:
    from reknit.evaluation.comparison import Comparison

Several = list[str] | None
SHOWN: dict[str, Callable[[float], str]] = {
    "error": "{:.3f}".format,
    "spread": "±{:.3f}".format,
    "behind": "{:+.1%}".format,
    "mae": four_digits,
    "rmse": four_digits,
    "accuracy": "{:.3f}".format,
    "kappa": "{:z.2f}".format,
    "coverage": "{:.2f}".format,
    "seconds": "{:.1f}".format,
    "classifier_after": "{:.3f}".format,
}


@reading.with_read_options
def command(
    source: Source,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write all results: .csv or .json.")
    ] = None,
    methods: Annotated[Several, typer.Option(help="Such as auto,mice,missforest.")] = None,
    mechanisms: Annotated[
        Several, typer.Option(help="Of mcar,mar,mnar.", show_default="mcar")
    ] = None,
    rates: Annotated[
        Several, typer.Option(help="Shares of recorded cells to hide.", show_default="0.2")
    ] = None,
    repeats: Annotated[int, typer.Option(help="Masks for each mechanism and rate.")] = 3,
    split: Annotated[
        float | None,
        typer.Option(help="Test on this share of rows, such as 0.2.", show_default="fill in place"),
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="A label to classify before and after filling.")
    ] = None,
    column_group: Annotated[
        Several, typer.Option(metavar="NAME=COLUMNS", help="Score together, as in 'depth=pd_*'.")
    ] = None,
    columns: Annotated[Several, typer.Option(help="Hide cells in these columns only.")] = None,
    pattern: Annotated[
        str | None,
        typer.Option(
            help="'observed' copies the gaps of incomplete rows. Patients over time lose "
            "'windows', unless this is 'scattered'."
        ),
    ] = None,
    rounding: Annotated[bool, typer.Option(help="Score values that a column could hold.")] = True,
    schema: SchemaFile = None,
    group: reading.Group = None,
    time: reading.Time = None,
    cluster: reading.Cluster = None,
    report: ReportFile = None,
    seed: Seed = 0,
    **read_options: Any,
) -> None:
    """Hide recorded cells, fill them with several methods, and rank the methods."""
    import reknit
    from reknit.evaluation.comparison import files_of

    check_outputs([*(files_of(output) if output else []), report], [source, schema])
    check_report(report)
    table = reknit.read(source, **read_options)
    declared = reading.load_schema(schema, table)
    declared = reading.with_design(declared, table, group=group, time=time, cluster=cluster)
    with progress.shown():
        comparison = reknit.compare(
            table,
            _listed(methods) or None,
            mechanisms=_listed(mechanisms) or "mcar",
            rates=[_rate(text) for text in _listed(rates)] or 0.2,
            repeats=repeats,
            split=split,
            target=target,
            column_groups=_groups(column_group) if column_group else None,
            columns=_listed(columns) or None,
            patterns=pattern,
            schema=declared,
            rounding=rounding,
            random_state=seed,
        )
    _show(comparison, by_group=bool(column_group))
    if comparison.ranking.empty:
        raise ReknitError("Every method failed. See the causes above.")
    if output:
        comparison.save(output)
        say(f"Wrote {', '.join(map(str, files_of(output)))}.")
    if report:
        reknit.report(comparison).save(report)
        say(f"Wrote {report}.")


def _listed(options: Several) -> list[str]:
    return [part.strip() for option in options or () for part in option.split(",") if part.strip()]


def _rate(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ReknitError(f"A rate is a share such as 0.2, but {text!r} was given.") from None


def _groups(options: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, _, columns in (option.partition("=") for option in options):
        if not columns:
            raise ReknitError(f"Write a group as NAME=COLUMNS, such as 'depth=pd_*', not {name!r}.")
        groups.setdefault(name, []).extend(_listed([columns]))
    return groups


def _show(comparison: "Comparison", by_group: bool) -> None:
    ranking = comparison.ranking.dropna(axis=1, how="all")
    for note in comparison.notes:
        say(note)
    if len(ranking):
        shown = [name for name in SHOWN if name in ranking]
        rows = [
            [row["rank"], row["method"]]
            + ["" if math.isnan(row[name]) else SHOWN[name](row[name]) for name in shown]
            for row in ranking.to_dict("records")
        ]
        headers = ["", "method", *(name.removesuffix("_after") for name in shown)]
        say()
        show_table(headers, rows, right=range(2, len(headers)))
        say("\nerror: the mean over columns of RMSE / SD, or of the share of wrong labels.")
        if "spread" in ranking:
            say("spread: its standard deviation over the repeats.")
        say("mae and rmse mix the columns' own units, so those with large values dominate.")
        if "classifier_after" in ranking:
            first = ranking.iloc[0]
            say(
                f"classifier: accuracy after filling. Before: {first.classifier_before:.3f}. "
                f"With no cell hidden: {first.classifier_complete:.3f}."
            )
        if ranking["unfilled"].any():
            say("Hidden cells that were left empty count as filled with the mean or mode.")
    if by_group and len(ranking):
        errors = comparison.by_group.pivot_table("error", "method", "group", sort=False)
        errors = errors.reindex(ranking["method"])
        cells = errors.map("{:.3f}".format, na_action="ignore").fillna("").itertuples()
        say("\nError by group:")
        show_table(["method", *errors.columns], cells, range(1, errors.shape[1] + 1))
    for (method, message), rounds in comparison.failures.groupby(["method", "message"], sort=False):
        say(f"{method} failed in {counted(len(rounds), 'round')}. {message}")
