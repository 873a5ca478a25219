"""Every plot that a summary has, by name."""

from typing import Any

from reknit.dental.report.plots import cohort_plot, patient_plots
from reknit.reporting.plots.columns import column_plots, training_plot
from reknit.reporting.plots.comparison import comparison_plots
from reknit.reporting.plots.gaps import gap_plots
from reknit.reporting.plots.plot import Plot


def all_plots(summary: dict[str, Any]) -> dict[str, Plot]:
    if summary["subject"] == "comparison":
        return comparison_plots(summary)
    plots = gap_plots(summary)
    if summary["training"] and (curves := training_plot(summary["training"])):
        plots["training"] = curves
    chart = summary["chart"]
    for measurement in chart["sites"] if chart else ():
        plots[f"chart: {measurement}"] = cohort_plot(chart, measurement)
        for number, plot in enumerate(patient_plots(chart, measurement), 1):
            plots[f"chart: {measurement}, patient {number}"] = plot
    written = "drawn" if summary["run"] and summary["run"]["m"] else "guessed"
    for column in summary["columns"]:
        own = column_plots(column, written)
        plots |= {f"{name}: {column['name']}": plot for name, plot in own.items()}
    return plots
