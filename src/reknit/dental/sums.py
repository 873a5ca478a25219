"""Attachment level is probing depth plus recession, or minus it, as the file has it."""

from collections.abc import Mapping, Sequence

import numpy as np

from reknit.arrays import Floats, Mask
from reknit.dental.chart import Chart
from reknit.table.column import Column
from reknit.table.expressions import quote_name


def find_sums(chart: Chart, codes: Mapping[str, Floats]) -> list[tuple[str, str, str, int]]:
    """(attachment, depth, recession, sign), where attachment = depth + sign * recession."""
    by_place = {entry[1:]: entry.column for entry in chart.entries}
    triples = [
        (by_place["attachment", tooth, site], column, by_place["recession", tooth, site])
        for (measurement, tooth, site), column in by_place.items()
        if measurement == "depth"
        and {("attachment", tooth, site), ("recession", tooth, site)} <= by_place.keys()
    ]
    if not triples:
        return []
    values = np.concatenate([np.stack([codes[name] for name in triple], 1) for triple in triples])
    attachment, depth, recession = values[np.isfinite(values).all(1)].T
    agreeing = {
        sign: int(np.isclose(attachment, depth + sign * recession).sum()) for sign in (1, -1)
    }
    sign = max(agreeing, key=lambda sign: agreeing[sign])
    return [(*triple, sign) for triple in triples] if agreeing[sign] > 0.8 * len(depth) else []


def sum_constraint(attachment: str, depth: str, recession: str, sign: int) -> str:
    operator = "+" if sign > 0 else "-"
    return f"{quote_name(attachment)} == {quote_name(depth)} {operator} {quote_name(recession)}"


def keep_sums(
    sums: Sequence[tuple[str, str, str, int]], columns: Sequence[Column], codes: Floats, free: Mask
) -> None:
    """Set one `free` cell of each site from the other two, in place.

    The general repair would find these values too, but by search, and at hundreds of sites a row.
    """
    positions = {column.name: position for position, column in enumerate(columns)}
    for *triple, sign in sums:
        places = [positions[name] for name in triple]
        attachment, depth, recession = (codes[:, place] for place in places)
        free_attachment, free_depth, free_recession = free[:, places].T
        by_recession = free_recession & ~free_attachment
        by_depth = free_depth & ~free_attachment & ~free_recession
        for target, rows, exact in (
            (attachment, free_attachment, depth + sign * recession),
            (recession, by_recession, sign * (attachment - depth)),
            (depth, by_depth, attachment - sign * recession),
        ):
            column = columns[places[0 if target is attachment else 1 if target is depth else 2]]
            exact = np.round(exact, 9).clip(*column.natural_range)
            target[rows] = np.where(np.isfinite(exact), exact, target)[rows]
