"""Per column: its gaps, what became of them, and how well it was filled."""

from collections import defaultdict
from typing import Any

from reknit.reporting.summary.distributions import agreement, distribution
from reknit.reporting.summary.sample import Sample
from reknit.reporting.totals import Totals
from reknit.table.suspects import suspect_codes

WELL, SOMEWHAT = 0.75, 0.95  # the largest ratios of error to baseline that earn each grade
FEWEST_CELLS = 10
FEWEST_MISTAKES = 5
MOST_PLOTTED = 500
STATUSES = ("filled", "not_applicable", "unfilled")


def describe_columns(
    sample: Sample, totals: Totals, assessments: dict[str, dict[str, Any]] | None
) -> list[dict[str, Any]]:
    """Without `assessments` nothing was filled, and "filled" counts the gaps that could be."""
    plan, outcomes = sample.view.plan, defaultdict(list)
    for (name, status, reason), count in totals.gaps.items():
        outcomes[name].append({"status": status, "reason": sample.discreet(reason), "count": count})
    entries: list[dict[str, Any]] = []
    for column, codes in zip(plan.columns, sample.view.codes.T, strict=True):
        own = outcomes[column.name]
        counts = {s: sum(part["count"] for part in own if part["status"] == s) for s in STATUSES}
        entries.append(
            {"name": column.name, "kind": column.kind, "gaps": sum(counts.values()), **counts}
            | {"outcomes": own, "has_suspect_codes": bool(suspect_codes(column, codes))}
            | dict.fromkeys(("grade", "quality", "distribution", "agreement"))
        )
    gappiest = sorted(range(len(entries)), key=lambda position: -entries[position]["filled"])
    for rank, position in enumerate(gappiest):
        column, entry = plan.columns[position], entries[position]
        quality = dict((assessments or {}).get(column.name, {}))
        pairs = quality.pop("agreement", [])
        entry["quality"] = quality or None
        if rank < MOST_PLOTTED:
            entry["distribution"] = distribution(sample, position)
            entry["agreement"] = agreement(sample, column, pairs, entry["distribution"])
        if assessments is not None and entry["filled"]:
            by_rule = column.name in plan.equals or column.kind == "constant"
            entry["grade"] = "computed" if by_rule else grade(quality)
    return entries


def grade(quality: dict[str, Any]) -> str:
    ratio = quality.get("ratio")
    if ratio is None or quality["n_held_out"] < FEWEST_CELLS:
        return "unmeasured"
    if not ratio < SOMEWHAT:  # NaN where the plain fill was perfect and this one was not
        return "no better"
    is_label = quality["metric"] != "rmse"
    if is_label and round(quality["baseline"] * quality["n_held_out"]) < FEWEST_MISTAKES:
        return "unmeasured"
    return "well" if ratio <= WELL else "somewhat"
