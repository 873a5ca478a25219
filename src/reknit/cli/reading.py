"""The options of every command that reads a table, and the call that they feed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reknit.cli.common import say
from reknit.errors import ReknitError

if TYPE_CHECKING:
    import pandas as pd

    from reknit.table.schema import Schema


def _option(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Where a file is ambiguous")


Separator = Annotated[str | None, _option("What separates cells, such as ; or tab.", "CHARACTER")]
Decimal = Annotated[str | None, _option("The decimal mark: point or comma.", "MARK")]
Dates = Annotated[str | None, _option("The order within dates: dmy, mdy or ymd.", "ORDER")]
Encoding = Annotated[str | None, _option("The text encoding, such as cp1252.", "NAME")]
Sheet = Annotated[str | None, _option("The workbook's sheet that holds the table.", "NAME")]
HeaderRow = Annotated[int | None, _option("The row of column names, from 1.", "NUMBER")]
PatientData = Annotated[
    bool,
    typer.Option(
        "--report-patient-data",
        "--patient-data",
        help="Add the table with filled cells marked, and patients' own charts, to the report.",
    ),
]


def check_report(path: Path | None, patient_data: bool) -> None:
    if path is not None:
        from reknit.reporting.report import check_path

        check_path(path)
    elif patient_data:
        raise ReknitError("--report-patient-data adds to a report. Add --report PAGE.html.")


def load_schema(path: Path | None, table: "pd.DataFrame") -> "Schema":
    """The schema of `--schema`. Says which of a REDCap dictionary's expressions were left out."""
    from reknit.files import read_schema
    from reknit.table.schema import Schema

    if path is None:
        return Schema()
    schema, unused = read_schema(path, table)
    for sentence in unused:
        say(sentence)
    return schema
