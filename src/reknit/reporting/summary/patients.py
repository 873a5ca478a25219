"""Patients' own rows. A report holds them only when asked to."""

from datetime import datetime
from typing import Any

import numpy as np

from reknit.arrays import Floats
from reknit.imputers.cells import status
from reknit.imputers.completion import Fate
from reknit.reporting.summary.sample import Sample
from reknit.table.column import Column
from reknit.table.insertion import as_text
from reknit.table.spelling import number_text

MOST_CELLS = 110_000
MOST_CHARACTERS = 60  # of one cell
MOST_BYTES = 1_500_000
_MARKUP_BYTES = {"observed": 4, "filled": 30, "not_applicable": 16, "unfilled": 16}


def patient_rows(sample: Sample) -> list[dict[str, Any]]:
    """The leading rows that fit a page: each cell's text, status, and interval or probability."""
    n_rows = max(1, MOST_CELLS // sample.fates.shape[1])
    by_column = [_cells(sample, position, n_rows) for position in range(sample.fates.shape[1])]
    rows, size = list[dict[str, Any]](), 0
    for position, cells in zip(sample.rows, zip(*by_column, strict=True), strict=False):
        size += 20 + sum(
            len(f"{text}{note}".encode()) + _MARKUP_BYTES[s] for text, s, note in cells
        )
        if size > MOST_BYTES and rows:
            break
        rows.append({"row": position + 1, "cells": cells})
    return rows


def cell_text(cell: Any) -> str:
    text = number_text(float(cell)) if isinstance(cell, float) else str(cell)
    text = text.removesuffix(" 00:00:00") if isinstance(cell, datetime) else text
    return text if len(text) <= MOST_CHARACTERS else f"{text[: MOST_CHARACTERS - 1]}…"


def _cells(sample: Sample, position: int, n_rows: int) -> list[tuple[str, str, str]]:
    column, fates = sample.view.plan.columns[position], sample.fates[:n_rows, position]
    cells = [
        ("", status(fate), "") if fate else (cell_text(cell), "observed", "")
        for cell, fate in zip(sample.view.frame[column.name].iloc[:n_rows], fates, strict=True)
    ]
    rows = np.flatnonzero(fates == Fate.FILLED)
    if sample.fills is None:
        return [(text, "unfilled" if own == "filled" else own, "") for text, own, _ in cells]
    guess, chance, low, high = (part[rows, position] for part in sample.fills)
    texts = (_texts(column, codes) for codes in (guess, low, high))
    for row, probability, value, least, most in zip(rows, chance, *texts, strict=True):
        if column.is_label:
            note = "" if np.isnan(probability) else f"p = {probability:.2f}"
        else:
            note = f"{least} to {most}" if least and most else ""
        cells[row] = value, "filled", note
    return cells


def _texts(column: Column, codes: Floats) -> list[str]:
    texts, known = np.full(len(codes), "", dtype=object), ~np.isnan(codes)
    if known.any():
        texts[known] = [cell_text(text) for text in as_text(column, column.decode(codes[known]))]
    return list(texts)
