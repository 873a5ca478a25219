"""Partial-mouth examinations, as patterns of cells that go unrecorded."""

import numpy as np
import pandas as pd

from reknit.arrays import Ints, Mask
from reknit.errors import ReknitError, nearest
from reknit.table.dental.chart import PLACES, Chart
from reknit.table.dental.recognition import find_chart
from reknit.table.dental.teeth import N_TEETH, RAMFJORD, SITES, WHOLE_TOOTH, quadrant
from reknit.table.schema import SchemaLike, as_schema

_ALL_TEETH = tuple(range(1, N_TEETH + 1))
_HALF = tuple(tooth for tooth in _ALL_TEETH if quadrant(tooth) in (0, 2))

# name: (the teeth examined, the sites examined)
PROTOCOLS = {
    "ramfjord": (RAMFJORD, SITES),
    "half-mouth": (_HALF, SITES),  # upper right and lower left
    "buccal-sites": (_ALL_TEETH, ("mb", "b", "db")),
    "interproximal-sites": (_ALL_TEETH, ("mb", "db", "ml", "dl")),
    "half-mouth-buccal": (_HALF, ("mb", "b", "db")),
}


def protocol_cells(frame: pd.DataFrame, schema: SchemaLike, name: str) -> Mask:
    """The cells of a chart that this protocol leaves unexamined."""
    if name not in PROTOCOLS:
        raise ReknitError(f"Unknown protocol {name!r}. {nearest(name, PROTOCOLS)}")
    chart, (examined_teeth, sites) = _chart(frame, schema), PROTOCOLS[name]
    rows, skipped = chart.rows(frame), np.zeros(frame.shape, dtype=bool)
    examined_sites = [PLACES.index(site) for site in (*sites, WHOLE_TOOTH)]
    for entry in chart.entries:
        tooth, site = rows.locate(entry)
        examined = np.isin(tooth, examined_teeth) & np.isin(site, examined_sites)
        skipped[:, frame.columns.get_loc(entry.column)] = ~examined
    return skipped


def patient_numbers(frame: pd.DataFrame, schema: SchemaLike) -> Ints:
    """For each row of a chart, the number of the mouth that it describes."""
    return _chart(frame, schema).rows(frame).patient


def _chart(frame: pd.DataFrame, schema: SchemaLike) -> Chart:
    chart = find_chart(frame, as_schema(schema))
    if chart is None:
        raise ReknitError(
            "A partial-mouth protocol needs a periodontal chart, and no columns are named like "
            "`pd_16_mb`. Describe the chart under [chart] in a schema."
        )
    return chart
