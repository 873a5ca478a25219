"""The empty periodontal chart: both arches from both sides, with the patient's right on the left.

Across, a tooth has one unit of room and the midline is at 0. Down, the unit is a pixel.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from reknit.dental.report.outlines import outline
from reknit.dental.teeth import N_TEETH, WHOLE_TOOTH, from_midline, quadrant
from reknit.reporting.plots.plot import (
    MUTED,
    RULE,
    WHITE,
    Areas,
    Axis,
    Lines,
    Mark,
    Path,
    Plot,
    Words,
    box,
)

HEADING, ROOT, CROWN, CLEARANCE, LINE = 28, 84, 32, 6, 15
MIDLINE_GAP, SITE_GAP = 0.1, 0.31
LINGUAL_SITES = ("ml", "l", "dl")
IVORY, EDGE, RULING, BOXES = "#faf6ec", "#98a2ad", "#dde2e7", "#f8f9fb"
MOST_RULINGS = 12


def outwards(tooth: int) -> int:
    """The way from the midline to a tooth, by its Universal number."""
    return 1 if quadrant(tooth) in (1, 2) else -1


def centre(tooth: int) -> float:
    return outwards(tooth) * (from_midline(tooth) - 0.5 + MIDLINE_GAP)


@dataclass(frozen=True)
class Row:
    """One side of one arch. Roots point away from the bite, and the numbers lie by the crowns."""

    upper: bool
    lingual: bool
    top: float
    n_lines: int  # of numbers

    def along(self, pixels: float) -> float:
        """The height at a distance from the necks of the teeth, towards the tips of the roots."""
        if self.upper:
            return self.top + HEADING + ROOT - pixels
        return self.top + HEADING + self.n_lines * LINE + CLEARANCE + CROWN + pixels

    def line(self, number: float) -> float:
        """The height of a line of numbers, counted from 0 at the top."""
        first = self.along(-CROWN - CLEARANCE) if self.upper else self.top + HEADING
        return first + (number + 0.5) * LINE


@dataclass(frozen=True)
class Mouth:
    """Where each tooth and site of one measurement is drawn."""

    teeth: dict[int, str]  # labels by Universal number
    sites: Sequence[str]
    scale: Sequence[int]  # the values to name, from 0 to that at the tips of the roots
    lines: Sequence[str]  # the name of each line of numbers

    @cached_property
    def rows(self) -> dict[tuple[bool, bool], Row]:
        sides = sorted({site in LINGUAL_SITES for site in self.sites})
        arches = {tooth <= 16 for tooth in self.teeth}
        views = [(True, side) for side in sides] + [(False, side) for side in sides[::-1]]
        return {
            view: Row(*view, number * self._row_height, len(self.lines))
            for number, view in enumerate(view for view in views if view[0] in arches)
        }

    @property
    def by_tooth(self) -> bool:
        return set(self.sites) == {WHOLE_TOOTH}

    def rows_of(self, tooth: int) -> list[Row]:
        return [row for row in self.rows.values() if row.upper == (tooth <= 16)]

    def place(self, tooth: int, site: str) -> tuple[float, Row]:
        """Mesial sites lie towards the midline."""
        x = centre(tooth) + outwards(tooth) * {"m": -SITE_GAP, "d": SITE_GAP}.get(site[0], 0)
        return x, self.rows[tooth <= 16, site in LINGUAL_SITES]

    def height(self, row: Row, value: float) -> float:
        return row.along(min(ROOT, max(-CROWN, ROOT * value / self.scale[-1])))

    def plot(self, title: str, marks: Sequence[Mark]) -> Plot:
        """Teeth that the table does not chart are drawn faintly, to keep the others in place."""
        farthest = max(7, *map(from_midline, self.teeth))
        others = [t for t in range(1, N_TEETH + 1) if from_midline(t) <= farthest]
        reach, rows, deepest = farthest + MIDLINE_GAP, self.rows.values(), self.scale[-1]
        ruled = range(1, deepest + 1) if deepest <= MOST_RULINGS else self.scale
        standing = [(tooth, row) for tooth in self.teeth for row in self.rows_of(tooth)]
        boxes = [
            box(centre(tooth) - 0.5, centre(tooth) + 0.5, row.line(k - 0.5), row.line(k + 0.5))
            for tooth, row in standing
            for k in range(len(self.lines))
        ]

        def across(values: Sequence[int]) -> list[Path]:
            heights = [self.height(row, value) for row in rows for value in values]
            return [((-reach, y), (reach, y)) for y in heights]

        names = [(-reach, row.top + HEADING * 0.6, self._name(row)) for row in rows]
        backdrop: list[Mark] = [
            *self._teeth([t for t in others if t not in self.teeth], WHITE, RULING),
            *self._teeth(list(self.teeth), IVORY, EDGE),
            Lines(across(ruled), RULING, width=0.6),
            Lines(across([0]), EDGE, width=1),
            Areas(boxes, BOXES, outline=RULE),
            Words([(centre(t), row.along(-CROWN * 0.6), self.teeth[t]) for t, row in standing]),
            Words(names, anchor="start", bold=True),
            Words([(-0.2, HEADING * 0.6, "← Patient's right")], MUTED, "end"),
            Words([(0.2, HEADING * 0.6, "Patient's left →")], MUTED, "start"),
        ]
        ticks = [(self.height(row, value), str(value)) for row in rows for value in self.scale]
        ticks += [(row.line(k), name) for row in rows for k, name in enumerate(self.lines)]
        height = self._row_height * len(rows) + 8
        x, y = Axis(-reach, reach), Axis(height, 0, ticks)
        return Plot(title, x, y, marks, height, wide=True, backdrop=backdrop)

    @property
    def _row_height(self) -> int:
        return HEADING + ROOT + CROWN + CLEARANCE + LINE * len(self.lines)

    def _name(self, row: Row) -> str:
        side = ("palatal" if row.upper else "lingual") if row.lingual else "buccal"
        return f"{'Upper' if row.upper else 'Lower'} {'teeth' if self.by_tooth else side}"

    def _teeth(self, teeth: list[int], colour: str, edge: str) -> list[Mark]:
        def placed(path: Path, tooth: int, row: Row, length: float) -> Path:
            return [(centre(tooth) + outwards(tooth) * x, row.along(y * length)) for x, y in path]

        far, near, crowns = list[Path](), list[Path](), list[Path]()
        for tooth in teeth:
            crown, root, palatal_root = outline(tooth)
            for row in self.rows_of(tooth):
                roots = (root, palatal_root) if row.lingual else (palatal_root, root)
                for layer, path in zip((far, near), roots, strict=True):
                    layer += [placed(path, tooth, row, ROOT)] * bool(path)
                crowns.append(placed(crown, tooth, row, -CROWN))
        layers = (far, colour), (near, colour), (crowns, WHITE)
        return [Areas(paths, fill, outline=edge) for paths, fill in layers]
