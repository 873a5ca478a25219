"""The network's size and its training budget, chosen from the table's size."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    n_members: int = 3
    d_hidden: int = 96
    n_blocks: int = 2
    dropout: float = 0.0
    n_ramps: int = 12
    batch: int = 384
    steps: int = 250
    check_every: int = 15
    patience: int = 3
    rate: float = 0.02
    other_rate: float = 0.005
    decay: float = 0.02
    held_out: float = 0.07  # the share of cells that each member keeps for itself
    hidden: tuple[float, float] = (0.1, 0.5)  # the range of the share of a row that a step hides
    copied: float = 0.25  # the share of rows that take another row's gaps instead
    squared_weight: float = 2.0


def recipe_for(n_rows: int, n_columns: int, n_positions: int = 0) -> Recipe:
    if n_positions:
        return Recipe(
            d_hidden=64,
            dropout=0.1,
            n_ramps=3,
            batch=max(16, 768 // n_positions),
            steps=300,
            held_out=0.04,
            check_every=25,
        )
    return Recipe(batch=min(384, max(64, n_rows)), steps=250)
