"""How a command reads its table and its schema."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from reknit.cli.common import option, say

if TYPE_CHECKING:
    import pandas as pd

    from reknit.table.schema import Schema

_PANEL = "Where a file is ambiguous"
_READ_OPTIONS = {
    "separator": Annotated[
        str | None, option("What separates cells, such as ; or tab.", "CHARACTER", _PANEL)
    ],
    "decimal": Annotated[str | None, option("The decimal mark: point or comma.", "MARK", _PANEL)],
    "dates": Annotated[
        str | None, option("The order within dates: dmy, mdy or ymd.", "ORDER", _PANEL)
    ],
    "encoding": Annotated[str | None, option("The text encoding, such as cp1252.", "NAME", _PANEL)],
    "sheet": Annotated[
        str | None, option("The workbook's sheet that holds the table.", "NAME", _PANEL)
    ],
    "header_row": Annotated[
        int | None, option("The row of column names, from 1.", "NUMBER", _PANEL)
    ],
}


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the keywords of `reknit.read` in place of the command's `**read_options`."""
    *own, _ = signature(command).parameters.values()
    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READ_OPTIONS.items()
    ]
    vars(command)["__signature__"] = signature(command).replace(parameters=[*own, *added])
    return command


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
