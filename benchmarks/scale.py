"""Time `reknit impute` on simulated tables of growing length, and record its peak memory.

    python benchmarks/scale.py                       # 1 and 10 million rows of 15 columns, as CSV
    python benchmarks/scale.py --format parquet --rows 200000 2000000

Each run is a fresh process with default options. Ten million rows need about 3 GB of disk.
It fails if time grows more than 1.1 times as fast as the rows, or memory reaches 2 GB.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

PART_ROWS = 100_000
GAP_RATE = 0.1
MOST_MEMORY_GB = 2
SLACK = 1.1  # ten times the rows may take eleven times as long


def visits(first_row: int, n_rows: int) -> pa.Table:
    """Emergency visits whose measurements follow from age and from how ill the patient is."""
    rng = np.random.default_rng(first_row)

    def noise(deviation: float) -> np.ndarray:
        return rng.normal(0, deviation, n_rows)

    age, illness = rng.integers(18, 95, n_rows), noise(1)
    sbp = 105 + 0.45 * age - 5 * illness + noise(14)
    wards = np.array(["home", "observation", "ward", "intensive care"])
    measured = {
        "age": age,
        "sex": rng.choice(["female", "male"], n_rows),
        "sbp": sbp.round().astype(int),
        "dbp": (0.55 * sbp + noise(8)).round().astype(int),
        "pulse": (82 + 11 * illness + noise(10)).round().astype(int),
        "breaths": (17 + 2 * illness + noise(2)).round().astype(int),
        "temperature": (37 + 0.4 * illness + noise(0.4)).round(1),
        "saturation": (97 - 1.5 * illness + noise(1.5)).round().clip(70, 100).astype(int),
        "lactate": np.exp(0.3 + 0.4 * illness + noise(0.3)).round(1),
        "creatinine": np.exp(0.005 * age - 0.3 + 0.2 * illness + noise(0.2)).round(2),
        "pain": (4 + illness + noise(2.5)).round().clip(0, 10).astype(int),
        "triage": (3 - illness + noise(0.6)).round().clip(1, 5).astype(int),
        "ambulance": (illness + 0.02 * age + noise(1) > 2).astype(int),
        "destination": wards[np.digitize(illness + noise(0.7), [0.3, 0.9, 2])],
    }
    columns = {
        name: pa.array(values, mask=rng.random(n_rows) < GAP_RATE)
        for name, values in measured.items()
    }
    return pa.table({"visit_id": np.arange(n_rows) + first_row + 1, **columns})


def write_table(path: Path, n_rows: int) -> None:
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer(path, visits(0, 1).schema) as file:
        for start in range(0, n_rows, PART_ROWS):
            file.write_table(visits(start, min(PART_ROWS, n_rows - start)))


def measure(source: Path, options: list[str]) -> tuple[float, float]:
    """The command's seconds and its peak resident memory in GB."""
    output = source.with_stem("filled")
    command = [sys.executable, "-m", "reknit", "impute", str(source), "-o", str(output), *options]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("reknit impute failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, usage.ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--folder", help="Where the tables are kept meanwhile.")
    arguments, options = parser.parse_known_args()  # the others go to `reknit impute`
    results = []
    for n_rows in arguments.rows:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            source = Path(folder) / f"visits.{arguments.format}"
            write_table(source, n_rows)
            results.append(measure(source, options))
        print("{:>12,} rows {:8.1f} s {:6.2f} GB".format(n_rows, *results[-1]), flush=True)
    growth, slowdown = arguments.rows[-1] / arguments.rows[0], results[-1][0] / results[0][0]
    peak = max(memory for _, memory in results)
    if growth > 1:
        print(f"{growth:g} times the rows took {slowdown:.1f} times as long.")
    sys.exit(slowdown > SLACK * growth or peak >= MOST_MEMORY_GB)


if __name__ == "__main__":
    main()
