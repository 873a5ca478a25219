"""Where the gaps lie: by band of rows, and by pattern."""

from typing import Any

import numpy as np

from reknit.reporting.summary.disclosure import FEWEST_PATIENTS, patients_per
from reknit.reporting.summary.predictors import gap_predictors
from reknit.reporting.summary.sample import Sample

MOST_COLUMNS = 500
MOST_BANDS = 40
MOST_PATTERNS = 8


def describe_gaps(sample: Sample) -> dict[str, Any]:
    """Each list of shares or flags runs over `columns`, which are those with gaps."""
    counts = np.count_nonzero(sample.fates, axis=0)
    gappiest = np.argsort(-counts, kind="stable")[:MOST_COLUMNS]
    positions = np.sort(gappiest[counts[gappiest] > 0])
    return {
        "columns": [sample.view.plan.names[position] for position in positions],
        "bands": _bands(sample, positions),
        **_patterns(sample, positions),
        **gap_predictors(sample, positions),
    }


def _bands(sample: Sample, positions: Any) -> list[Any]:
    """For runs of patients in the table's order, the share of each column's cells that are gaps."""
    n_patients = int(sample.patients.max()) + 1
    n_bands = min(MOST_BANDS, n_patients // (2 * FEWEST_PATIENTS))
    band, gaps = sample.patients * n_bands // n_patients, sample.fates[:, positions] > 0
    return [np.ceil(100 * gaps[band == number].mean(0)) / 100 for number in range(n_bands)]


def _patterns(sample: Sample, positions: Any) -> dict[str, Any]:
    if not len(positions):
        return {"patterns": [], "n_patterns": 1}
    gaps = sample.fates[:, positions] > 0
    _, first, pattern, counts = np.unique(
        np.packbits(gaps, axis=1),
        return_index=True,
        return_inverse=True,
        return_counts=True,
        axis=0,
    )
    shared = patients_per(pattern.ravel(), sample.patients, len(counts)) >= FEWEST_PATIENTS
    commonest = [place for place in np.argsort(-counts, kind="stable") if shared[place]]
    return {
        "patterns": [
            {"share": counts[place] / len(gaps), "gaps": gaps[first[place]].astype(int)}
            for place in commonest[:MOST_PATTERNS]
        ],
        "n_patterns": len(counts),
    }
