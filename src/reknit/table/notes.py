"""How a table stood in its file. It travels in the frame's `attrs`."""

from typing import Any

import pandas as pd

ATTRS_KEY = "reknit"


class FileNotes(dict[str, Any]):
    """Set by `reknit.read`.

    It is an empty dict to pandas, which copies `attrs` at every step and writes them into Parquet
    files, so nothing here is copied or leaves with a frame that the user saves by other means.

    Attributes
    ----------
    codes
        By column, the text of each gap that had any (`.a`, `999`, `??`), indexed by row label.
    source
        Whatever `reknit.write` needs to give the file back as it came.
    """

    def __init__(
        self, codes: "dict[str, pd.Series[str]] | None" = None, source: Any = None
    ) -> None:
        super().__init__()
        self.name = ""  # of the file
        self.codes, self.source = codes or {}, source

    def __deepcopy__(self, memo: object) -> "FileNotes":
        return self


def notes_of(frame: pd.DataFrame) -> FileNotes:
    notes = frame.attrs.get(ATTRS_KEY)
    return notes if isinstance(notes, FileNotes) else FileNotes()
