"""The summary of a table, alone or with the imputer that fills it."""

import math
from collections import defaultdict
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import reknit
from reknit.dental.report.summary import describe_chart
from reknit.dental.structure import chart_of
from reknit.errors import ReknitError, listing
from reknit.imputers.completion import Fate
from reknit.reporting.summary.columns import describe_columns
from reknit.reporting.summary.gaps import describe_gaps
from reknit.reporting.summary.manuscript import methods_paragraph
from reknit.reporting.summary.patients import patient_rows
from reknit.reporting.summary.plain import plain
from reknit.reporting.summary.sample import Sample, all_fates, take_sample
from reknit.reporting.summary.verdict import verdict
from reknit.reporting.totals import STATUSES, Totals, count_gaps
from reknit.table.view import View
from reknit.words import joined

if TYPE_CHECKING:
    from reknit.imputers.imputer import Imputer
    from reknit.imputers.sampling import Deltas


def summarise_table(
    view: View,
    imputer: "Imputer | None",
    m: int | None,
    delta: "Deltas | None",
    patient_data: bool,
    totals: Totals | None,
) -> dict[str, Any]:
    sample = take_sample(view, imputer, delta)
    fates = sample.fates if totals else all_fates(view, sample, imputer)
    totals = totals or Totals(len(fates), count_gaps(view.plan, fates))
    if unknown := {name for name, _, _ in totals.gaps} - set(view.plan.names):
        raise ReknitError(
            f"The totals count {listing(unknown)}, which the table lacks. Remove them."
        )
    columns = describe_columns(sample, totals, imputer.assessments() if imputer else None)
    lacking = (fates != Fate.OBSERVED) & (fates < Fate.SKIPPED)
    chart = chart_of(view.plan.structure)
    summary: dict[str, Any] = plain(
        {
            "subject": "imputation" if imputer else "inspection",
            "version": reknit.__version__,
            "patient_data": patient_data,
            "table": {
                "rows": totals.n_rows,
                "columns": len(columns),
                "cells": totals.n_rows * len(columns),
                **{key: sum(column[key] for column in columns) for key in ("gaps", *STATUSES)},
                "complete_share": 1 - lacking.any(1).mean(),
                "complete_share_is_estimated": len(fates) < totals.n_rows,
                "rows_plotted": len(sample.rows),
            },
            "run": _run(sample, view, imputer, m, delta) if imputer else None,
            "columns": columns,
            "gaps": describe_gaps(sample),
            "training": asdict(imputer.history_) if imputer and imputer.history_ else None,
            "chart": describe_chart(sample, chart, columns, patient_data) if chart else None,
            "rows": patient_rows(sample) if patient_data else None,
        }
    )
    return {"verdict": verdict(summary), "methods": methods_paragraph(summary)} | summary


def _run(
    sample: Sample, view: View, imputer: "Imputer", m: int | None, delta: "Deltas | None"
) -> dict[str, Any]:
    broken = view.plan.rules.broken_by(view.codes)
    return {
        "method": imputer.method_.name,
        "m": m,
        "delta": delta or {},
        "seed": imputer.seed_,
        "rounding": bool(imputer.rounding),
        "rows_at_fit": imputer.n_rows_,
        "group": view.plan.structure.group,
        "rules": _rules(sample),
        "broken_rules": {sample.discreet(rule): count for rule, count in broken.items()},
    }


def _rules(sample: Sample) -> list[str]:
    plan = sample.view.plan
    ties = plan.structure.ties
    rules = list(dict.fromkeys(ties.get(text, text) for text in plan.constraints))
    rules += [f"{name} = {formula}" for name, formula in plan.equals.items()]
    for name, condition in plan.applies_if.items():
        inferred = f"{sample.discreet(condition)} (inferred from the data)"
        shown = inferred if name in plan.inferred else condition
        rules.append(f"{name} applies only if {shown}")
    bounded = defaultdict(list)
    for column in plan.columns:
        ends = ("≥", column.least), ("≤", column.most)
        bounds = [f"{sign} {sample.label(column, end)}" for sign, end in ends if math.isfinite(end)]
        bounded[" and ".join(bounds)].append(column.name)
    return rules + [f"{joined(names, 3)} {bounds}" for bounds, names in bounded.items() if bounds]
