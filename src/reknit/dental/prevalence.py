"""The prevalence of periodontitis, from charts with gaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from reknit.analysis.pooling import ONE_TABLE, pool
from reknit.dental import cases
from reknit.dental.chart import Chart
from reknit.dental.protocols import look_partial, with_all_rows
from reknit.dental.structure import chart_of
from reknit.errors import ReknitError
from reknit.imputers.imputer import Imputer
from reknit.settings import check_level
from reknit.table.frames import Table, as_frame
from reknit.table.patients import first_rows
from reknit.table.plan import Plan


@dataclass(frozen=True)
class Prevalence:
    """The result of `prevalence`. Patients with no teeth have no category, and are not counted.

    Attributes
    ----------
    patients
        Each patient's probability of each category, indexed like their first row in the table.
    cohort
        For each category, and for "any" periodontitis: prevalence, std_error, low, high and fmi.
    """

    patients: pd.DataFrame
    cohort: pd.DataFrame


def prevalence(imputer: Imputer, table: Table, m: int = 20, *, level: float = 0.95) -> Prevalence:
    """Classify `m` drawn completions of each chart by the CDC/AAP definitions, and pool them.

    An imputer that is not fitted yet is fitted on `table`. The patients count as a simple random
    sample.
    """
    check_level(level)
    if m == 1:
        raise ReknitError(ONE_TABLE)
    frame = as_frame(table)
    fitted = hasattr(imputer, "plan_")
    plan = imputer.plan_ if fitted else imputer.make_plan(frame)
    if (chart := chart_of(plan.structure)) is None:
        raise ReknitError(
            "This table is not a periodontal chart: no columns are named like `pd_16_mb`. Describe "
            "it under [chart] in a schema."
        )
    cases.check_full_mouth(chart)
    frame, labels = with_all_rows(frame, chart), frame.index
    _refuse_unknown_presence(plan, chart, frame)
    categories = np.array(
        [
            cases.classify(chart, chart.arrange(frame, plan.encode(drawn)))
            for drawn in (imputer if fitted else imputer.fit(table)).iter_samples(frame, m)
        ]
    )
    dentate = categories[0] != cases.NO_TEETH
    if dentate.sum() < 2:
        raise ReknitError("A prevalence needs at least two patients with teeth. Check the chart.")
    member = categories[..., None] == np.arange(len(cases.CATEGORIES))
    patients = pd.DataFrame(
        np.where(dentate[:, None], member.mean(0), np.nan),
        index=labels[first_rows(chart.rows(frame).patient)],
        columns=list(cases.CATEGORIES),
    )
    shares = pd.DataFrame(member[:, dentate].mean(1), columns=list(cases.CATEGORIES))
    return Prevalence(
        patients, _pool_shares(shares.assign(any=1 - shares["none"]), dentate.sum(), level)
    )


def _refuse_unknown_presence(plan: Plan, chart: Chart, frame: pd.DataFrame) -> None:
    """Taking unexamined teeth for absent ones would give a partial examination's low prevalence."""
    gaps = np.isnan(plan.encode(frame))
    present = chart.present(frame, chart.rows(frame), dict(zip(plan.names, ~gaps.T, strict=True)))
    if (n_partial := look_partial(present).sum()) >= max(2, len(present) / 50):
        raise ReknitError(
            f"{n_partial} patients seem to have had only some teeth examined, and nothing says "
            'which others are there. Add columns such as `present_16`, or set present = "all" '
            "under [chart] in a schema."
        )


def _pool_shares(shares: pd.DataFrame, n_patients: int, level: float) -> pd.DataFrame:
    """Rubin's rules, with Wilson's interval at the effective sample size, to stay within 0..1."""
    # Half a case keeps the variance above zero where no draw has any.
    steadied = shares.clip(0.5 / n_patients, 1 - 0.5 / n_patients)
    variances = steadied * (1 - steadied) / n_patients
    pooled = pool(shares, variances, n_patients - 1, level=level)
    share, size = pooled["estimate"], n_patients * variances.mean() / pooled["std_error"] ** 2
    pull = stats.t.ppf((1 + level) / 2, pooled["df"]) ** 2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    # Wilson's interval stops just short of 0 where a few draws have a case, and most have none.
    ends = {
        "low": (centre - half).clip(0, 1).where(shares.min() > 0, 0),
        "high": (centre + half).clip(0, 1).where(shares.max() < 1, 1),
    }
    result = pd.DataFrame(
        {"prevalence": share, "std_error": pooled["std_error"], **ends, "fmi": pooled["fmi"]}
    )
    return result.rename_axis("category")
