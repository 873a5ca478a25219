import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from reknit import Imputer
from reknit.cli.main import app

RNG = np.random.default_rng(0)
TRUE = np.exp(RNG.normal(size=150))
TYPED = np.select([TRUE < 0.5, TRUE > 4], ["<0.5", ">4"], TRUE.round(1).astype(str))
TABLE = pd.DataFrame({"age": RNG.integers(20, 80, 150), "crp": TYPED}).assign(
    crp=lambda table: table.crp.mask(table.index < 10)
)
BELOW, ABOVE = TABLE.crp == "<0.5", TABLE.crp == ">4"


@pytest.mark.parametrize("method", ["auto", "mice"])
def test_limits_stay_in_a_filled_table_and_are_drawn_beyond_in_imputations(method):
    imputer = Imputer(method).fit(TABLE)
    assert imputer.transform(TABLE).crp[10:].equals(TABLE.crp[10:])
    first, second = (table.crp for table in imputer.sample(TABLE, 2))
    assert first.astype(float)[BELOW].between(0, 0.5, "neither").all()
    assert (first.astype(float)[ABOVE] > 4).all()
    assert not first[BELOW].equals(second[BELOW])
    measured = TABLE.crp.notna() & ~BELOW & ~ABOVE
    assert first[measured].equals(TABLE.crp[measured])
    assert imputer.sample(TABLE[70:], 1, first_row=70)[0].crp.equals(first[70:])


def test_a_patient_s_one_limit_is_one_draw_in_all_rows():
    long = TABLE.assign(id=TABLE.index).loc[TABLE.index.repeat(3)].reset_index(drop=True)
    long["crp"] = long.crp.mask(long.index % 3 == 2)
    drawn = Imputer("mice", {"group": "id"}).fit(long).sample(long, 1)[0]
    by_patient = drawn.crp.astype(float).groupby(drawn.id)
    assert by_patient.nunique().max() == 1
    assert by_patient.max()[BELOW].max() < 0.5


def test_the_cells_file_of_a_stack_lists_the_limits(tmp_path):
    TABLE.to_csv(tmp_path / "in.csv", index=False)
    options = ["-o", str(tmp_path / "stack.csv"), "--imputations", "2", "--method", "mice"]
    assert CliRunner().invoke(app, ["impute", str(tmp_path / "in.csv"), *options]).exit_code == 0
    cells = pd.read_csv(tmp_path / "stack.cells.csv").query("status == 'drawn'")
    assert list(cells.row - 1) == list(TABLE.index[BELOW | ABOVE])
    assert set(cells.reason[cells.original == "<0.5"]) == {"drawn below its limit"}
    stack = pd.read_csv(tmp_path / "stack.csv")
    assert stack.crp[stack[".imp"] > 0].astype(float).notna().all()
