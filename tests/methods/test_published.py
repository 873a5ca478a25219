"""The papers' autoencoders."""

import numpy as np
import pandas as pd
import pytest
import torch

import reknit
from reknit.imputers.methods.dae_emergency import DaeEmergency
from reknit.imputers.methods.lstm_dae import LstmDae


def twins(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(50, 150, n)
    return pd.DataFrame({"x": x, "twin": x + rng.normal(0, 2, n)})


@pytest.mark.parametrize("model", [DaeEmergency, LstmDae])
def test_emergency_models_learn_the_tables_own_gap_patterns(model):
    table, new = twins(400, 0), twins(100, 1)
    table.loc[150:, "twin"] = np.nan  # more incomplete rows than complete ones
    method = model(learning_rate=0.01, n_layers=0, n_units=16, max_steps=250)
    filled = reknit.Imputer(method).fit(table).transform(new.assign(twin=np.nan))
    assert (filled.twin - new.twin).std() < 0.25 * new.twin.std()


def test_emergency_models_learn_from_complete_rows_only():
    table = twins(200, 0)
    table.loc[100:, "twin"] = np.nan
    shuffled = table.assign(x=np.r_[table.x[:100], table.x[100:][::-1]])
    first, second = (reknit.Imputer(DaeEmergency(max_steps=20)).fit(t) for t in (table, shuffled))
    assert first.history_.training == pytest.approx(second.history_.training)


def test_softmax_rows_sum_to_one_also_after_loading(tmp_path):
    method = DaeEmergency(output="softmax", n_units=8, max_steps=2)
    reknit.Imputer(method).fit(twins(50, 0)).save(tmp_path / "model")
    rows = reknit.load(tmp_path / "model").method_.network(torch.eye(2).double())
    assert rows.sum(1).tolist() == pytest.approx([1, 1])
    with pytest.raises(reknit.ReknitError, match="sigmoid"):
        DaeEmergency(output="tanh")
