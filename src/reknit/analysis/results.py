"""A pooled regression, with its joint tests and contrasts."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from reknit.analysis.pooling import joint_test, rubin
from reknit.arrays import Floats
from reknit.errors import ReknitError, nearest

# By family, what the exponential of a coefficient is.
RATIOS = {
    "logistic": "odds_ratio",
    "ordinal": "odds_ratio",
    "multinomial": "odds_ratio",
    "poisson": "rate_ratio",
    "quasipoisson": "rate_ratio",
    "cox": "hazard_ratio",
}
_PART = r"\s*(?P<sign>[-+]?)\s*(?:(?P<size>\d*\.?\d+)\s*\*\s*)?"


@dataclass(frozen=True)
class PooledRegression:
    """A pooled table, and what a reader needs to know about it.

    Attributes
    ----------
    table
        As from `reknit.pool`. Families other than linear add their ratio, as in `odds_ratio`,
        `odds_ratio_low` and `odds_ratio_high`.
    outcome
        What was modelled, such as "smoker = yes".
    rows
        The fewest and the most rows analysed in one imputation.
    references
        For each label, the level that the others are compared with.
    notes
        Sentences on rows left out, too few imputations, and intervals that may be too narrow.
    errors
        Where the standard errors come from, unless that is the model itself.
    variances
        A mixed model's variances and covariances, averaged over the imputations.
    terms
        The coefficients of each of the formula's terms.
    estimates, within
        Each imputation's coefficients, and their mean covariance within imputations.
    """

    table: pd.DataFrame
    family: str
    outcome: str
    m: int
    rows: tuple[int, int]
    references: dict[str, str]
    notes: tuple[str, ...]
    level: float
    errors: str
    variances: dict[str, float]
    terms: dict[str, list[str]] = field(repr=False)
    estimates: Floats = field(repr=False)
    within: Floats = field(repr=False)

    @property
    def ratio(self) -> str | None:
        return RATIOS.get(self.family)

    @property
    def title(self) -> str:
        model = "mixed model" if self.variances else "regression"
        return f"{self.family.capitalize()} {model} of {self.outcome}"

    @property
    def covariance(self) -> pd.DataFrame:
        """The coefficients' total covariance, by Rubin's rules."""
        total = self.within + (1 + 1 / self.m) * np.cov(self.estimates.T)
        return pd.DataFrame(total, self.table.index, self.table.index)

    @property
    def tests(self) -> pd.DataFrame:
        """The joint test of each term that has several coefficients."""
        tested = {term: self.test(term) for term, own in self.terms.items() if len(own) > 1}
        columns = ["statistic", "df1", "df2", "p", "riv"]
        return pd.DataFrame(tested.values(), pd.Index(tested, name="term"), columns)

    def test(self, *terms: str) -> "pd.Series[float]":
        """Test that all coefficients of these terms are 0, by the D1 statistic.

        Returns the F statistic, df1, df2, p, and riv, the relative increase in variance.
        """
        spelt = {_bare(term): own for term, own in self.terms.items()}
        places = self._places(name for term in terms for name in spelt.get(_bare(term), [term]))
        places = sorted(set(places))
        df_complete = self.table["df_complete"].iloc[places].min()
        return joint_test(
            self.estimates[:, places], self.within[np.ix_(places, places)], df_complete
        )

    def contrast(self, *contrasts: str | Mapping[str, float]) -> pd.DataFrame:
        """Pool sums of coefficients, each as "arm[T.b] + 4 * arm[T.b]:week" or as a dict."""
        weights, names = np.zeros((len(contrasts), len(self.table))), []
        for own, contrast in zip(weights, contrasts, strict=True):
            parts = self._parts(contrast) if isinstance(contrast, str) else list(contrast.items())
            np.add.at(own, self._places(name for name, _ in parts), [size for _, size in parts])
            written = " + ".join(f"{size:g} * {name}" for name, size in parts)
            names.append(contrast if isinstance(contrast, str) else written)
        degrees = np.where(weights != 0, self.table["df_complete"], np.inf).min(1)
        variances = np.einsum("ci,ij,cj->c", weights, self.within, weights)
        table = rubin(
            pd.DataFrame(self.estimates @ weights.T, columns=names), variances, degrees, self.level
        )
        return with_ratios(table, self.ratio).rename_axis("contrast")

    def _parts(self, text: str) -> list[tuple[str, float]]:
        """Names hold signs and spaces themselves, so the longest that fits is taken."""
        names = sorted(map(_bare, self.table.index), key=len, reverse=True)
        part = re.compile(rf"{_PART}(?P<name>{'|'.join(map(re.escape, names))})(?=[-+]|$)")
        parts, rest = [], _bare(text)
        while rest or not parts:
            if not (found := part.match(rest)):
                hint = nearest(rest.lstrip("+-"), self.table.index)
                raise ReknitError(f"The contrast {text!r} is not a sum of coefficients. {hint}")
            parts.append((found["name"], float(found["sign"] + (found["size"] or "1"))))
            rest = rest[found.end() :]
        return parts

    def _places(self, names: Iterable[str]) -> list[int]:
        known, places = list(map(_bare, self.table.index)), []
        for name in names:
            if _bare(name) not in known:
                hint = nearest(name, [*self.terms, *self.table.index])
                raise ReknitError(f"The model has no term {name!r}. {hint}")
            places.append(known.index(_bare(name)))
        if not places:
            raise ReknitError("Name at least one of the model's terms.")
        return places


def _bare(name: str) -> str:
    return name.replace(" ", "")


def with_ratios(table: pd.DataFrame, ratio: str | None, n_thresholds: int = 0) -> pd.DataFrame:
    """An ordinal model's thresholds, which come last, are no ratios."""
    if ratio:
        with np.errstate(over="ignore"):
            ends = np.exp(table[["estimate", "low", "high"]].to_numpy())
        ends[len(ends) - n_thresholds :] = np.nan
        table[[ratio, f"{ratio}_low", f"{ratio}_high"]] = ends
    return table
