"""Save a table of results, for a spreadsheet or a manuscript."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import pandas as pd

from reknit.atomic import staged
from reknit.files import write
from reknit.files.results import write_results
from reknit.words import four_digits


def save_table(table: pd.DataFrame, path: Path, title: str, notes: Sequence[str]) -> None:
    """As .csv, .xlsx or .html. The page alone has room for the title and the notes."""
    if path.suffix.lower() == ".xlsx":
        write(table, path)
        return
    with staged(path) as (draft,):
        if path.suffix.lower() == ".csv":
            write_results(table, draft)
            return
        cells = table.map(lambda v: four_digits(v) if isinstance(v, float) else v, "ignore")
        templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
        page = templates.get_template("results.html").render(
            title=title, notes=notes, headers=table.columns, rows=cells.fillna("").to_numpy()
        )
        draft.write_text(page, encoding="utf-8")
