"""The paper's protocol for real patients, on any table."""

import pandas as pd

from reknit.errors import ReknitError
from reknit.evaluation.comparing import compare
from reknit.imputers.imputer import Imputer
from reknit.imputers.methods.mice import Mice
from reknit.studies.output import Findings
from reknit.studies.periodontal import figures
from reknit.table.frames import Table

TEST_SHARE, RATE, N_IMPUTATIONS = 0.2, 0.3, 5
MOST_BARS = 30
PAPER = pd.DataFrame(
    {
        "paper mae": (5.10, 1.47, 1.44, 3.41),
        "paper rmse": (5.58, 2.18, 2.18, 3.94),
        "paper kappa": (None, 0.81, 0.97, 0.39),
    },
    index=["mean", "knn", "mice", "dae-periodontal"],
)


class _OneImputation(Imputer):
    """Fills with a draw, since the paper scores each of MICE's imputations alone."""

    def transform(self, X: Table) -> Table:
        return self.sample(X, m=1)[0]


def validate(findings: Findings, table: pd.DataFrame, n_splits: int, seed: int) -> None:
    draws = {
        f"mice #{number}": _OneImputation(
            Mice(n_imputations=1), rounding=False, random_state=(seed + number) % 2**32
        )
        for number in range(N_IMPUTATIONS)
    }
    methods = {name: name for name in ("mean", "knn", "dae-periodontal", "auto")} | draws
    comparison = compare(
        table,
        methods,
        rates=RATE,
        repeats=n_splits,
        split=TEST_SHARE,
        rounding=False,
        random_state=seed,
    )
    if len(comparison.failures):
        failure = comparison.failures.iloc[0]
        raise ReknitError(f"The method {failure['method']!r} failed. {failure['message']}")

    def averaged(scores: pd.DataFrame, *keys: str) -> pd.DataFrame:
        merged = scores.assign(method=scores["method"].str.split(" #").str[0])
        return merged.groupby(["method", *keys])[["error", "mae", "rmse", "kappa"]].mean()

    errors = averaged(comparison.scores).loc[[*PAPER.index, "auto"]]
    findings.say(" ".join(comparison.notes))
    findings.table(
        "real_errors",
        errors.join(PAPER).rename_axis("method").reset_index(),
        "Errors on the hidden cells of the test rows, unrounded. `error` is free of units, and "
        "kappa is for ordinal columns. The paper's patients are private: compare only the order.",
    )
    findings.say(
        f"As in the paper, MICE's errors are averaged over {N_IMPUTATIONS} single imputations. A "
        "random draw is further from the truth than a best guess, which `reknit compare` scores."
    )
    by_column = averaged(comparison.by_column, "column").reset_index()
    findings.table("real_by_feature", by_column, "Errors by feature.", show=False)
    measures = {"MAE": errors[["mae"]], "RMSE": errors[["rmse"]], "Kappa": errors[["kappa"]]}
    findings.figure("real_methods", figures.bars(measures), "Errors by method.")
    features = by_column.pivot_table("error", "column", "method")[["dae-periodontal", "auto"]]
    findings.figure(
        "real_by_feature",
        figures.bars(
            {"RMSE / SD, or share wrong": features.nlargest(MOST_BARS, "dae-periodontal")}
        ),
        f"The features that the autoencoder fills worst, up to {MOST_BARS}.",
    )
