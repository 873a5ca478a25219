"""Time `reknit impute --method mean` from one workbook to another, in CPU seconds.

python benchmarks/workbook.py --rows 100000
"""

import argparse
import resource
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    n_rows, rng = parser.parse_args().rows, np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(100, 15, (n_rows, 7)).round(1)).add_prefix("x")
    table["sex"] = rng.choice(["female", "male"], n_rows)
    table["ward"] = rng.choice(["north", "east", "south"], n_rows)
    table = table.mask(rng.random(table.shape) < 0.1)
    with tempfile.TemporaryDirectory() as folder:
        table.to_excel(f"{folder}/in.xlsx", index_label="id")
        command = ["-m", "reknit", "impute", "in.xlsx", "-o", "out.xlsx", "--method", "mean"]
        subprocess.run([sys.executable, *command], cwd=folder, check=True, capture_output=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{n_rows:,} rows of 10 columns: {used.ru_utime + used.ru_stime:.1f} CPU seconds")


if __name__ == "__main__":
    main()
