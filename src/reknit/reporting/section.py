"""A Structure's own section of the report. `table/structures.py` lists them."""

from abc import ABC, abstractmethod
from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar

from reknit.reporting.plots.plot import Plot
from reknit.reporting.summary.parts import ColumnSummary, Part
from reknit.reporting.summary.sample import Sample
from reknit.table.structures import REPORT_SECTIONS


class Section(ABC):
    template: ClassVar[Path]  # sees the summary's keys, `plots`, and this object as `section`

    @abstractmethod
    def summarise(self, sample: Sample, columns: list[ColumnSummary], private: bool) -> Part | None:
        """None for a table of another structure. Only with `private` may it hold patient data."""

    @abstractmethod
    def plots(self, part: Part) -> dict[str, Plot]: ...

    def bundles(self, part: Part) -> dict[str, list[str]]:
        """Sets of columns that are so many and so alike that lists name the set."""
        return {}


def report_sections() -> dict[str, Section]:
    return {key: resolve_name(home)() for key, home in REPORT_SECTIONS.items()}
