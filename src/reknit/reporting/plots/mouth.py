"""The empty periodontal chart: both arches from both sides, with the patient's right on the left.

Across, a tooth is one unit wide and the midline is at 0. Down, the unit is a pixel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from reknit.reporting.plots.plot import (
    FAINT,
    MUTED,
    RULE,
    WHITE,
    Areas,
    Axis,
    Lines,
    Mark,
    Path,
    Plot,
    Point,
    Words,
)

HEADING, ROOT, CROWN, NUMBERS = 26, 78, 27, 16
ROW = HEADING + ROOT + CROWN + NUMBERS
MIDLINE_GAP, SITE_GAP = 0.12, 0.3
LINGUAL_SITES = ("ml", "l", "dl")

# Half an outline, as (distance from the tooth's axis, share of the crown's or the root's length).
_FRONT_CROWN = ((0.3, 0), (0.38, 0.35), (0.4, 0.8), (0.35, 0.97), (0, 1))
_POINTED_CROWN = ((0.3, 0), (0.41, 0.35), (0.41, 0.62), (0.26, 0.86), (0, 1.06))
_MOLAR_CROWN = ((0.39, 0), (0.46, 0.35), (0.45, 0.75), (0.34, 0.98), (0.17, 1), (0, 0.88))
_ONE_ROOT = ((0.3, 0), (0.29, 0.3), (0.22, 0.65), (0.12, 0.92), (0.06, 0.99), (0, 1))
_TWO_ROOTS = (
    (0.39, 0),
    (0.42, 0.4),
    (0.37, 0.75),
    (0.27, 0.93),
    (0.2, 0.9),
    (0.12, 0.5),
    (0, 0.34),
)


def from_midline(tooth: int) -> int:
    """Negative on the patient's right. `tooth` is a Universal number."""
    across = tooth - 8 if tooth <= 16 else 25 - tooth
    return across if across > 0 else across - 1


@dataclass(frozen=True)
class Row:
    """One side of one arch. Roots point away from the bite."""

    upper: bool
    lingual: bool
    top: float

    @property
    def name(self) -> str:
        side = ("palatal" if self.upper else "lingual") if self.lingual else "buccal"
        return f"{'Upper' if self.upper else 'Lower'} {side}"

    def along(self, pixels: float) -> float:
        """The height at a distance from the neck of the teeth, towards the tips of the roots."""
        if self.upper:
            return self.top + HEADING + ROOT - pixels
        return self.top + HEADING + NUMBERS + CROWN + pixels

    @property
    def numbers(self) -> float:
        return self.along(-CROWN - NUMBERS / 2 - 2)


@dataclass(frozen=True)
class Mouth:
    """Where each tooth and site of one measurement is drawn."""

    teeth: dict[int, str]  # labels by Universal number
    sites: Sequence[str]
    deepest: float  # the value at the tips of the roots

    @cached_property
    def rows(self) -> dict[tuple[bool, bool], Row]:
        sides = sorted({site in LINGUAL_SITES for site in self.sites})
        arches = {tooth <= 16 for tooth in self.teeth}
        views = [(True, side) for side in sides] + [(False, side) for side in sides[::-1]]
        views = [view for view in views if view[0] in arches]
        return {view: Row(*view, number * ROW) for number, view in enumerate(views)}

    def rows_of(self, tooth: int) -> list[Row]:
        return [row for row in self.rows.values() if row.upper == (tooth <= 16)]

    def centre(self, tooth: int) -> float:
        return from_midline(tooth) - math.copysign(0.5 - MIDLINE_GAP, from_midline(tooth))

    def place(self, tooth: int, site: str) -> tuple[float, Row]:
        """Mesial sites lie towards the midline."""
        outwards = {"m": -SITE_GAP, "d": SITE_GAP}.get(site[0], 0)
        x = self.centre(tooth) + outwards * math.copysign(1, from_midline(tooth))
        return x, self.rows[tooth <= 16, site in LINGUAL_SITES]

    def height(self, row: Row, value: float) -> float:
        return row.along(min(ROOT, max(-CROWN, ROOT * value / self.deepest)))

    def plot(self, title: str, marks: Sequence[Mark]) -> Plot:
        reach = max(abs(self.centre(tooth)) for tooth in self.teeth) + 0.5
        rows, height = self.rows.values(), ROW * len(self.rows) + 6
        values = 0, self.deepest / 2, self.deepest
        ticks = [(self.height(row, value), f"{value:g}") for row in rows for value in values]
        standing = [(tooth, row) for tooth in self.teeth for row in self.rows_of(tooth)]
        roots, crowns = zip(*(self._outline(*pair) for pair in standing), strict=True)
        labels = [(self.centre(t), row.along(-CROWN * 0.45), self.teeth[t]) for t, row in standing]
        backdrop: list[Mark] = [
            Areas(roots, "#f8f5ee", outline=RULE),
            Areas(crowns, WHITE, outline="#9aa4ae"),
            Lines([((-reach, y), (reach, y)) for y, _ in ticks], FAINT, width=1),
            Words(labels, MUTED),
            Words([(0, row.top + HEADING / 2 + 2, row.name) for row in rows], bold=True),
            Words([(-reach, HEADING / 2 + 2, "Patient's right")], MUTED, "start"),
            Words([(reach, HEADING / 2 + 2, "Patient's left")], MUTED, "end"),
        ]
        y = Axis(height, 0, ticks)
        return Plot(title, Axis(-reach, reach), y, marks, height, wide=True, backdrop=backdrop)

    def _outline(self, tooth: int, row: Row) -> tuple[Path, Path]:
        def mirrored(half: Sequence[Point], length: float) -> Path:
            whole = [*half, *((-across, share) for across, share in half[-2::-1])]
            return [(self.centre(tooth) + x, row.along(share * length)) for x, share in whole]

        rank = abs(from_midline(tooth))
        crown = _MOLAR_CROWN if rank > 5 else _POINTED_CROWN if rank > 2 else _FRONT_CROWN
        return mirrored(_TWO_ROOTS if rank > 5 else _ONE_ROOT, ROOT), mirrored(crown, -CROWN)
