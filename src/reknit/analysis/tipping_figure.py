"""The plot of a tipping-point analysis."""

from textwrap import fill
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

if TYPE_CHECKING:
    from reknit.analysis.tipping import TippingPoint

BLUE, RED, GREY = "#1f5fa8", "#b3401d", "#555555"


def draw(result: "TippingPoint") -> Figure:
    table, ratio = result.table, result.baseline.ratio
    names = [ratio, f"{ratio}_low", f"{ratio}_high"] if ratio else ["estimate", "low", "high"]
    estimate, low, high = (table[name] for name in names)
    figure = Figure(figsize=(7, 4.4), dpi=150, layout="constrained")
    axes = figure.subplots()
    interval = f"{100 * result.level:g}% interval"
    axes.fill_between(table.index, low, high, color=BLUE, alpha=0.15, linewidth=0, label=interval)
    axes.plot(estimate, color=BLUE)
    same = table["conclusion"] == table["conclusion"].loc[0.0]
    axes.plot(estimate[same], "o", color=BLUE, label="Conclusion holds")
    if not same.all():
        axes.plot(estimate[~same], "o", color=RED, markerfacecolor="white", label="It changes")
    axes.axhline(1 if ratio else 0, color=GREY, linewidth=1, label="No effect")
    for delta in (result.below, result.above):
        if delta is not None:
            axes.axvline(
                delta, color=RED, linestyle="--", linewidth=1, label=f"Tips at {delta:+.3g}"
            )
    if ratio:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(_PlainMinor(minor_thresholds=(2, 0.5)))
    measure = (ratio or "coefficient").replace("_", " ").capitalize()
    axes.set_xlabel(fill(f"Delta, {result.shift}", 80), parse_math=False)
    axes.set_ylabel(fill(f"{measure} of {result.term}", 45), parse_math=False)
    axes.set_title(fill(result.summary(), 70), loc="left", fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=6, frameon=False, fontsize=8)
    return figure


class _PlainMinor(LogFormatter):
    """Labels the ticks that Matplotlib would, as 0.6 and not as 6e-01."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"
