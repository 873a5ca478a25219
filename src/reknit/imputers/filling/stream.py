"""A file as a sample to fit on, and as batches that keep each patient's rows together."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from reknit import progress
from reknit.errors import ReknitError
from reknit.files.batches import Batched
from reknit.imputers.patient_rows import Spans, patient_cuts
from reknit.imputers.row_sample import Sampler, join
from reknit.table.plan import find_structure
from reknit.table.schema import Schema

BATCH_CELLS = 1_500_000
MOST_BATCH_CELLS = 8_000_000  # where patients' rows are spread over the file


class Stream:
    def __init__(self, file: Batched) -> None:
        self.file, self.n_rows = file, file.n_rows
        self._sample_size = Sampler.size_for(file.n_columns)
        self._spans: dict[str, list[Spans]] = {}

    @cached_property
    def first_rows(self) -> pd.DataFrame:
        """The whole table where it is small, or else as many rows as a sample has."""
        return next(self.file.batches([min(self.n_rows, self._sample_size)]))

    @property
    def is_sampled(self) -> bool:
        return self.n_rows > self._sample_size

    def sample(self, seed: int, schema: Schema) -> pd.DataFrame:
        """Rows from the whole file, in its order, with whole patients and every label."""
        if not self.is_sampled:
            return self.first_rows
        group = find_structure(self.first_rows, schema).batch_key
        sampler = Sampler(self._sample_size, seed, group, schema)
        choice = sampler.choose(sampler.tally(*part) for part in self._parts("Surveying"))
        taken, spans = [], []
        for part, start in self._parts("Sampling"):
            taken.append(sampler.take(part, start, choice))
            spans += [Spans.of(part, start, group)] if group else []
        self._spans = {group: spans} if group else {}
        sample = join(taken)
        sample.attrs = self.first_rows.attrs
        return sample

    def ends(self, group: str | None, batch_rows: int | None = None) -> list[int]:
        """Where batches end. One grows where it would otherwise part a patient's rows."""
        batch_rows = batch_rows or self.usual_rows
        if group is None or batch_rows >= self.n_rows:
            return [*range(batch_rows, self.n_rows, batch_rows), self.n_rows]
        if group not in self._spans:
            self._spans[group] = [
                Spans.of(*part, group) for part in self._parts("Finding patients")
            ]
        cuts, ends = patient_cuts(self._spans[group], self.n_rows), [0]
        while (start := ends[-1]) < self.n_rows:
            ends.append(int(cuts[cuts.searchsorted(min(start + batch_rows, self.n_rows))]))
            if (ends[-1] - start - batch_rows) * self.file.n_columns > MOST_BATCH_CELLS:
                raise ReknitError(
                    f"Rows with the same {group!r} lie too far apart to be filled together: rows "
                    f"{start + 1:,} to {ends[-1]:,} cannot be parted. Sort the file by that "
                    f"column or, if memory allows, pass --batch-rows {ends[-1] - start}."
                )
        return ends[1:]

    def batches(self, ends: list[int]) -> Iterator[pd.DataFrame]:
        if len(ends) == 1 and not self.is_sampled:
            return iter([self.first_rows])
        return self.file.batches(ends)

    @property
    def usual_rows(self) -> int:
        return max(BATCH_CELLS // self.file.n_columns, 1)

    def _parts(self, label: str) -> Iterator[tuple[pd.DataFrame, int]]:
        with progress.task(label, self.n_rows) as advance:
            for part in self.batches(self.ends(None)):
                yield part, part.index[0]
                advance(len(part))
