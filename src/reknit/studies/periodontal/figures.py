"""The kinds of figure in the periodontal paper."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reknit.arrays import Floats
from reknit.studies.output import new_figure


def loss_curve(losses: Sequence[float]) -> Figure:
    figure, (panel,) = new_figure()
    panel.plot(np.arange(1, len(losses) + 1), losses)
    panel.set(xlabel="Epoch", ylabel="Squared error of a standardised row", ylim=(0, None))
    return figure


def distributions(samples: Mapping[str, Floats], label: str) -> Figure:
    figure, (panel,) = new_figure()
    edges = np.histogram_bin_edges(np.concatenate(list(samples.values())), 24).tolist()
    (first, measured), *fills = samples.items()
    panel.hist(measured, edges, density=True, label=first, color="0.8")
    for name, values in fills:
        panel.hist(values, edges, density=True, label=name, histtype="step", linewidth=2)
    panel.set(xlabel=label, ylabel="Density")
    panel.legend(frameon=False)
    return figure


def bars(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """One panel per table, with a group of bars for each row and a colour for each column."""
    first = next(iter(tables.values()))
    figure, panels = new_figure(1, len(tables), (4 + 3 * len(tables), 2 + 0.11 * first.size))
    height = 0.8 / first.shape[1]
    for panel, (measure, table) in zip(panels, tables.items(), strict=True):
        for number, (name, values) in enumerate(table.items()):
            places = np.arange(len(table)) + (number + 0.5) * height - 0.4
            panel.barh(places, values, height, label=name)
        panel.set_yticks(range(len(table)), table.index, parse_math=False)
        panel.set(xlabel=measure, ylim=(len(table) - 0.5, -0.5))
    if first.shape[1] > 1:
        handles = panels[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside upper center", ncols=5, frameon=False)
    return figure
