"""What a file's summary counts. It adds up over batches."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from reknit.table.column import UNKNOWN
from reknit.table.plan import Plan


@dataclass
class Counts:
    gaps: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # column, status, reason
    broken_rules: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)  # by column: new labels, stray words

    @classmethod
    def of(
        cls, table: pd.DataFrame, plan: Plan, gaps: Mapping[tuple[str, str, str], int]
    ) -> "Counts":
        codes = plan.encode(table)
        unknown = {
            column.name: int((own == UNKNOWN).sum())
            for column, own in zip(plan.columns, codes.T, strict=True)
            if column.modelled
        }
        return cls(+Counter(gaps), Counter(plan.rules.broken_by(codes)), +Counter(unknown))

    def add(self, other: "Counts") -> None:
        self.gaps += other.gaps
        self.broken_rules += other.broken_rules
        self.unknown += other.unknown
