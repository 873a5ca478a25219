"""Tell rows apart by their content, so that what a row gets does not depend on its place."""

import numpy as np
import pandas as pd

from reknit.arrays import Floats, Ints


def fingerprints(codes: Floats) -> Ints:
    """A 64-bit hash of each row."""
    canonical = np.where(np.isnan(codes), np.nan, codes + 0.0)  # one NaN and one zero
    hashes = pd.util.hash_pandas_object(pd.DataFrame(canonical), index=False)
    return np.asarray(hashes).view(np.int64)
