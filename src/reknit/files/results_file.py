"""Tables of results, in CSV that is safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd


def write_results(table: pd.DataFrame, path: Path) -> None:
    """Write CSV. A name that a spreadsheet would run as a formula gets a leading apostrophe."""
    table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True).to_csv(path, index=False)
