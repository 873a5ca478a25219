"""A patient has one sex and one birth date, and nothing is measured after their death."""

import numpy as np
import pandas as pd
import pytest

import reknit
from reknit import Imputer

RNG = np.random.default_rng(0)
PATIENT, VISIT = np.divmod(np.arange(400), 5)
DEATH = np.where(np.arange(80) % 4 == 0, RNG.integers(1, 5, 80), np.nan)  # just before this visit
DEAD = DEATH[PATIENT] <= VISIT
LOST = (RNG.random(400) < 0.1) & (VISIT > 0)
LONG = pd.DataFrame(
    {"patient_id": PATIENT, "visit": VISIT, "fev": RNG.normal(3, 0.5, 400).round(2)}
)
LONG["fev"] = LONG.fev.mask(DEAD | LOST)
START = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(300, size=80), "D")
DAYS = DEATH * 365 - RNG.integers(1, 360, 80)


def fill(table, schema=None):
    return Imputer("mean", schema).fit_transform(table)


@pytest.mark.parametrize(
    "record",
    [
        {"status": np.where(DEAD, "dead", "alive")},
        {"died": np.where(DEATH[PATIENT] < VISIT, np.nan, DEAD)},
        {"days_to_death": DAYS[PATIENT]},
        {"died": ~np.isnan(DAYS[PATIENT]), "futime": np.nan_to_num(DAYS, nan=1500)[PATIENT]},
        {
            "visit": START[PATIENT] + pd.to_timedelta(VISIT * 365, "D"),
            "death_date": (START + pd.to_timedelta(DAYS, "D"))[PATIENT].where(VISIT == 0),
        },
    ],
)
def test_nothing_is_filled_after_death_in_long_form(record):
    table = LONG.assign(**record)
    filled = fill(table)
    assert (filled.fev.isna() == DEAD).all()
    for name in {"days_to_death", "death_date"} & set(record):
        assert filled.loc[np.isnan(DEATH[PATIENT]), name].isna().all()


@pytest.mark.parametrize(
    "record",
    [
        {"death_year": DEATH},
        {"died": np.where(np.isnan(DAYS), "no", "yes"), "days": np.nan_to_num(DAYS, nan=1500)},
        {"died": 1 * ~np.isnan(DAYS), "days_to_death": DAYS},
        {f"dead_{year}": 1 * (year >= DEATH) for year in range(1, 5)},
    ],
)
def test_nothing_is_filled_after_death_in_wide_form(record):
    wide = LONG.pivot(index="patient_id", columns="visit", values="fev").add_prefix("fev_")
    table = wide.assign(**record)
    filled = fill(table)
    assert (filled[wide.columns].isna().to_numpy().ravel() == DEAD).all()
    assert filled[list(record)].isna().equals(table[list(record)].isna())


def test_a_baseline_value_is_filled_for_those_who_died_early():
    table = pd.DataFrame({"days": RNG.integers(1, 999, 300), "died": RNG.integers(2, size=300)})
    table["marker_1"] = pd.Series(RNG.normal(size=300)).mask(
        RNG.random(300) < 0.3 + 0.4 * table.died
    )
    assert fill(table).notna().all(axis=None)


def test_one_column_can_be_filled_after_death_anyway():
    table = LONG.assign(cost=LONG.fev**2, status=np.where(DEAD, "dead", "alive"))
    filled = Imputer("mean", fill_anyway="cost").fit_transform(table)
    assert filled.cost.notna().all()
    assert (filled.fev.isna() == DEAD).all()


def test_no_row_is_added_after_death():
    table = LONG.assign(days_to_death=DAYS[PATIENT])
    assert len(reknit.add_visits(table.dropna(subset="fev"))) == (~DEAD).sum()


def test_a_rule_that_settles_one_row_settles_the_patient():
    male = np.arange(80) % 3 > 0
    table = LONG.assign(sex=np.where(male, "m", "f")[PATIENT], fev=3 + RNG.random(400))
    table["pregnant"] = np.where(male[PATIENT] | (VISIT != 2), np.nan, PATIENT % 2)
    table["born"] = 1950.0 + PATIENT % 30
    table["year"] = table.born + 20 + VISIT + 0.5 * (PATIENT % 2)
    table.loc[PATIENT < 10, ["sex", "born"]] = np.nan
    rules = {"columns": {"pregnant": {"applies_if": "sex == 'f'"}}, "time": "visit"}
    filled = fill(table, rules | {"constraints": ["year - born >= 18"]})
    assert (filled.groupby("patient_id")[["sex", "born"]].nunique(dropna=False) == 1).all(axis=None)
    assert (filled.sex[~male[PATIENT]] == "f").all()
    assert (filled.year - filled.born >= 18).all()


def test_a_sex_that_is_recorded_once_holds_in_every_row():
    sex = np.where(np.arange(80) % 2, "m", "f")[PATIENT]
    assert (fill(LONG.assign(sex=pd.Series(sex).where(VISIT == 0))).sex == sex).all()
