"""Choose between the paper's two experiments."""

import os

from reknit.files import read
from reknit.studies.output import Findings, Printable
from reknit.studies.periodontal.real_data import validate
from reknit.studies.periodontal.simulation import reproduce

N_SEEDS, QUICK_SEEDS = 10, 2
N_SPLITS, QUICK_SPLITS = 3, 1


def run(
    folder: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    quick: bool = False,
    seed: int = 0,
) -> Printable:
    """The paper's simulated cohort, or with `data` its protocol for real patients."""
    table = None if data is None else read(data)
    findings = Findings(folder, "Periodontal records")
    if table is None:
        count = QUICK_SEEDS if quick else N_SEEDS
        reproduce(findings, [(seed + number) % 2**32 for number in range(count)])
    else:
        validate(findings, table, QUICK_SPLITS if quick else N_SPLITS, seed)
    return findings.finish()
