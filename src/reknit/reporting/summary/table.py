"""The summary of a table, alone or with the imputer that fills it."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import reknit
from reknit.errors import ReknitError, listing
from reknit.imputers.completion import Fate
from reknit.reporting.section import report_sections
from reknit.reporting.summary.distributions import agreement, distribution
from reknit.reporting.summary.gaps import describe_gaps
from reknit.reporting.summary.manuscript import methods_paragraph
from reknit.reporting.summary.parts import ColumnSummary, Part, Run, TableSummary, plain
from reknit.reporting.summary.sample import Sample, all_fates, patient_rows, take_sample
from reknit.reporting.summary.verdict import grade, verdict
from reknit.reporting.totals import Gaps, Totals, by_status, count_gaps
from reknit.table.suspects import suspect_codes
from reknit.table.view import View
from reknit.words import joined

if TYPE_CHECKING:
    from reknit.imputers.imputer import Imputer
    from reknit.imputers.sampling import Deltas

MOST_PLOTTED = 500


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
    columns = _columns(sample, totals.gaps, imputer.assessments() if imputer else None)
    lacking = (fates != Fate.OBSERVED) & (fates < Fate.SKIPPED)
    summary: TableSummary = {
        "subject": "imputation" if imputer else "inspection",
        "version": reknit.__version__,
        "patient_data": patient_data,
        "table": {
            "rows": totals.n_rows,
            "columns": len(columns),
            "cells": totals.n_rows * len(columns),
            **by_status(totals.gaps),
            "complete_share": 1 - lacking.any(1).mean(),
            "complete_share_is_estimated": len(fates) < totals.n_rows,
            "rows_plotted": len(sample.rows),
        },
        "run": _run(sample, view, imputer, m, delta) if imputer else None,
        "columns": columns,
        "gaps": describe_gaps(sample),
        "training": imputer.history_.state() if imputer and imputer.history_ else None,
        "rows": patient_rows(sample) if patient_data else None,
    }
    summary = plain(summary)
    own = {key: s.summarise(sample, columns, patient_data) for key, s in report_sections().items()}
    words = {"verdict": verdict(summary, totals.gaps), "methods": methods_paragraph(summary)}
    return {**words, **summary, **plain(own)}


def _columns(
    sample: Sample, gaps: Gaps, assessments: dict[str, Part] | None
) -> list[ColumnSummary]:
    plan, by_column = sample.view.plan, defaultdict[str, dict[Any, int]](dict)
    for key, count in gaps.items():
        by_column[key[0]][key] = count
    counts = {name: by_status(by_column[name]) for name in plan.names}
    plotted = set(sorted(counts, key=lambda name: -counts[name]["filled"])[:MOST_PLOTTED])
    entries: list[ColumnSummary] = []
    for position, column in enumerate(plan.columns):
        name, quality = column.name, dict((assessments or {}).get(column.name, {}))
        shown = distribution(sample, position) if name in plotted else None
        pairs = agreement(sample, position, quality, shown) if quality and shown else None
        quality.pop("agreement", None)
        earned = "computed" if name in plan.equals or column.kind == "constant" else grade(quality)
        entries.append(
            {
                "name": name,
                "kind": column.kind,
                **counts[name],
                "outcomes": [
                    {"status": status, "reason": sample.discreet(reason), "count": count}
                    for (_, status, reason), count in by_column[name].items()
                ],
                "has_suspect_codes": bool(suspect_codes(column, sample.view.codes[:, position])),
                "has_inferred_rule": name in plan.inferred,
                "grade": earned if assessments is not None and counts[name]["filled"] else None,
                "quality": quality or None,
                "distribution": shown,
                "agreement": pairs,
            }
        )
    return entries


def _run(
    sample: Sample, view: View, imputer: "Imputer", m: int | None, delta: "Deltas | None"
) -> Run:
    broken = view.plan.rules.broken_by(view.codes)
    return {
        "method": imputer.method_.name,
        "m": m,
        "delta": dict(delta or {}),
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
