"""The parts of a summary, which holds JSON values only. docs/report.md explains the keys."""

import math
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

Part = dict[str, Any]  # one that a single plot or section reads


class GapCounts(TypedDict):
    gaps: int
    filled: int  # or, in an inspection, fit to be filled
    not_applicable: int
    unfilled: int


class TableCounts(GapCounts):
    rows: int
    columns: int
    cells: int
    complete_share: float
    complete_share_is_estimated: bool
    rows_plotted: int


class ColumnSummary(GapCounts):
    name: str
    kind: str
    outcomes: list[Part]  # each a status, a reason and a count
    has_suspect_codes: bool
    has_inferred_rule: bool
    grade: str | None
    quality: Part | None  # a row of `Imputer.quality_`
    distribution: Part | None
    agreement: Part | None


class Run(TypedDict):
    method: str
    m: int | None
    delta: Part
    seed: int
    rounding: bool
    rows_at_fit: int
    group: str | None
    rules: list[str]
    broken_rules: dict[str, int]


class TableSummary(TypedDict):
    """The verdict and the methods paragraph are worded from these. Each `Section` adds a key."""

    subject: str
    version: str
    patient_data: bool
    table: TableCounts
    run: Run | None
    columns: list[ColumnSummary]
    gaps: Part
    training: dict[str, list[float]] | None
    rows: list[Part] | None


def plain(value: Any) -> Any:
    """Dicts, lists, text, numbers and None, which also stands for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return float(f"{value:.12g}") if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
