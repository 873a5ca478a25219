"""Best guesses over time beside a straight line, and pooled means under dropout.

    python benchmarks/series.py                # simulated vitals, and a simulated cohort
    python benchmarks/series.py stays.csv      # your own long tables, whose design is recognised

Errors are in standard deviations of each numeric column that changes, as shares of the line's.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import reknit
from reknit.studies.vitals_cohort import vitals_cohort


def guesses(name: str, table: pd.DataFrame) -> None:
    """Fit on 80% of the patients. The others lose a tenth of their cells, or of their rows."""
    rng = np.random.default_rng(0)
    patients = reknit.Imputer().make_plan(table).patients(table)
    tested = (rng.random(patients.max() + 1) < 0.2)[patients]
    start = time.process_time()
    ours = reknit.Imputer(rounding=False).fit(table[~tested])
    seconds, truth = time.process_time() - start, table[tested]
    peers = [
        reknit.Imputer(m, rounding=False).fit(table[~tested])
        for m in ("interpolate", "carry-forward")
    ]
    names = [
        column.name
        for column in ours.plan_.columns
        if column.modelled and column.role == "fill" and not column.per_patient
        if column.kind in ("continuous", "whole")
    ]
    patterns = {
        "cells": rng.random((len(truth), len(names))) < 0.1,
        "windows": ours.view(truth).placement.timeline.windows(0.1, rng)[:, None],
    }
    for pattern, hidden in patterns.items():
        hidden = truth[names].notna() & hidden
        gappy = truth.assign(**truth[names].mask(hidden))
        own, line, carried = (
            ((imputer.transform(gappy)[names] - truth[names]) / table[names].std()).to_numpy(float)[
                hidden
            ]
            for imputer in (ours, *peers)
        )
        low, high = (ends[names] for ends in ours.interval(gappy))
        covered = ((low <= truth[names]) & (truth[names] <= high)).to_numpy()[hidden].mean()
        mae, carried_mae = np.nanmean(np.abs([own, carried]), 1) / np.nanmean(np.abs(line))
        mse = np.nanmean(own**2) / np.nanmean(line**2)
        print(
            f"{name} {pattern:8} MAE {mae:.2f}  MSE {mse:.2f}  90% intervals cover {covered:.2f}  "
            f"carry-forward's MAE {carried_mae:.2f}  fit {seconds:.0f} CPU s",
            flush=True,
        )


def dropout(repeats: int, n: int = 300, n_months: int = 16, m: int = 8) -> None:
    """The first of two markers rises by 0.5. Over half of the patients leave, when it is high."""
    months, results = np.arange(n_months), []
    covariance = 0.4 + 0.6 * 0.8 ** abs(months[:, None] - months)
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        first, other = rng.multivariate_normal(0 * months, covariance, (2, n))
        first += np.linspace(0, 1, n_months) * rng.normal(0.5, 0.5, (n, 1))
        leaves = rng.random(first.shape) < expit(1.5 * first - 3.5)
        gone = (leaves.cumsum(1) > leaves).ravel()
        table = pd.DataFrame(
            {"patient_id": np.repeat(range(n), n_months), "month": np.tile(months, n)}
        )
        table["first"], table["second"] = first.ravel(), 0.7 * (first + other).ravel()
        table.loc[gone, ["first", "second"]] = np.nan
        last = table["month"] == n_months - 1
        drawn = reknit.Imputer(random_state=seed).fit(table).sample(table, m)
        ends = np.array([own.loc[last, "first"] for own in drawn])
        between = (1 + 1 / m) * ends.mean(1).var(ddof=1)
        total = ends.var(1, ddof=1).mean() / n + between
        half = stats.t.ppf(0.975, (m - 1) * (total / between) ** 2) * total**0.5
        misses = np.array([ends.mean(), table.loc[last, "first"].mean()]) - first[:, -1].mean()
        results.append([*misses, abs(ends.mean() - 0.5) <= half])
    bias, stayers, covered = np.mean(results, axis=0)
    print(f"dropout: bias {bias:+.2f} (those who stayed {stayers:+.2f}), 95% cover {covered:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--repeats", type=int, default=24)
    arguments = parser.parse_args()
    for path in arguments.files:
        guesses(path, reknit.read(path))
    if not arguments.files:
        guesses("vitals", vitals_cohort())
        if arguments.repeats:
            dropout(arguments.repeats)
