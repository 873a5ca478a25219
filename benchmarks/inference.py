"""Do pooled confidence intervals hold? Simulate studies whose true effect is 1, and count.

    python benchmarks/inference.py

In each study the exposure is missing in about 40% of rows, more often where the outcome is high.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import reknit
from reknit.analysis import pool_regression

# name: (rows, the analyst's formula, the term to follow)
STUDIES = {
    "linear": (300, "outcome ~ exposure + confounder", "exposure"),
    "binary": (300, "outcome ~ exposure + confounder", "exposure"),
    "interaction": (1000, "outcome ~ exposure * confounder", "exposure:confounder"),
}


def simulate(name: str, n_rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    confounder, own, noise = rng.normal(size=(3, n_rows))
    exposure = confounder / 2 + own
    if name == "binary":
        exposure = (exposure > 0.3) * 1.0
    effect = 1 + confounder if name == "interaction" else 1
    outcome = effect * exposure + confounder / 2 + noise
    chance = expit(1.5 * (outcome - outcome.mean()) / outcome.std() - 0.4)
    exposure[rng.random(n_rows) < chance] = np.nan
    return pd.DataFrame({"exposure": exposure, "confounder": confounder, "outcome": outcome})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--imputations", type=int, default=10)
    parser.add_argument("--method", default="auto")
    arguments = parser.parse_args()
    for name in arguments.studies:
        n_rows, formula, term = STUDIES[name]
        rows = []
        for seed in range(arguments.repeats):
            table = simulate(name, n_rows, seed)
            imputer = reknit.Imputer(arguments.method, random_state=seed).fit(table)
            tables = imputer.sample(table, arguments.imputations)
            rows.append(pool_regression(tables, formula).table.loc[term])
        pooled = pd.DataFrame(rows)
        print(
            f"{name:12} bias {pooled['estimate'].mean() - 1:+.3f}  "
            f"coverage {((pooled['low'] <= 1) & (pooled['high'] >= 1)).mean():.2f}  "
            f"width {(pooled['high'] - pooled['low']).mean():.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
