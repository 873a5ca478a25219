"""A set of columns that repeats over related positions, such as the sites of a mouth's teeth."""

from dataclasses import dataclass, replace

import numpy as np

from reknit.arrays import Ints


@dataclass(frozen=True)
class Repeats:
    """Every position has the same slots. A column fills one slot of one position."""

    columns: Ints  # (n_positions, n_slots): the column in each slot, or -1
    neighbours: Ints  # (n_positions, n_relations): the related position, or -1
    sorts: Ints  # (n_positions,): positions of one sort resemble each other
    measures: Ints  # (n_slots,): slots of one measure share a scale
    parts: Ints  # (n_slots,): slots of one part are examined together

    def renumbered(self, new_positions: Ints) -> "Repeats":
        """The same structure after column c has moved to `new_positions[c]`."""
        return replace(self, columns=np.append(new_positions, -1)[self.columns])
