"""How a command reads its table and its schema."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reknit.cli.common import option, say
from reknit.errors import ReknitError, nearest

if TYPE_CHECKING:
    import pandas as pd

    from reknit.table.schema import Schema

_READ_OPTIONS = (
    ("separator", str, "CHARACTER", "What separates cells, such as ; or tab."),
    ("decimal", str, "MARK", "The decimal mark: point or comma."),
    ("dates", str, "ORDER", "The order within dates: dmy, mdy or ymd."),
    ("encoding", str, "NAME", "The text encoding, such as cp1252."),
    ("sheet", str, "NAME", "The workbook's sheet that holds the table."),
    ("header_row", int, "NUMBER", "The row of column names, from 1."),
    ("not_data", str, "ROWS", "All rows that hold a heading, a summary or a note, or none."),
)


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the keywords of `reknit.read` in place of the command's `**read_options`."""
    *parameters, _ = signature(command).parameters.values()
    for name, kind, metavar, help in _READ_OPTIONS:
        shown = option(help, metavar, "Where a file is ambiguous")
        annotation: Any = Annotated[kind | None, shown]
        parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)]
    vars(command)["__signature__"] = signature(command).replace(parameters=parameters)
    return command


_PANEL = "Patients over time, and centres"
Group = Annotated[
    str | None, option("The column that names the patient, or none.", "COLUMN", _PANEL)
]
Time = Annotated[
    str | None, option("The column that orders their rows, or none.", "COLUMN", _PANEL)
]
Cluster = Annotated[
    str | None, option("The column that names the centre, or none.", "COLUMN", _PANEL)
]
AddVisits = Annotated[
    bool,
    typer.Option("--add-visits", help="Add a row for each missed visit.", rich_help_panel=_PANEL),
]
PastOnly = Annotated[
    bool,
    typer.Option("--past-only", help="Fill each row from its past alone.", rich_help_panel=_PANEL),
]


def with_design(schema: "Schema", table: "pd.DataFrame", **named: str | None) -> "Schema":
    """The schema, with what --group, --time and --cluster say. `none` switches one off."""
    for key, name in named.items():
        if name is not None and name != "none" and name not in table.columns:
            hint = nearest(name, table.columns)
            raise ReknitError(f"--{key} names {name!r}, which is not a column. {hint}")
    given = {key: name in table.columns and name for key, name in named.items() if name is not None}
    return schema.changed(**given)


def load_schema(path: Path | None, table: "pd.DataFrame", to_stderr: bool = False) -> "Schema":
    """The schema of `--schema`. Says which of a REDCap dictionary's expressions were left out.

    A command that can print JSON says so on standard error, to keep its output whole.
    """
    from reknit.files import read_schema
    from reknit.table.schema import Schema

    if path is None:
        return Schema()
    schema, unused = read_schema(path, table)
    with redirect_stdout(sys.stderr if to_stderr else sys.stdout):
        for sentence in unused:
            say(sentence)
    return schema
