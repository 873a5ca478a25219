"""The CDC/AAP case definitions for surveillance of periodontitis (Eke et al. 2012)."""

import numpy as np

from reknit.arrays import Floats, Ints
from reknit.dental.chart import Chart
from reknit.dental.teeth import INTERPROXIMAL, TEETH
from reknit.errors import ReknitError

CATEGORIES = ("none", "mild", "moderate", "severe")
NO_TEETH = -1


def check_full_mouth(chart: Chart) -> None:
    """On fewer teeth or sites, the definitions miss most cases."""
    has_sites = all(
        set(INTERPROXIMAL) <= set(chart.sites.get(m, ())) for m in ("depth", "attachment")
    )
    if not has_sites or not set(TEETH) <= set(chart.teeth):
        raise ReknitError(
            "The case definitions need depth and attachment at the four interproximal sites of 28 "
            "teeth, and some of those are recorded in nobody. Add a sample of full-mouth charts to "
            "the table, or use a model that was fitted on one."
        )


def classify(chart: Chart, mouths: dict[str, Floats]) -> Ints:
    """Each patient's position in `CATEGORIES`, or `NO_TEETH`. `mouths` is from `Chart.arrange`."""

    def worst(measurement: str) -> Floats:
        sites = [chart.sites[measurement].index(site) for site in INTERPROXIMAL]
        return np.fmax.reduce(mouths[measurement][:, np.subtract(TEETH, 1)][..., sites], 2)

    depth, attachment = worst("depth"), worst("attachment")

    def teeth_with(values: Floats, millimetres: int) -> Ints:
        return (values >= millimetres).sum(1)

    deep = teeth_with(depth, 5)
    conditions = [
        np.isnan(depth).all(1) & np.isnan(attachment).all(1),
        (teeth_with(attachment, 6) >= 2) & (deep >= 1),
        (teeth_with(attachment, 4) >= 2) | (deep >= 2),
        (teeth_with(attachment, 3) >= 2) & ((teeth_with(depth, 4) >= 2) | (deep >= 1)),
    ]
    return np.select(conditions, [NO_TEETH, 3, 2, 1], 0)
