"""Point out recorded numbers that look like codes for a missing value."""

import re

import numpy as np

from reknit.arrays import Floats
from reknit.table.column import Column

FEWEST_CELLS = 10
_CODE = re.compile(r"-[1-9]|-?(9+[789]|8{2,}|7{2,}|6{3,})(\.9+)?|0")


def suspect_codes(column: Column, codes: Floats) -> dict[float, int]:
    """Typical codes (999, -9, 0) that sit apart from the column's other values, with counts."""
    if column.kind not in ("continuous", "whole", "ordinal") or column.is_label:
        return {}
    values, counts = np.unique(codes[np.isfinite(codes)], return_counts=True)
    ends = {*values[:4].tolist(), *values[-4:].tolist()}
    typical = [value for value in ends if _CODE.fullmatch(f"{value:.10g}")]
    if column.kind == "ordinal" and 9 in ends:
        typical.append(9.0)
    is_rest = ~np.isin(values, typical)
    if is_rest.sum() < 2 or counts[is_rest].sum() < FEWEST_CELLS:
        return {}
    rest = np.repeat(values[is_rest], counts[is_rest])
    low, lower, upper, high = np.quantile(rest, [0.01, 0.25, 0.75, 0.99])
    margin = max(upper - lower, 2 * column.step)

    def stands_apart(value: float, count: int) -> bool:
        if value == 0:  # a true zero, as for a dose, has small values next to it
            return bool(low > max(margin / 2, 3 * column.step) and count > 1)
        if value < 0 and rest[0] >= 0:
            return bool(value <= -7 or count > 1) and not (
                values[values < 0].size > 2 and value > -7
            )
        return bool(value > rest[-1] + margin or value < rest[0] - margin) or (
            value > high + 3 * margin and count > 3 * counts[is_rest][-20:].max()
        )

    found = {value: int(counts[values == value][0]) for value in sorted(typical)}
    return {value: count for value, count in found.items() if stands_apart(value, count)}
