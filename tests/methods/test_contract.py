"""What every method promises, whatever its accuracy."""

import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from tables import clinic, with_gaps

import reknit
from reknit.imputers.methods import METHODS, make_method

SHORT = {
    "dae-emergency": {"max_steps": 60, "n_units": 16},
    "lstm-dae": {"max_steps": 8, "n_units": 8},
    "missforest": {"n_estimators": 4, "max_iter": 2},
    "mice": {"n_imputations": 2, "n_cycles": 2},
    "iterative": {"max_iter": 3},
}
HOLD_PATIENT_DATA = {"knn", "tree", "mice", "missforest"}
UNCERTAIN = {"auto", "mice"}
GAPPY = with_gaps(clinic(120), keep=("patient_id", "age"))
NEW = with_gaps(clinic(30, seed=1), 0.3, seed=1)

pytestmark = pytest.mark.parametrize("name", [n for n in METHODS if not make_method(n).reads_time])


def make(name, **options):
    return reknit.Imputer(type(make_method(name))(**SHORT.get(name, {})), **options)


@functools.cache
def fitted(name):
    return make(name).fit(GAPPY)


def assert_completes(table, filled):
    assert filled.notna().all().all()
    pd.testing.assert_frame_equal(filled.mask(table.isna()), table)


def test_fills_every_gap_with_a_valid_value_and_keeps_the_rest(name):
    filled = fitted(name).transform(GAPPY)
    assert_completes(GAPPY, filled)
    assert fitted(name).method_.name == name
    assert set(filled.ward) == {"north", "east", "south"}
    assert set(filled.stage) <= {0, 1, 2, 3}
    assert (filled.sbp % 1 == 0).all()


def test_fills_new_rows_one_by_one_as_together(name):
    mixed = pd.concat([NEW, GAPPY[:5]], ignore_index=True)
    together = fitted(name).transform(mixed)
    assert NEW.age.isna().any()  # a column without gaps at fit
    assert_completes(mixed, together)
    apart = [fitted(name).transform(mixed[rows]) for rows in np.s_[:1, 1:31, 31:]]
    pd.testing.assert_frame_equal(pd.concat(apart), together)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame.convert_dtypes, lambda t: t.convert_dtypes(dtype_backend="pyarrow")],
    ids=["nullable", "arrow"],
)
def test_keeps_pandas_dtypes(name, convert):
    table = convert(NEW)
    filled = fitted(name).transform(table)
    assert filled.dtypes.equals(table.dtypes)
    assert filled.to_numpy().tolist() == fitted(name).transform(NEW).to_numpy().tolist()


def test_takes_polars_and_arrays(name):
    expected = fitted(name).transform(NEW).to_numpy().tolist()
    table = pl.from_pandas(NEW)
    filled = fitted(name).transform(table)
    assert filled.schema == table.schema
    assert list(map(list, filled.rows())) == expected
    assert fitted(name).transform(NEW.to_numpy()).tolist() == expected


def test_a_seed_fixes_the_result_and_no_global_generator_moves(name):
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    again = make(name).fit(GAPPY).transform(NEW)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert (np.random.get_state()[1] == before[1]).all()  # noqa: NPY002
    pd.testing.assert_frame_equal(again, fitted(name).transform(NEW))
    pd.testing.assert_frame_equal(again, pickle.loads(pickle.dumps(fitted(name))).transform(NEW))


def test_saves_unless_it_holds_patient_data(name, tmp_path):
    path = tmp_path / "model.reknit"
    if name in HOLD_PATIENT_DATA:
        with pytest.raises(reknit.ReknitError, match="cannot be saved"):
            fitted(name).save(path)
        assert not path.exists()
    else:
        fitted(name).save(path)
        pd.testing.assert_frame_equal(reknit.load(path).transform(NEW), fitted(name).transform(NEW))


def test_gives_draws_and_intervals_or_says_that_it_cannot(name):
    imputer = fitted(name)
    if name not in UNCERTAIN:
        for ask in (imputer.sample, imputer.interval):
            with pytest.raises(reknit.ReknitError, match="best guesses, but no"):
                ask(NEW)
        return
    draws = imputer.sample(NEW, m=3)
    assert_completes(NEW, draws[2])
    assert not draws[0].equals(draws[1])
    pd.testing.assert_frame_equal(imputer.sample(NEW[10:], m=2, first_row=10)[1], draws[1][10:])
    low, high = imputer.interval(NEW)
    assert (low.sbp < high.sbp)[NEW.sbp.isna()].all()


def test_reports_its_quality(name):
    quality = fitted(name).quality_
    assert list(quality.index) == list(GAPPY.columns[1:])
    assert np.isfinite(quality.error["sbp"])


def _many_levels():
    codes = np.r_[np.arange(2000), np.arange(200) % 5]
    table = pd.DataFrame({"code": [f"c{code}" for code in codes], "x": np.sin(codes)})
    return with_gaps(table, 0.01)


AWKWARD = {
    "one column": lambda: pd.DataFrame({"x": [1.5, np.nan, 2.5, 4.0, np.nan, 3.0]}),
    "three rows": lambda: pd.DataFrame(
        {"x": [1.5, np.nan, 2.5], "y": [np.nan, 7.0, 7.0], "z": ["a", "b", None]}
    ),
    "an empty row": lambda: clinic(25).iloc[:, 1:].reindex(range(26)),
    "more columns than rows": lambda: with_gaps(
        pd.DataFrame(np.random.default_rng(0).normal(size=(8, 12)))
    ),
    "2,000 levels": _many_levels,
}


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.usefixtures("brief_fit")
def test_survives_awkward_tables(name, case):
    table = AWKWARD[case]()
    schema = {"columns": {"code": {"kind": "nominal"}}} if "code" in table else None
    assert_completes(table, make(name, schema=schema, fill_anyway=True).fit_transform(table))
