"""From joint log-probabilities to each wanted cell's distribution."""

import numpy as np

from fastpgm.kernels.jit import compact, lean_kernel


@lean_kernel
def normalise(
    logs: np.ndarray, allowed: np.ndarray, starts: np.ndarray, wanted: np.ndarray
) -> None:
    """Add `allowed` to the logarithms of each wanted cell, and make its probabilities sum to 1.

    The other cells are set to 0.
    """
    compact()
    for r, row in enumerate(logs):
        for j in range(len(starts) - 1):
            cell = range(np.uint64(starts[j]), np.uint64(starts[j + 1]))
            if not wanted[r, j]:
                for v in cell:
                    row[v] = 0.0
                continue
            top, total = -np.inf, 0.0
            for v in cell:
                row[v] += allowed[v]
                top = max(top, row[v])
            for v in cell:
                total += np.exp(row[v] - top)
            log_total = np.log(total)
            for v in cell:
                row[v] = row[v] - top - log_total
