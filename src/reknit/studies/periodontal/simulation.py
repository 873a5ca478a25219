"""The paper's experiment on its simulated cohort."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from reknit import progress, scoring
from reknit.arrays import Floats
from reknit.imputers.imputer import Imputer
from reknit.studies.output import Findings
from reknit.studies.periodontal import figures
from reknit.studies.periodontal_paper_cohort import (
    MEASUREMENTS,
    TOOTH_COLUMNS,
    best_possible_fill,
    periodontal_paper_cohort,
)

AUTOENCODER, LIMIT, PAPER = "dae-periodontal", "the limit", "the paper"
PAPER_OVERALL = pd.DataFrame({"method": [PAPER], "MAE": 0.61, "RMSE": 0.74})
PAPER_BY_CATEGORY = pd.DataFrame(
    {
        "method": PAPER,
        "category": MEASUREMENTS,
        "MAE": (0.6971, 0.5005, 0.7926, 0.4646),
        "RMSE": (0.8931, 0.6200, 0.9710, 0.4943),
    }
)
SHOWN_COLUMN = "UR1_ProbingDepth"
# As in the paper, bleeding is scored as a probability.
BLEEDING = {
    name: {"kind": "continuous", "min": 0, "max": 1}
    for name in TOOTH_COLUMNS
    if name.endswith("Bleeding")
}


class Replicate(NamedTuple):
    cells: pd.DataFrame  # one row per hidden cell: its column, its truth and each method's fill
    observed: Floats  # the known values of `SHOWN_COLUMN`
    losses: list[float]


def replicate(seed: int) -> Replicate:
    truth, gappy = periodontal_paper_cohort(seed=seed, gaps=0), periodontal_paper_cohort(seed=seed)
    teeth = gappy[TOOTH_COLUMNS]
    # The paper's network sees the 32 tooth columns and nothing else.
    plain = {"columns": BLEEDING, "chart": {"enabled": False}}
    autoencoder = Imputer(AUTOENCODER, plain, rounding=False, random_state=seed)
    engine = Imputer("auto", {"columns": BLEEDING}, rounding=False, random_state=seed)
    tables = {
        "truth": truth,
        AUTOENCODER: autoencoder.fit_transform(teeth),
        "mean": teeth.fillna(teeth.mean()),
        # A tooth that loses all four cells by chance is taken for absent, and left empty.
        "auto": engine.fit_transform(gappy).fillna(teeth.mean()),
        LIMIT: best_possible_fill(gappy),
    }
    hidden = teeth.isna().to_numpy()
    cells = pd.DataFrame({name: t[TOOTH_COLUMNS].to_numpy()[hidden] for name, t in tables.items()})
    cells["feature"] = np.array(TOOTH_COLUMNS)[np.nonzero(hidden)[1]]
    cells["category"] = cells["feature"].str.split("_").str[1]
    assert autoencoder.history_ is not None
    observed = teeth[SHOWN_COLUMN].dropna().to_numpy()
    return Replicate(cells.assign(seed=seed), observed, autoencoder.history_.training)


def errors_by(cells: pd.DataFrame, *keys: str) -> pd.DataFrame:
    """MAE and RMSE per method and `keys`, as means over the seeds, with the RMSE's deviation."""
    long = cells.melt(["seed", "feature", "category", "truth"], var_name="method")
    rows = [
        (*key, scoring.mae(own["truth"], own["value"]), scoring.rmse(own["truth"], own["value"]))
        for key, own in long.groupby(["seed", "method", *keys], sort=False)
    ]
    by_seed = pd.DataFrame(rows, columns=["seed", "method", *keys, "MAE", "RMSE"])
    return by_seed.groupby(["method", *keys], sort=False, as_index=False).agg(
        MAE=("MAE", "mean"), RMSE=("RMSE", "mean"), SD=("RMSE", "std")
    )


def reproduce(findings: Findings, seeds: Sequence[int]) -> None:
    replicates = []
    with progress.task("Simulating", len(seeds)) as advance:
        for seed in seeds:
            replicates.append(replicate(seed))
            advance(1)
    cells = pd.concat([own.cells for own in replicates])
    by_feature = errors_by(cells, "feature")
    by_category = pd.concat([PAPER_BY_CATEGORY, errors_by(cells, "category")])
    order = [AUTOENCODER, "auto", "mean", LIMIT, PAPER]
    categories = {
        measure: by_category.pivot_table(measure, "category", "method").reindex(MEASUREMENTS)[order]
        for measure in ("RMSE", "MAE")
    }
    findings.table(
        "errors",
        pd.concat([PAPER_OVERALL, errors_by(cells)]).join(categories["RMSE"].T, on="method"),
        f"Errors on the hidden cells of the paper's cohort, unrounded, as means of {len(seeds)} "
        "seeds. SD is that of the RMSE over seeds, and the last four columns are RMSEs.",
    )
    findings.say(
        "The limit is the generator's own conditional mean. Depth with attachment is the cohort's "
        "only dependence, so no method can be far better than a mean fill. The paper reports one "
        "cohort with about 240 hidden cells per category, so its RMSEs by category vary by chance "
        f"as single seeds do here: by up to {by_category['SD'].max():.2f} (SD)."
    )
    findings.table("by_category", by_category, "Errors by category.", show=False)
    findings.table("by_feature", by_feature, "Errors by feature.", show=False)

    findings.figure(
        "loss", figures.loss_curve(replicates[0].losses), "The autoencoder's training loss."
    )
    shown = cells[cells["feature"] == SHOWN_COLUMN]
    samples = {"observed": np.concatenate([own.observed for own in replicates])}
    samples |= {name: shown[name].to_numpy() for name in (AUTOENCODER, "auto")}
    findings.figure(
        "distribution",
        figures.distributions(samples, f"{SHOWN_COLUMN} (mm)"),
        "Observed and filled values, over all seeds. Best guesses vary less than measurements.",
    )
    for measure in ("MAE", "RMSE"):
        table = by_feature.pivot_table(measure, "feature", "method")[[AUTOENCODER, "auto"]]
        findings.figure(
            f"{measure.lower()}_by_feature",
            figures.bars({measure: table.sort_values(AUTOENCODER, ascending=False)}),
            f"{measure} by feature.",
        )
    findings.figure("by_category", figures.bars(categories), "Errors by category and method.")
