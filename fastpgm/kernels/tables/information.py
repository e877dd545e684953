"""Mutual information between all columns, from smoothed pair counts."""

import numpy as np

from fastpgm.kernels.jit import helper
from fastpgm.kernels.simd import LANES, fma, like, load, log, mirror, store
from fastpgm.kernels.tables.counting import Packed


@helper
def binary_information(
    counts: np.ndarray,
    scale: float,
    prior: np.ndarray,
    share: float,
    lines: np.ndarray,
    information: np.ndarray,
) -> None:
    """Fill `information` for the joint ``scale * counts + share * prior``, in float32 or float64.

    The columns' entropies are left in ``lines[1]``.
    """
    size = len(counts)
    ones, entropy = lines[0], lines[1]
    for i in range(size):
        ones[i] = counts[i, i] * scale + prior[i, i] * share
    for j in range(0, size, LANES):
        p = load(ones, j)
        store(entropy, j, (p - 1.0) * log(1.0 - p) - p * log(p))
    scales, shares = like(ones, scale), like(ones, share)
    for top in range(0, size, LANES):
        for i in range(top, top + LANES):
            one_i, entropy_i = like(ones, ones[i]), like(ones, entropy[i])
            for j in range(top, size, LANES):
                both = fma(load(counts, (i, j)), scales, load(prior, (i, j)) * shares)
                only_i, only_j = one_i - both, load(ones, j) - both
                neither = (1.0 - one_i) - only_j
                total = fma(both, log(both), entropy_i + load(entropy, j))
                total = fma(only_j, log(only_j), fma(only_i, log(only_i), total))
                store(information, (i, j), fma(neither, log(neither), total))
            for j in range(top, i):  # the diagonal tile's lower half
                information[i, j] = information[j, i]
        for j in range(top + LANES, size, LANES):
            mirror(information, top, j)


@helper
def categorical_information(
    table: Packed,
    counts: np.ndarray,
    scale: float,
    prior: np.ndarray,
    share: float,
    lines: np.ndarray,
    information: np.ndarray,
) -> None:
    """Do as `binary_information`, for a table with an indicator for every value."""
    terms, entropy, first = lines[0], lines[1], table.first
    n_columns = len(first)
    for u in range(n_columns - 1, -1, -1):  # later columns' entropies come first
        start = first[u] & -LANES
        for j in range(start, len(counts), LANES):
            total = like(terms, 0.0)
            for i in range(first[u], first[u] + table.n_values[u]):
                if j + LANES > i:
                    p = load(counts, (i, j)) * scale + load(prior, (i, j)) * share
                    total = total + p * log(p)
            store(terms, j, total)
        for v in range(u, n_columns):
            joint = 0.0
            for j in range(first[v], first[v] + table.n_values[v]):
                joint -= terms[np.uint64(j)]
            if v == u:
                entropy[u] = joint
            information[u, v] = information[v, u] = entropy[u] + entropy[v] - joint
