"""`reknit survival`: pooled Kaplan-Meier curves from a stack of imputations."""

import math
from typing import Annotated, Any

import typer

from reknit.cli import pooled_output, reading
from reknit.cli.common import AsJson, Level, SchemaFile, check_outputs, say
from reknit.cli.pooled_output import PlotFile, Results, StackFile


@reading.with_read_options
def command(
    stack: StackFile,
    formula: Annotated[str, typer.Option(help='Such as "Surv(days, died) ~ arm".')],
    times: Annotated[
        str | None, typer.Option(metavar="LIST", help="The times to list, such as 365,730.")
    ] = None,
    plot: PlotFile = None,
    output: Results = None,
    level: Level = 0.95,
    group: reading.Group = None,
    schema: SchemaFile = None,
    as_json: AsJson = False,
    **read_options: Any,
) -> None:
    """Pool Kaplan-Meier curves over the imputations in a stack."""
    check_outputs([plot, output], [stack, schema])
    pooled_output.check_suffix(plot, pooled_output.PLOT_FORMATS)
    pooled_output.check_suffix(output, pooled_output.TABLE_FORMATS)
    wanted = pooled_output.numbers(times, "--times", "365,730")

    from matplotlib.ticker import MaxNLocator

    from reknit.analysis import pool_survival
    from reknit.files import read

    table = read(stack, **read_options)
    if not (schema or as_json):
        pooled_output.say_if_parted(stack)
    declared = reading.load_schema(schema, table, to_stderr=True)
    declared = reading.with_design(declared, table, group=group)
    curves = pool_survival(table, formula, level=level, schema=declared)
    title = f"Kaplan-Meier curves of {curves.outcome}, pooled over {curves.m} imputations"
    listed = curves.at(wanted) if wanted else curves.table
    pooled_output.save(output, listed.reset_index(), title, curves.notes)
    pooled_output.save_plot(plot, curves.figure)
    if as_json:
        described = {name: getattr(curves, name) for name in ("outcome", "m", "notes", "medians")}
        pooled_output.echo_json(formula=formula, level=level, **described, curves=listed)
        return
    every = curves.table.index.get_level_values("time")
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(every.min(), every.max())[1:-1]
    rows = curves.at(wanted or ticks).dropna(subset="survival").reset_index()
    say(f"{title}.\n")
    pooled_output.show_columns(
        {
            "group": rows["group"],
            "time": rows["time"].map("{:g}".format),
            "at risk": rows["at_risk"].map("{:,.0f}".format),
            "survival": rows["survival"].map("{:.3f}".format),
            f"{100 * level:g}% interval": map("{:.3f} to {:.3f}".format, rows["low"], rows["high"]),
            "fmi": rows["fmi"].map("{:.3f}".format),
        }
    )
    medians = (
        f"{'not reached' if math.isnan(t) else f'{t:g}'} ({name})"
        for name, t in curves.medians.items()
    )
    say(f"\nMedian survival: {', '.join(medians)}.")
    for note in curves.notes:
        say(note)
