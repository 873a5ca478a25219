"""`reknit analyse`: from a table with gaps to a pooled regression."""

from typing import Annotated, Any

import typer

from reknit import progress
from reknit.cli import pooled_output, reading
from reknit.cli.common import (
    AsJson,
    Assumption,
    Family,
    Formula,
    Level,
    ReportFile,
    SchemaFile,
    Seed,
    Source,
    check_outputs,
    check_report,
    say,
)
from reknit.cli.pooled_output import Contrasts, Results
from reknit.words import with_interval


@reading.with_read_options
def command(
    source: Source,
    formula: Formula,
    family: Family = None,
    contrast: Contrasts = None,
    imputations: Annotated[
        int | None, typer.Option(min=2, help="How many.", show_default="as many as the model needs")
    ] = None,
    assumption: Assumption = "mar",
    level: Level = 0.95,
    schema: SchemaFile = None,
    output: Results = None,
    report: ReportFile = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="The method that draws.")] = "auto",
    seed: Seed = 0,
    as_json: AsJson = False,
    group: reading.Group = None,
    time: reading.Time = None,
    cluster: reading.Cluster = None,
    **read_options: Any,
) -> None:
    """Impute a table to suit a formula, and pool the regression, beside the complete cases'."""
    check_outputs([output, report], [source, schema])
    pooled_output.check_suffix(output, pooled_output.TABLE_FORMATS)
    check_report(report)

    from reknit.analysis import analyse
    from reknit.files import read

    table = read(source, **read_options)
    declared = reading.load_schema(schema, table, to_stderr=True)
    declared = reading.with_design(declared, table, group=group, time=time, cluster=cluster)
    with progress.shown():
        found = analyse(
            table,
            formula,
            declared,
            family=family,
            level=level,
            m=imputations,
            method=method,
            random_state=seed,
            contrasts=contrast or (),
            assumption=assumption,
        )
    complete, pooled = found.complete_cases, found.table
    if complete is not None:
        pooled = pooled.join(complete.add_prefix("complete_cases_"))
    pooled_output.save(output, pooled.reset_index(), found.title, found.notes)
    if report is not None:
        from reknit.reporting.report import report as write_report

        write_report(found, path=report)
    if as_json:
        pooled_output.show_json(
            found,
            formula=formula,
            terms=found.table,
            tests=found.tests,
            contrasts=found.contrasts,
            complete_cases=complete,
            n_complete=found.n_complete,
            missing=found.missing,
            assumption=assumption,
        )
        return
    for sentence in found.imputer.plan_.structure.describe():
        say(sentence)
    beside = {}
    if complete is not None:
        header = f"complete cases ({found.n_complete:,} rows)"
        beside[header] = [with_interval(*effect) for effect in found.effects(complete)]
    pooled_output.show_regression(found, found.contrasts, **beside)
    if filled := [f"{name} ({count:,})" for name, count in found.missing.items() if count]:
        how = ", as missing at random" * (assumption == "mar")
        n_rows = len(found.tables[0])
        where = f" in the table's {n_rows:,} rows" * (n_rows != found.rows[1])
        say(f"Imputed{where}{how}: {', '.join(filled)}.")
    if trial := found.imputer.trial_:
        say(" ".join(trial.describe(found.imputer.plan_, assumption)))
    if written := [str(path) for path in (output, report) if path]:
        say(f"Wrote {' and '.join(written)}.")
