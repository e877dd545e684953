"""Searching for a small cut of a graph with signed, symmetric weights and an empty diagonal."""

import numpy as np

from fastpgm.kernels.jit import lean_kernel


@lean_kernel
def sweep_cuts(
    graph: np.ndarray, degree: np.ndarray, orders: np.ndarray, cost: np.ndarray, cuts: np.ndarray
) -> None:
    """Set ``cuts[row, size - 1]`` to the cut around the first `size` items of each order.

    `cost` is scratch: what moving each item across would add.
    """
    for row in range(len(orders)):
        for item in range(len(graph)):
            cost[item] = degree[item]
        cut = 0.0
        for place in range(cuts.shape[1]):
            moved = orders[row, place]
            cut += cost[moved]
            cuts[row, place] = cut
            for item in range(len(graph)):
                cost[item] -= 2 * graph[moved, item]


@lean_kernel
def search_subsets(
    graph: np.ndarray,
    degree: np.ndarray,
    subset: np.ndarray,
    partial: np.ndarray,
    best: np.ndarray,
    least: np.ndarray,
    margin: float,
    n_steps: int,
) -> bool:
    """Try up to `n_steps` subsets in lexicographic order from `subset`; say whether any are left.

    One whose cut is `margin` below ``least[0]`` replaces `best`. ``partial[d]`` is scratch: the
    cut around the first d items of the subset.
    """
    n, size, changed = len(graph), len(subset), 0
    for _ in range(n_steps):
        for place in range(changed, size):
            item, inside = subset[place], 0.0
            for earlier in range(place):
                inside += graph[item, subset[earlier]]
            partial[place + 1] = partial[place] + degree[item] - 2 * inside
        if partial[size] < least[0] - margin:
            least[0] = partial[size]
            for place in range(size):
                best[place] = subset[place]
        changed = size - 1
        while changed >= 0 and subset[changed] == n - size + changed:
            changed -= 1
        if changed < 0:
            return False
        subset[changed] += 1
        for place in range(changed + 1, size):
            subset[place] = subset[place - 1] + 1
    return True
