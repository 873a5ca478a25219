"""The emergency study's tables, figures and verdicts."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reknit.studies.output import Findings, new_figure

PAPER = {
    "mean": (0.07369, 0.09149, 0.18007, 0.16381),
    "knn": (0.06960, 0.09472, 0.11314, 0.17491),
    "iterative": (0.09231, 0.12739, 0.10607, 0.14498),
    "tree": (0.29109, 0.30084, 0.30034, 0.31181),
    "linear": (0.34629, 0.35624, 0.35604, 0.35461),
    "dae-emergency": (0.09180, 0.10596, 0.10763, 0.15755),
    "lstm-dae": (0.06792, 0.08523, 0.10083, 0.15702),
}
ORDER = [*PAPER, "auto", "dae-emergency, softmax", "lstm-dae, softmax"]
PLOTTED_RATE = 0.3
MOST_PANELS = 30

Results = dict[tuple[str, float], dict[str, Any]]


def present(
    findings: Findings, results: Results, searched: pd.DataFrame, diagnosis: str | None
) -> None:
    errors = _errors(results, "all")
    paper = pd.DataFrame.from_dict(PAPER, orient="index", columns=errors.columns)
    findings.table(
        "rmse",
        errors.join(paper.add_prefix("paper ")).reset_index(),
        "RMSE on hidden cells, with columns scaled to 0..1, by the share of cells hidden. The "
        "paper's data is private, so compare only the order of the methods. Compare within one "
        "rate, too: each rate hides another mix of easy and hard columns.",
    )
    findings.say(_verdict("The LSTM's published lead", errors, "lstm-dae", list(PAPER)[:-1]))
    findings.say("In the paper it is 26% and 20% ahead of the dense model at the two lowest rates.")
    findings.say(_verdict("A lead for the default engine", errors, "auto", list(PAPER)))
    findings.figure("methods", _method_figure(errors, paper), "RMSE by method and rate.")
    if diagnosis:
        findings.table(
            "rare_diagnoses",
            _errors(results, "rare diagnoses").reset_index(),
            f"RMSE in the rarest levels of {diagnosis}, which hold up to a tenth of all cases.",
        )
    findings.table(
        "outlying_values",
        _errors(results, "outlying values").reset_index(),
        "RMSE where the true value is beyond Tukey's fences, or is a rare grade.",
    )
    chosen = searched[searched["chosen"]].drop(columns=["chosen", "validation_loss"])
    steps = [results[key]["steps"] for key in zip(chosen["method"], chosen["rate"], strict=True)]
    findings.table(
        "chosen",
        chosen.assign(rate=chosen["rate"].map("{:.0%}".format), steps=steps),
        "The chosen settings, and the steps that each then trained for.",
    )
    findings.table("search", searched, "The validation loss of every setting.", show=False)
    findings.figure(
        "true_and_filled",
        _curve_figure(
            {name: results[name, PLOTTED_RATE]["curves"] for name in ("lstm-dae", "auto")}
        ),
        f"True and filled values at {PLOTTED_RATE:.0%}. Hidden cells are sorted by their true "
        "value, and each point is the mean of ten or more.",
    )


def _errors(results: Results, cells: str) -> pd.DataFrame:
    errors = pd.Series({key: result["errors"][cells] for key, result in results.items()}).unstack()
    return errors.loc[ORDER].rename(columns="{:.0%}".format).rename_axis("method")


def _verdict(claim: str, errors: pd.DataFrame, method: str, rivals: list[str]) -> str:
    """Say at which rates `method` beats all of `rivals`."""
    best = errors.loc[rivals]
    margins = errors.loc[[method]].min() / best.min() - 1
    wins = int((margins < 0).sum())
    holds = (
        "holds at every rate"
        if wins == len(margins)
        else f"holds at {wins} of {len(margins)} rates"
    )
    details = ", ".join(
        f"{margin:+.2%} at {rate} ({best.idxmin()[str(rate)]})" for rate, margin in margins.items()
    )
    return f"{claim} {holds if wins else 'does not hold'}. RMSE against the best rival: {details}."


def _method_figure(errors: pd.DataFrame, paper: pd.DataFrame) -> Figure:
    figure, panels = new_figure(1, 2, (11, 4))
    ours = errors.loc[[*PAPER, "auto"]]
    for panel, table, title in zip(panels, (ours, paper), ("This run", "The paper"), strict=True):
        for number, (name, row) in enumerate(table.iterrows()):
            panel.bar(np.arange(len(row)) + (number - 3.5) / 10, row, 0.1, label=name)
        panel.set_xticks(range(table.shape[1]), table.columns)
        panel.set(title=title, xlabel="Missing rate", ylabel="RMSE")
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside right center", frameon=False)
    return figure


def _curve_figure(curves: dict[str, dict[str, list[list[float]]]]) -> Figure:
    columns = list(curves["auto"])[:MOST_PANELS]
    n_rows = -(-len(columns) // 4)
    figure, panels = new_figure(n_rows, 4, (11, 0.8 + 2 * n_rows))
    for panel, column in zip(panels, columns, strict=False):
        points = {name: np.reshape(own[column], (-1, 2)) for name, own in curves.items()}
        places = np.linspace(0, 100, len(points["auto"]))
        panel.plot(places, points["auto"][:, 0], label="true")
        for name, pairs in points.items():
            panel.plot(places, pairs[:, 1], label=name)
        panel.set_title(column, parse_math=False, fontsize=10)
    for panel in panels[len(columns) :]:
        panel.remove()
    figure.supxlabel("Percentile of the true value", fontsize=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
