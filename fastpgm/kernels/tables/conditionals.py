"""From joint log-probabilities to each wanted cell's distribution."""

import numpy as np

from fastpgm.kernels.jit import compact, lean_kernel


@lean_kernel
def normalise(logs: np.ndarray, starts: np.ndarray, wanted: np.ndarray) -> None:
    """Make the values of each wanted cell sum to 1, as logarithms. Set those of others to 0."""
    compact()
    for r, row in enumerate(logs):
        for j in range(len(starts) - 1):
            cell = row[starts[j] : starts[j + 1]]
            if not wanted[r, j]:
                for v in range(len(cell)):
                    cell[v] = 0.0
                continue
            top, total = -np.inf, 0.0
            for value in cell:
                top = max(top, value)
            for value in cell:
                total += np.exp(value - top)
            log_total = np.log(total)
            for v in range(len(cell)):
                cell[v] = cell[v] - top - log_total
