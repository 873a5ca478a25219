"""Measure the default engine on full-mouth periodontal charts in the wide layout.

    python benchmarks/charts.py CHARTS.csv

First the error with 30% of the cells hidden, in the wide layout and in the long one. Then the
prevalence of periodontitis by cross-validation: the held-out patients keep only the teeth of a
partial-mouth protocol, and which teeth they have.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import reknit
from reknit import scoring
from reknit.dental import cases
from reknit.dental.chart import Chart
from reknit.dental.protocols import PROTOCOLS, skipped_cells
from reknit.dental.structure import chart_of


def as_long(wide: pd.DataFrame, chart: Chart) -> pd.DataFrame:
    """One row per site, with the patient's other columns repeated."""
    places = pd.MultiIndex.from_tuples(
        [(entry.measurement, entry.tooth, entry.site) for entry in chart.entries],
        names=[None, "tooth", "site"],
    )
    charted = [entry.column for entry in chart.entries]
    sites = wide[charted].set_axis(places, axis=1).stack(["tooth", "site"], future_stack=True)
    factors = wide.drop(columns=charted).rename_axis("patient")
    return sites.rename_axis(["patient", "tooth", "site"]).join(factors).reset_index()


def error(truth: pd.DataFrame, gappy: pd.DataFrame, names: list[str], seed: int) -> float:
    filled = reknit.Imputer(rounding=False, random_state=seed).fit_transform(gappy)
    hidden = (gappy[names].isna() & truth[names].notna()).to_numpy()
    # A tooth that lost every cell passes for absent, and counts as filled with the mean.
    guesses = filled[names].fillna(gappy[names].mean())
    return scoring.rmse(truth[names].to_numpy(float)[hidden], guesses.to_numpy(float)[hidden])


def shares_as_read(table: pd.DataFrame, chart: Chart) -> pd.Series:
    """Each category's share, where unexamined teeth count as healthy."""
    numbers = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    found = cases.classify(chart, chart.arrange(table, numbers)).clip(0)
    return pd.Series(np.bincount(found, minlength=4) / len(found), cases.CATEGORIES)


def reconstruct(full: pd.DataFrame, partial: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each patient's probabilities, from a model that saw only the other folds' full charts."""
    folds = []
    for training, held_out in KFold(5, shuffle=True, random_state=seed).split(full):
        imputer = reknit.Imputer(random_state=seed).fit(full.iloc[training])
        folds.append(reknit.prevalence(imputer, partial.iloc[held_out]).patients)
    return pd.concat(folds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("charts")
    parser.add_argument("--protocol", choices=PROTOCOLS, default="ramfjord")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    full, seed = pd.read_csv(arguments.charts), arguments.seed
    plan = reknit.Imputer().make_plan(full)
    if (chart := chart_of(plan.structure)) is None or chart.patient:
        parser.error("This is not a periodontal chart in the wide layout.")
    full = full[[column.name for column in plan.columns if column.modelled]]

    gappy = reknit.ampute(full, 0.3, random_state=seed)
    measured = ["depth", "attachment"]
    sites = [entry.column for entry in chart.entries if entry.measurement in measured]
    print(f"RMSE, wide: {error(full, gappy, sites, seed):.3f} mm")
    print(
        f"RMSE, long: {error(as_long(full, chart), as_long(gappy, chart), measured, seed):.3f} mm"
    )

    presence = {
        f"present_{chart.tooth_label(tooth)}": full[own].notna().any(axis=1).astype(int)
        for tooth in chart.teeth
        for own in [[entry.column for entry in chart.entries if entry.tooth == tooth]]
    }
    full = pd.concat([full, pd.DataFrame(presence)], axis=1)
    partial = full.mask(skipped_cells(arguments.protocol, full, reknit.Schema())[0])
    shares = {
        "full charts": shares_as_read(full, chart),
        "partial, as read": shares_as_read(partial, chart),
        "reconstructed": reconstruct(full, partial, seed).mean(),
    }
    print(pd.DataFrame(shares).to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
