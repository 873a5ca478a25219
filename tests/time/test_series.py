"""Best guesses over time, live use, and the same results in batches and from a saved model."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import reknit
from reknit import Imputer, ReknitError
from reknit.studies.vitals_cohort import vitals_cohort

NAMES = ["heart_rate", "systolic", "diastolic", "mean_pressure"]
TRUTH = vitals_cohort(48 * 40)[["stay_id", "hour", "sex", *NAMES, "on_oxygen"]]
HIDDEN = TRUTH[NAMES].notna() & (np.random.default_rng(0).random((len(TRUTH), 4)) < 0.1)
TABLE = TRUTH.assign(**TRUTH[NAMES].mask(HIDDEN), sex=TRUTH.sex.mask(TRUTH.stay_id < 1004))
SMALL = TABLE.loc[TABLE.hour < 6, ["stay_id", "hour", "sex", "heart_rate"]]


@pytest.fixture(scope="module")
def imputer():
    return Imputer().fit(TABLE)


def test_guesses_beat_a_straight_line_and_intervals_cover(imputer):
    own, line = (
        (filled[NAMES] - TRUTH[NAMES]).abs().to_numpy()[HIDDEN].mean()
        for filled in (imputer.transform(TABLE), Imputer("interpolate").fit_transform(TABLE))
    )
    assert own < 0.85 * line
    low, high = (ends[NAMES] for ends in imputer.interval(TABLE))
    assert 0.85 < ((low <= TRUTH[NAMES]) & (high >= TRUTH[NAMES])).to_numpy()[HIDDEN].mean() < 0.97
    assert imputer.quality_.loc["on_oxygen", "ratio"] < 0.6


def test_a_jump_unlike_any_in_training_gives_no_wild_guess(imputer):
    stay = TABLE[:48].assign(heart_rate=np.nan, systolic=np.nan, mean_pressure=np.nan)
    stay.loc[[10, 12, 14], NAMES] = TRUTH[NAMES].quantile([0, 1, 0]).to_numpy()
    least, most = TRUTH[NAMES].min(), TRUTH[NAMES].max()
    for filled in (imputer.transform(stay), *imputer.interval(stay)):
        places = (filled[NAMES] - least) / (most - least)
        assert ((places > -0.05) & (places < 1.05)).all(axis=None)


def test_neither_the_order_of_rows_nor_other_patients_change_a_guess(imputer):
    whole = imputer.transform(TABLE)
    assert whole.notna().all(axis=None)
    assert imputer.transform(TABLE.sample(frac=1, random_state=0)).sort_index().equals(whole)
    assert imputer.transform(TABLE[96:144]).equals(whole[96:144])
    assert imputer.transform(TABLE[:1].assign(hour=np.nan))[NAMES].notna().all(axis=None)
    assert imputer.transform(TABLE[:0]).empty


def test_batches_dask_and_a_saved_model_give_the_same_draws(imputer, tmp_path):
    (whole,) = imputer.sample(TABLE, 1)
    assert whole.notna().all(axis=None)
    assert whole.groupby("stay_id").sex.nunique().max() == 1
    assert imputer.sample(TABLE[96:240], 1, first_row=96)[0].equals(whole[96:240])
    (lazy,) = imputer.sample(dd.from_pandas(TABLE, npartitions=3), 1)
    assert lazy.compute()[NAMES].equals(whole[NAMES])
    imputer.save(tmp_path / "model")
    for again in (reknit.load(tmp_path / "model"), pickle.loads(pickle.dumps(imputer))):
        assert again.sample(TABLE, 1)[0].equals(whole)
        assert again.transform(TABLE).equals(imputer.transform(TABLE))


@pytest.mark.parametrize("method", ["auto", "interpolate", "linear"])
def test_with_past_only_a_later_row_changes_no_earlier_fill(method):
    imputer = Imputer(method, {"past_only": True}, rounding=False).fit(SMALL)
    later = SMALL.hour >= 3
    changed = SMALL.assign(heart_rate=SMALL.heart_rate + 9 * later)
    changed.loc[later & SMALL.sex.isna(), "sex"] = "female"
    before, after = imputer.transform(SMALL), imputer.transform(changed)
    assert before[~later].equals(after[~later])
    pd.testing.assert_frame_equal(imputer.transform(SMALL[~later]), before[~later])
    assert (before != after).heart_rate[later & SMALL.heart_rate.isna()].any()


def test_the_two_customary_methods():
    table = pd.DataFrame({"id": [1, 1, 1, 1, 2, 2], "day": [10, 0, 2, 11, 0, 1]})
    table["level"] = [6.5, 1.5, np.nan, np.nan, np.nan, 4.0]
    schema = {"group": "id", "time": "day", "columns": {"level": {"kind": "continuous"}}}
    for method, filled in (("interpolate", [2.5, 6.5, 4]), ("carry-forward", [1.5, 6.5, 4])):
        assert Imputer(method, schema).fit_transform(table).level[2:5].tolist() == filled
    with pytest.raises(ReknitError, match="over time"):
        Imputer("interpolate").fit(table[["level"]])


def test_missed_visits_get_rows_with_the_patients_fixed_values():
    short = SMALL.drop([50, 290, 291])
    longer = reknit.add_visits(short)
    assert longer[: len(short)].equals(short)
    added, dropped = longer[len(short) :], SMALL.loc[[50, 290, 291]]
    assert added.heart_rate.isna().all()
    assert added.iloc[:, :3].set_axis(dropped.index).equals(dropped.iloc[:, :3])
    assert len(reknit.add_visits(pl.from_pandas(short))) == len(SMALL)
    with pytest.raises(ReknitError, match="no schedule"):
        reknit.add_visits(short.assign(hour=short.hour + short.stay_id / 2000))
