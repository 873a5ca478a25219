"""A sheet of images side by side: original, damaged, reconstructed and uncertainty."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.typing import NDArray

from reknit.arrays import Floats, Mask
from reknit.atomic import staged

Images = Sequence[NDArray[Any]]  # each (height, width, channels)

MOST_IMAGES = 10
GAP_COLOUR = "#56B4E9"
DOTS_PER_INCH = 130


def save_sheet(
    path: Path,
    gaps: Sequence[Mask],
    filled: Images,
    original: Images | None,
    interval: Sequence[Images],
) -> None:
    figure = draw_sheet(gaps, {"Reconstructed": filled}, original, interval)
    with staged(path) as (draft,):
        figure.savefig(draft, format="png", dpi=DOTS_PER_INCH)


def draw_sheet(
    gaps: Sequence[Mask],
    fills: Mapping[str, Images],
    original: Images | None,
    interval: Sequence[Images],
) -> Figure:
    """One column for each of the first images with a gap. `interval` is (low, high), or empty."""
    shown = list(islice((place for place, mask in enumerate(gaps) if mask.any()), MOST_IMAGES))
    filled = next(iter(fills.values()))
    rows = {**({"Original": original} if original else {}), "Damaged": filled, **fills}
    labels = [*rows, *(["Uncertainty"] if interval else [])]
    inches = float(np.clip(max(filled[shown[0]].shape[:2]) / DOTS_PER_INCH, 1.1, 4))
    size = (inches * len(shown) + 1.3, inches * len(labels) + 0.3)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(len(labels), len(shown), squeeze=False)
    for column, place in zip(panels.T, shown, strict=True):
        black, white = float(filled[place].min()), float(filled[place].max())
        for panel, (label, images) in zip(column, rows.items(), strict=False):
            picture = _as_colours(images[place], black, white)
            if label == "Damaged":
                picture[gaps[place].any(2)] = to_rgb(GAP_COLOUR)
            panel.imshow(picture)
    if interval:
        low, high = interval
        widths = [np.subtract(high[place], low[place], dtype=float).mean(2) for place in shown]
        widest = max(width.max() for width in widths) or 1
        for panel, width in zip(panels[-1], widths, strict=True):
            heat = panel.imshow(width, cmap="magma", vmin=0, vmax=widest)
        figure.colorbar(heat, cax=panels[-1, -1].inset_axes((1.06, 0, 0.06, 1)), label="90% width")
    for panel in panels.flat:
        panel.set(xticks=[], yticks=[])
    for panel, label in zip(panels[:, 0], labels, strict=True):
        panel.set_ylabel(label, fontsize=9)
    figure.supxlabel("Missing pixels are blue in the damaged row.", fontsize=9)
    return figure


def _as_colours(image: NDArray[Any], black: float, white: float) -> Floats:
    """Three channels show as red, green and blue. Any other number shows as their mean, in grey."""
    values = np.nan_to_num((image.astype(float) - black) / (white - black or 1)).clip(0, 1)
    return values if image.shape[2] == 3 else values.mean(2, keepdims=True).repeat(3, 2)
