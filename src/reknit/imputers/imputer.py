"""The imputer for tables."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted

from reknit import progress
from reknit.errors import ReknitError
from reknit.imputers import completion, dask_frames, quality
from reknit.imputers.cells import list_cells
from reknit.imputers.methods import make_method
from reknit.imputers.methods.base import HeldOut, Method, Task
from reknit.imputers.model_file import write_model
from reknit.imputers.sampling import Deltas, Shifts, draw_table
from reknit.networks.hardware import choose_device
from reknit.networks.training import History
from reknit.settings import check_level, resolve_seed
from reknit.table.frames import Table, as_frame, has_names, is_polars
from reknit.table.layout import Layout
from reknit.table.plan import Plan
from reknit.table.schema import SchemaLike, as_schema
from reknit.table.view import View


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the gaps in a table, and say how far to trust each filled value.

    Tables are pandas or polars DataFrames or two-dimensional arrays, and come back as they came.
    `fit`, `transform` and `sample` also take a Dask DataFrame, the last two lazily.

    Parameters
    ----------
    method
        "auto" for the default engine, or another name from docs/methods.md.
    schema
        A `Schema`, its dict, or the path of its TOML file. It overrides what is inferred.
    rounding
        True gives values that the column could hold. False gives expected values in numeric
        columns with more than two distinct values.
    device
        Where networks train: "auto", "cpu" or "cuda".
    random_state
        The seed. None takes a fresh one at each fit.
    fill_anyway
        Columns to fill even in a group of rows where they were never recorded, or True for all.

    Attributes
    ----------
    columns_
        Per column: its kind, its gaps, and the reason for each decision.
    quality_
        Per column: the error on held-out cells, beside that of a mean or mode fill.
    broken_rules_
        For each rule that observed values break, the number of rows. Those values stay.
    history_
        Training and held-out losses, for methods that train a network.
    seed_
        The seed that was used.
    """

    def __init__(
        self,
        method: str | Method = "auto",
        schema: SchemaLike = None,
        rounding: bool = True,
        device: str = "auto",
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
        fill_anyway: bool | str | Iterable[str] = (),
    ) -> None:
        self.method = method
        self.schema = schema
        self.rounding = rounding
        self.device = device
        self.random_state = random_state
        self.fill_anyway = fill_anyway

    def fit(self, X: Table, y: object = None) -> Self:
        """Learn from a table. Rows with gaps train it too, and `y` is ignored."""
        method, device = make_method(self.method), str(choose_device(self.device))
        schema, seed = as_schema(self.schema), resolve_seed(self.random_state)
        if dask_frames.is_dask(X):
            X = dask_frames.fit_sample(X, seed, schema)
        frame = as_frame(X)
        if frame.empty:
            raise ReknitError(
                f"Found a table with {len(frame)} row(s) and {frame.shape[1]} feature(s) "
                f"(shape={frame.shape}) while a minimum of 1 is required. Give it data."
            )
        plan = self.make_plan(frame)
        view = View(Layout(plan), frame)
        task = Task(view.layout.columns, seed, device, view.layout.repeats)
        patients = None if plan.chart else plan.patients_of(frame)
        if task.columns:
            method.fit(view.model_codes, task, patients)
        self._start(view.layout, method, task.seed, has_names(X))
        self.columns_ = plan.describe(view.codes)
        self.broken_rules_ = plan.rules.broken_by(view.codes)
        self.history_ = method.history
        self.n_rows_ = len(frame)
        self._plain = [
            quality.plain_fill(*pair) for pair in zip(plan.columns, view.codes.T, strict=True)
        ]
        self._assessments: dict[str, dict[str, Any]] = {}
        # Measuring a baseline takes a second fit, so it waits until someone asks.
        self._unmeasured = (view.model_codes, patients) if task.columns else None
        if method.held_out is not None:
            self._assess(method.held_out)
            method.held_out = None
        return self

    def make_plan(self, frame: pd.DataFrame) -> Plan:
        """What `fit` would decide about the table, with no training."""
        schema = as_schema(self.schema).filling_anyway(self.fill_anyway, frame.columns)
        return Plan.infer(frame, schema)

    def transform(self, X: Table) -> Table:
        """A copy of the table with a best guess in each gap. For statistics, use `sample`."""
        if dask_frames.is_dask(X):
            return dask_frames.transform(self, X)
        view = self.view(X)
        filled = completion.insert(
            X, view, *completion.best_guesses(view, self.fitted_method_, self.rounding)
        )
        container = _get_output_config("transform", self)["dense"]
        if container == "pandas" and is_polars(filled):
            filled = filled.to_pandas()  # scikit-learn would go through NumPy, and lose the dtypes
        if container == "default" or list(view.frame.columns) == self.plan_.names:
            return filled
        # With `set_output`, scikit-learn relabels the columns in the order seen at fit.
        order = view.frame.columns.get_indexer(pd.Index(self.plan_.names)).tolist()
        return filled[:, order] if is_polars(filled) else filled.iloc[:, order]

    def sample(
        self, table: Table, m: int = 20, *, delta: Deltas | None = None, first_row: int = 0
    ) -> list[Table]:
        """Draw `m` completed tables for multiple imputation. Table k is the same for any `m`.

        Parameters
        ----------
        delta
            By column, a shift of its draws, to test values missing not at random. For numbers it
            is added. For labels it is a log odds ratio: `{label: delta}`, or one number for each
            step up a binary or ordinal column.
        first_row
            Where `table` starts within a larger one. Batches then get the draws of the whole.
        """
        if dask_frames.is_dask(table):
            return dask_frames.sample(self, table, m, delta)
        return list(self.iter_samples(table, m, delta=delta, first_row=first_row))

    def iter_samples(
        self, table: Table, m: int = 20, *, delta: Deltas | None = None, first_row: int = 0
    ) -> Iterator[Table]:
        """`sample`, one table at a time."""
        view = self.view(table)
        self.method_.check_draws(m)
        shifts = Shifts.read(self.plan_, delta or {})
        with progress.task("Drawing", m) as advance:
            for number in range(m):
                drawn = draw_table(
                    view, self.fitted_method_, number, first_row, shifts, self.rounding
                )
                advance(1)
                yield completion.insert(table, view, *drawn)

    def interval(self, table: Table, level: float = 0.9) -> tuple[Table, Table]:
        """Two copies of the table, with the ends of each filled cell's interval in its gaps.

        Unordered labels have no interval: both hold the best guess, and `cells` its probability.
        """
        view = self.view(table)
        if not self.method_.gives_intervals:
            raise self.method_.lacks("intervals")
        done, summary = completion.with_uncertainty(
            view, self.fitted_method_, check_level(level), self.rounding
        )
        low, high = (completion.insert(table, view, ends, done.outcomes) for ends in summary[2:])
        return low, high

    def cells(self, table: Table, level: float = 0.9) -> pd.DataFrame:
        """One row per gap: its value with an interval or probability, or why it stays empty."""
        return self.fill(table, level)[1]

    def fill(self, table: Table, level: float = 0.9) -> tuple[Table, pd.DataFrame]:
        """The results of `transform` and `cells`, for the price of one."""
        view = self.view(table)
        done, summary = completion.with_uncertainty(
            view, self.fitted_method_, check_level(level), self.rounding
        )
        return completion.insert(table, view, *done), list_cells(view, done, summary)

    @property
    def quality_(self) -> pd.DataFrame:
        return quality.as_table(self.assessments())

    def assessments(self) -> dict[str, dict[str, Any]]:
        """`quality_` by column, with the aggregates behind plots of true against predicted."""
        check_is_fitted(self)
        if self._unmeasured is not None:
            codes, patients = self._unmeasured
            self._assess(
                quality.hold_out(make_method(self.method), codes, self.method_.task, patients)
            )
        return self._assessments

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `reknit.load` opens. It holds no rows, identifiers or free text."""
        check_is_fitted(self)
        fitted = self.fitted_method_ and self.fitted_method_.state()
        suspects = [list(counts.items()) for counts in self.columns_["suspects"]]
        state = {
            "method": self.method_.name,
            "fitted": fitted,
            "schema": as_schema(self.schema).to_dict(),
            "rounding": bool(self.rounding),
            "seed": self.seed_,
            "named": hasattr(self, "feature_names_in_"),
            "n_rows": self.n_rows_,
            "plan": self.plan_.to_dict(),
            "columns": self.columns_.to_dict("list") | {"suspects": suspects},
            "broken_rules": self.broken_rules_,
            "assessments": self.assessments(),
            "history": self.history_ and asdict(self.history_),
        }
        write_model(path, "table", state)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild what `save` wrote."""
        imputer = cls(
            state["method"], as_schema(state["schema"]), state["rounding"], "auto", state["seed"]
        )
        layout, method = Layout(Plan.from_dict(state["plan"])), make_method(state["method"])
        if layout.columns:
            method.restore(
                state["fitted"], Task(layout.columns, state["seed"], "cpu", layout.repeats)
            )
        imputer._start(layout, method, state["seed"], state["named"])
        described = state["columns"] | {"suspects": list(map(dict, state["columns"]["suspects"]))}
        imputer.columns_ = pd.DataFrame(described, index=pd.Index(layout.plan.names, name="column"))
        imputer.broken_rules_, imputer.n_rows_ = state["broken_rules"], state["n_rows"]
        imputer.history_ = state["history"] and History(**state["history"])
        imputer._assessments, imputer._unmeasured = state["assessments"], None
        return imputer

    def _start(self, layout: Layout, method: Method, seed: int, named: bool) -> None:
        self.plan_, self.method_, self.seed_ = layout.plan, method, seed
        # With no column to model, the method is never fitted.
        self._layout, self.fitted_method_ = layout, method if layout.columns else None
        self.n_features_in_ = len(layout.plan.columns)
        if named:
            self.feature_names_in_ = np.array(layout.plan.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _assess(self, held_out: Sequence[HeldOut]) -> None:
        for position, column in enumerate(self.plan_.columns):
            if places := np.flatnonzero(self._layout.origins == position).tolist():
                parts = [held_out[place] for place in places]
                self._assessments[column.name] = quality.assess(
                    column, parts, self._plain[position]
                )
        self._unmeasured = None

    def view(self, table: Table) -> View:
        """The table under the fitted plan, as the rest of reknit works on it."""
        check_is_fitted(self)
        frame = as_frame(table)
        if not (has_names(table) and hasattr(self, "feature_names_in_")):
            if frame.shape[1] != self.n_features_in_:
                raise ReknitError(
                    f"X has {frame.shape[1]} features, but Imputer is expecting "
                    f"{self.n_features_in_} features as input. Give it the columns used at fit."
                )
            frame = frame.set_axis(self.plan_.names, axis=1)
        return View(self._layout, frame)

    def __getstate__(self) -> dict[str, Any]:
        """Measure first, so that a pickle does not carry the rows kept for that."""
        if getattr(self, "_unmeasured", None) is not None:
            self.assessments()
        return super().__getstate__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
