"""One table, as its plan reads it and as a method sees it."""

from functools import cached_property

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Ints, Mask
from reknit.table import patients
from reknit.table.dental.chart import PLACES, Chart
from reknit.table.dental.sums import keep_sums
from reknit.table.dental.teeth import N_TEETH
from reknit.table.layout import Layout


class View:
    """Arrays here are shaped like the table, unless their name says `model`."""

    def __init__(self, layout: Layout, frame: pd.DataFrame) -> None:
        plan = layout.plan
        self.layout, self.plan, self.frame = layout, plan, frame
        self.codes = plan.encode(frame)
        self.declined = plan.declined(frame)
        self.absent: Mask = np.zeros_like(self.declined)  # cells of teeth that are not there
        self.uncharted: Mask = np.zeros_like(self.declined)  # sites that the chart does not have
        # Each table row's row, and each table cell's column (or -1), in what the method sees.
        self._rows: Ints = np.arange(len(frame))
        self._places: dict[int, Ints | int] = {p: place for place, p in enumerate(layout.plain)}
        self.patients: Ints | None = None  # by the method's row, where a patient has several
        if plan.chart:
            self._place_chart(plan.chart)
        elif plan.group:
            self.patients = patients.number_patients(frame, [plan.group])
        closed = self.declined | self.absent | self.uncharted
        self.open: Mask = np.isnan(self.codes) & plan.fillable & ~closed

    def _place_chart(self, chart: Chart) -> None:
        rows, gaps = chart.checked_rows(self.frame), np.isnan(self.codes)
        positions = self.plan.positions
        recorded = {entry.column: ~gaps[:, positions[entry.column]] for entry in chart.entries}
        self._present = chart.present(self.frame, rows, recorded)
        self._rows = rows.patient
        places = np.full((len(chart.entries), N_TEETH + 1, len(PLACES)), -1)
        places[*np.transpose(chart.recorded)] = len(self.layout.plain) + np.arange(
            len(chart.recorded)
        )
        for entry, own in zip(chart.entries, places, strict=True):
            position, (tooth, site) = positions[entry.column], rows.locate(entry)
            self._places[position] = own[tooth, site]
            self.absent[:, position] = gaps[:, position] & ~self._present[rows.patient, tooth]
            self.uncharted[:, position] = gaps[:, position] & (own[tooth, site] < 0)

    @cached_property
    def model_row_numbers(self) -> Ints:
        """For each of the method's rows, the first table row that it covers."""
        return patients.first_rows(self._rows)

    @cached_property
    def model_codes(self) -> Floats:
        """What the method may learn from: a value outside its declared bounds is an error."""
        usable = self.codes.copy(order="F")
        for column, values in zip(self.plan.columns, usable.T, strict=True):
            values[np.isinf(values) | column.outside(values)] = np.nan
        keep_sums(self.plan.sums, self.plan.columns, usable, self.open)
        codes = np.full((len(self.model_row_numbers), len(self.layout.origins)), np.nan, order="F")
        for position, places in self._places.items():
            known = ~np.isnan(usable[:, position]) & (places >= 0)
            own = places if isinstance(places, int) else places[known]
            codes[self._rows[known], own] = usable[known, position]
        if self.plan.chart:
            codes[:, self.layout.origins < 0] = self._present[:, self.plan.chart.teeth]
        elif self.patients is not None:
            for place in self.shared_places:
                values = codes[:, place]
                first = patients.patient_values(values, self.patients)
                np.copyto(values, first, where=np.isnan(values))
            self.average_other_rows(codes)
        return codes

    def average_other_rows(self, model_codes: Floats) -> None:
        """Bring the context columns up to date with each patient's other rows, in place."""
        if self.patients is not None:
            contexts = np.flatnonzero(self.layout.origins < 0)
            for context, place in zip(contexts, self.layout.averaged, strict=True):
                means = patients.mean_of_other_rows(model_codes[:, place], self.patients)
                model_codes[:, context] = means

    @cached_property
    def shared_places(self) -> list[int]:
        """The method's columns in which several of its rows must get one value."""
        columns = self.layout.columns if self.patients is not None else []
        return [place for place, column in enumerate(columns) if column.per_patient]

    def share(self, model_values: Floats) -> Floats:
        """Give each patient the values of their first row, in columns with one per patient."""
        if self.patients is None:
            return model_values
        shared, first = model_values.copy(), patients.first_rows(self.patients)[self.patients]
        shared[:, self.shared_places] = model_values[first][:, self.shared_places]
        return shared

    def to_model(self, mask: Mask) -> Mask:
        marked = np.zeros(self.model_codes.shape, dtype=bool)
        for position, places in self._places.items():
            rows = mask[:, position] & (places >= 0)
            marked[self._rows[rows], places if isinstance(places, int) else places[rows]] = True
        return marked

    def to_table(self, model_values: Floats, certain: float | None = None) -> Floats:
        """A method's results, by the table's cells.

        Gaps that the table itself settles, such as a patient's age in their second row, get that
        value, or else `certain`.
        """
        settled = self.model_codes if certain is None else certain
        merged = np.where(np.isnan(self.model_codes), self.share(model_values), settled)
        spread = np.full(self.codes.shape, np.nan, order="F")
        for position, places in self._places.items():
            spread[:, position] = np.where(places >= 0, merged[self._rows, places], np.nan)
        return spread
