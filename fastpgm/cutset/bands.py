"""A column's values as the few lines of a report."""

import numpy as np

from fastpgm.cutset.encoding import Columns


def merged_starts(columns: Columns, j: int, shares: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the first value of each band. Only a numeric column's values are merged."""
    if j not in getattr(columns, "scales", {}) or len(shares) <= n_bins:
        return np.arange(len(shares))
    below = np.cumsum(shares) - shares
    wanted = np.arange(n_bins) / n_bins
    return np.unique(np.abs(below - wanted[:, None]).argmin(axis=1))
