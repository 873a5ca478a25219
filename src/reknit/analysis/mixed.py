"""Linear mixed models, fitted by REML, and the degrees of freedom of their terms."""

from itertools import combinations_with_replacement

import numpy as np
from statsmodels.regression.mixed_linear_model import MixedLM

from reknit.analysis.matrices import INTERCEPT, Rows
from reknit.analysis.pooling import between_within_df
from reknit.analysis.survey import sums_by
from reknit.arrays import Floats
from reknit.errors import ReknitError
from reknit.table.formulas import AnalysisModel


def fit_mixed(
    model: AnalysisModel, rows: Rows
) -> tuple[Floats, Floats, Floats, float, dict[str, float]]:
    """The parts of a `Fit`."""
    (effects,), x, groups = model.random, rows.predictors, rows.sample.units
    n_groups, width = groups.max() + 1, rows.random.shape[1]
    if n_groups < 3 or len(x) <= n_groups * width:
        raise ReknitError(
            f"{len(x):,} rows in {n_groups:,} groups of {effects.group!r} are too few for its "
            "random effects. Remove one."
        )
    # The optimiser needs unrelated effects of unit size, which a year and an intercept are not.
    z, to_given = np.linalg.qr(rows.random)
    z, to_given = z * len(z) ** 0.5, np.linalg.inv(to_given) * len(z) ** 0.5
    values = rows.outcome[:, 0] - rows.offset
    result = MixedLM(values, x, groups, z).fit(method=["bfgs", "powell"], gtol=1e-6)
    if not result.converged:
        raise ReknitError("the mixed model did not converge. Remove a random slope.")
    # The covariance given the variances, as in lme4. statsmodels' own fails where one of them is 0.
    relative = np.asarray(result.cov_re_unscaled)
    zz, zx = (
        np.stack([sums_by(groups, own[:, None] * m, n_groups) for own in z.T], 1) for m in (z, x)
    )
    explained = relative @ np.linalg.solve(np.eye(width) + zz @ relative, zx)
    covariance = result.scale * np.linalg.inv(x.T @ x - np.einsum("gqi,gqj->ij", zx, explained))

    names = [INTERCEPT] * effects.intercept + [n for term in effects.slopes for n in term.names]
    spread = to_given @ np.asarray(result.cov_re) @ to_given.T
    variances = {
        f"{names[i]}{f', {names[j]}' * (i != j)} | {effects.group}": float(spread[i, j])
        for i, j in combinations_with_replacement(range(width), 2)
    }
    df = between_within_df(x, z, groups)
    return result.fe_params, covariance, df, 1.0, variances | {"Residual": float(result.scale)}
