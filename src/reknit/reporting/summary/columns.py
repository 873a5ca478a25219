"""Per column: its gaps, what became of them, and how well it was filled."""

from collections import Counter, defaultdict
from typing import Any

from reknit.reporting.summary.agreement import agreement
from reknit.reporting.summary.distributions import distribution
from reknit.reporting.summary.sample import Sample
from reknit.reporting.totals import STATUSES, Totals
from reknit.table.suspects import suspect_codes

WELL, SOMEWHAT = 0.75, 0.95  # the largest ratios of error to baseline that earn each grade
FEWEST_CELLS = 10
FEWEST_MISTAKES = 5
MOST_PLOTTED = 500


def describe_columns(
    sample: Sample, totals: Totals, assessments: dict[str, dict[str, Any]] | None
) -> list[dict[str, Any]]:
    """Without `assessments` nothing was filled, and "filled" counts the gaps that could be."""
    plan, fates = sample.view.plan, defaultdict(list)
    by_status: Counter[tuple[str, str]] = Counter()
    for (name, status, reason), count in totals.gaps.items():
        by_status[name, status] += count
        fates[name].append({"status": status, "reason": sample.discreet(reason), "count": count})
    entries: list[dict[str, Any]] = []
    for column, codes in zip(plan.columns, sample.view.codes.T, strict=True):
        own = fates[column.name]
        counts = {status: by_status[column.name, status] for status in STATUSES}
        entries.append(
            {"name": column.name, "kind": column.kind, "gaps": sum(counts.values()), **counts}
            | {"fates": own, "has_suspect_codes": bool(suspect_codes(column, codes))}
            | {"has_inferred_rule": column.name in plan.inferred}
            | dict.fromkeys(("grade", "quality", "distribution", "agreement"))
        )
    gappiest = sorted(range(len(entries)), key=lambda position: -entries[position]["filled"])
    for rank, position in enumerate(gappiest):
        column, entry = plan.columns[position], entries[position]
        assessment = (assessments or {}).get(column.name, {})
        quality = {key: value for key, value in assessment.items() if key != "agreement"}
        entry["quality"] = quality or None
        if rank < MOST_PLOTTED:
            entry["distribution"] = distribution(sample, position)
        if assessment and entry["distribution"]:
            entry["agreement"] = agreement(sample, position, assessment, entry["distribution"])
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
    mostly_wrong = is_label and quality["error"] > 0.5
    return "well" if ratio <= WELL and not mostly_wrong else "somewhat"
