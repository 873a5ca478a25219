import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from reknit.images.files.formats import write_idx
from reknit.studies.images import fashion


@pytest.fixture
def data(tmp_path):
    digits, labels = load_digits().images, load_digits().target
    parts = digits[:600], labels[:600], digits[600:800], labels[600:800]
    for name, part in zip(fashion.NAMES, parts, strict=True):
        write_idx(tmp_path / f"{name}.gz", part.astype(np.uint8))
    return tmp_path


def test_the_study_runs_all_four_experiments(run, data):
    folder = data / "study"
    assert run("study", "images", "-o", folder, "--data", data, "--quick")[0] == 0
    page = (folder / "README.md").read_text()
    assert all(f"Experiment {number}" in page for number in (1, 2, 3, 4))
    assert (folder / "pictures.png").exists() and (folder / "loss.png").exists()
    accuracy, loss = (pd.read_csv(folder / f"{name}.csv") for name in ("accuracy", "loss"))
    assert len(accuracy) == 12 and (accuracy.auto > accuracy.before).all()
    assert (loss.iloc[-1, 1:] < loss.iloc[0, 1:]).all()
    baselines = pd.read_csv(folder / "baselines.csv", index_col="method")
    assert baselines.loc["generation", "MCAR (paper)"] == 0.8331
    assert baselines.RMSE["auto"] < baselines.RMSE["mean"]


def test_without_the_data_it_says_how_to_get_them(run, tmp_path, monkeypatch):
    monkeypatch.setattr(fashion, "DEBIAN_FOLDER", tmp_path / "absent")
    status, output = run("study", "images", "-o", tmp_path / "study")
    assert status == 1 and "apt install dataset-fashion-mnist" in output and "--data" in output
