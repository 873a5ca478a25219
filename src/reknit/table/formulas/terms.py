"""A model's terms as functions of codes, in plain NumPy, since draws call them at every step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from reknit.arrays import Floats
from reknit.table.expressions import Expression

# By column position, codes in arrays that broadcast together, such as (n, 1) and (1, n_bins).
Values = Mapping[int, Floats]


@dataclass(frozen=True)
class Numbers:
    """An expression over the columns at `reads`, or with no expression, one column's codes."""

    name: str
    reads: tuple[int, ...]
    expression: Expression | None = None

    @property
    def names(self) -> list[str]:
        return [self.name]

    def numbers(self, values: Values) -> Floats:
        if self.expression is None:
            codes = values[self.reads[0]]
            return np.where(np.isfinite(codes), codes, np.nan)
        read = np.array(np.broadcast_arrays(*(values[position] for position in self.reads)))
        flat = read.reshape(len(read), -1).T if self.reads else np.empty((1, 0))
        return self.expression.evaluate(flat).reshape(read.shape[1:])

    def evaluate(self, values: Values) -> Floats:
        return self.numbers(values)[..., None]


@dataclass(frozen=True)
class Labels:
    """The levels of `source`, the reference first, and the number that stands for each."""

    name: str
    source: Numbers
    levels: Sequence[str]
    codes: Sequence[float]

    def coded(self, coding: Floats, names: Sequence[str]) -> "Coded":
        """With the row of `coding` for each level."""
        order = np.argsort(self.codes)
        rising = np.array(self.codes)[order]
        rows = np.vstack([coding[order], np.full(len(names), np.nan)])
        return Coded(self.source, list(names), (rising[1:] + rising[:-1]) / 2, rows)

    def dummies(self, reduced: bool) -> "Coded":
        names = [f"{self.name}[{'T.' * reduced}{level}]" for level in self.levels[reduced:]]
        return self.coded(np.eye(len(self.levels))[:, reduced:], names)

    def positions(self) -> "Coded":
        return self.coded(np.arange(len(self.levels), dtype=float)[:, None], [self.name])


@dataclass(frozen=True)
class Coded:
    """A lookup of the nearest level's row. The last row is for gaps."""

    source: Numbers
    names: list[str]
    borders: Floats
    rows: Floats

    def evaluate(self, values: Values) -> Floats:
        numbers = self.source.numbers(values)
        return self.rows[np.where(np.isnan(numbers), -1, self.borders.searchsorted(numbers))]


class Spline:
    """A natural cubic spline: straight beyond its outer knots, and centred on `centre`."""

    def __init__(self, name: str, source: Numbers, knots: Floats, centre: Floats | None) -> None:
        from scipy.interpolate import CubicSpline

        at_knots = np.eye(len(knots))
        if centre is not None:
            at_knots = np.linalg.qr(centre[:, None], mode="complete")[0][:, 1:]
        self.name, self.source, self._ends = name, source, knots[[0, -1]]
        self.names = [f"{name}[{number}]" for number in range(at_knots.shape[1])]
        self._curve = CubicSpline(knots, at_knots, bc_type="natural")
        self._slopes = self._curve(self._ends, 1)

    def evaluate(self, values: Values) -> Floats:
        numbers = self.source.numbers(values)
        inside = numbers.clip(*self._ends)
        beyond = (numbers - inside)[..., None]
        return self._curve(inside) + beyond * np.where(beyond < 0, *self._slopes)


Part = Numbers | Coded | Spline


@dataclass(frozen=True)
class Term:
    """Columns of a model's matrix. Each of `products` multiplies its parts, the first fastest."""

    name: str
    products: tuple[tuple[Part, ...], ...]

    @classmethod
    def of(cls, part: Part) -> "Term":
        return cls(part.names[0], ((part,),))

    @cached_property
    def reads(self) -> frozenset[int]:
        sources = (p if isinstance(p, Numbers) else p.source for ps in self.products for p in ps)
        return frozenset(position for source in sources for position in source.reads)

    @cached_property
    def names(self) -> list[str]:
        """The name of each coefficient."""
        return [
            ":".join(reversed(names))
            for parts in self.products
            for names in product(*(part.names for part in reversed(parts)))
        ]

    @property
    def is_column(self) -> bool:
        """Whether it is one column as it stands, or that column's levels."""
        parts = [part for parts in self.products for part in parts]
        source = parts[0].source if isinstance(parts[0], Coded) else parts[0]
        return len(parts) == 1 and isinstance(source, Numbers) and source.expression is None

    @property
    def width(self) -> int:
        return len(self.names)

    def evaluate(self, values: Values) -> Floats:
        """An array of shape (*broadcast, width), with NaN wherever the term has no value."""
        blocks = []
        for first, *others in self.products:
            block = first.evaluate(values)
            for part in others:
                crossed = part.evaluate(values)[..., :, None] * block[..., None, :]
                block = crossed.reshape(*crossed.shape[:-2], crossed.shape[-2] * crossed.shape[-1])
            blocks.append(block)
        if len(blocks) == 1:
            return blocks[0]
        shape = np.broadcast_shapes(*(block.shape[:-1] for block in blocks))
        return np.concatenate([np.broadcast_to(b, (*shape, b.shape[-1])) for b in blocks], -1)

    def on(self, codes: Floats) -> Floats:
        """The (n_rows, width) values for a whole table's codes."""
        values = self.evaluate({position: codes[:, position] for position in self.reads})
        return np.broadcast_to(values, (len(codes), self.width))
