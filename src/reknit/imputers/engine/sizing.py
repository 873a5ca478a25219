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
    judged_weight: float = 5.0


def recipe_for(n_rows: int, n_columns: int, n_positions: int = 0) -> Recipe:
    if n_positions:
        return Recipe(
            n_members=4,
            d_hidden=64,
            n_blocks=1 if n_rows < 2000 else 2,
            dropout=0.1,
            n_ramps=1,
            copied=0.1,
            squared_weight=1,
            batch=max(16, 768 // n_positions),
            steps=300,
            held_out=0.04,
            check_every=25,
        )
    if n_rows < 800:
        return Recipe(
            n_members=5,
            d_hidden=48,
            dropout=0.2,
            batch=min(128, max(32, n_rows)),
            rate=0.015,
            other_rate=0.01,
            decay=0.2,
            check_every=10,
        )
    if n_rows < 2000:
        return Recipe(
            n_members=3, d_hidden=80, dropout=0.1, batch=384, rate=0.025, decay=0.1, steps=220
        )
    return Recipe(
        n_members=2, d_hidden=96, dropout=0.05, batch=512, rate=0.025, decay=0.08, held_out=0.06
    )
