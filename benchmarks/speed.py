"""CPU seconds of the jobs that people wait for: small files, wide tables and ordinary ones.

    python benchmarks/speed.py start numbers labels
    python benchmarks/speed.py numbers --rows 1000 --columns 5000

Set OMP_NUM_THREADS=1, or idle threads count too. To time another version, put it on PYTHONPATH.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scale import write_table

import reknit

GAP_RATE = 0.2
COMMANDS = (
    "impute in.csv -o out.csv",
    "impute in.csv -o out.csv --model saved.reknit",
    "inspect in.csv",
)


def command_seconds(arguments: str, folder: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "reknit", *arguments.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_start() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder) / "in.csv", 300)
        command_seconds("impute in.csv -o out.csv --save-model saved.reknit", folder)
        for arguments in COMMANDS:
            seconds = np.median([command_seconds(arguments, folder) for _ in range(3)])
            print(f"reknit {arguments}, 300 rows: {seconds:.2f} s")


def wide_numbers(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Ten factors behind all columns, one more behind each five neighbours, and noise."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(n_rows, 10)) @ rng.normal(size=(10, n_columns)) / 10**0.5
    local = rng.normal(size=(n_rows, n_columns))[:, np.arange(n_columns) // 5]
    return pd.DataFrame(shared + 0.7 * local + rng.normal(0, 0.7, shared.shape)).add_prefix("x")


def wide_labels(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Each column names the largest of five such numbers."""
    scores = wide_numbers(n_rows, 5 * n_columns).to_numpy().reshape(n_rows, 5, n_columns)
    return pd.DataFrame(np.array(list("abcde"))[scores.argmax(1)]).add_prefix("x")


def time_wide(truth: pd.DataFrame) -> None:
    hidden = np.random.default_rng(1).random(truth.shape) < GAP_RATE
    imputer, gappy = reknit.Imputer(), truth.mask(hidden)
    start = time.process_time()
    filled = imputer.fit_transform(gappy)
    seconds = time.process_time() - start
    want, got = truth.to_numpy()[hidden], filled.to_numpy()[hidden]
    error = np.sqrt(np.mean((want - got) ** 2)) if want.dtype.kind == "f" else np.mean(want != got)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(f"{truth.shape}: {seconds:.1f} s, {gigabytes:.1f} GB, RMSE or share wrong {error:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="+", choices=["start", "numbers", "labels"])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--columns", type=int, help="By default 1,000 numbers or 200 labels.")
    arguments = parser.parse_args()
    if "start" in arguments.jobs:
        time_start()
    if "labels" in arguments.jobs:
        time_wide(wide_labels(arguments.rows, arguments.columns or 200))
    if "numbers" in arguments.jobs:
        time_wide(wide_numbers(arguments.rows, arguments.columns or 1000))


if __name__ == "__main__":
    main()
