"""Counts and spanning forests over a short list of edges between binary columns."""

import numpy as np

from fastpgm.kernels.jit import helper, lean_kernel
from fastpgm.kernels.tables.counting import list_indicators


@lean_kernel
def count_edges(
    bits: np.ndarray,
    rows: np.ndarray,
    weight: np.ndarray,
    first: np.ndarray,
    other: np.ndarray,
    present: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the rows' weight on the ones of each column, then of each edge, then in all.

    Column u has the edges from ``first[u]`` to ``first[u + 1]``, which end at `other`.
    """
    pairs = out[len(first) - 1 :]
    for r in rows:
        row, own = bits[r], weight[r]
        out[-1] += own
        for u in present[: list_indicators(row, present)]:
            out[u] += own
            for edge in range(np.uint64(first[u]), np.uint64(first[u + 1])):
                v = other[edge]
                pairs[edge] += own * (row[np.uint64(v >> 5)] >> (v & 31) & 1)


@helper
def _find(above: np.ndarray, u: int) -> int:
    while above[u] != u:
        above[u] = above[above[u]]
        u = above[u]
    return u


@lean_kernel
def span_edges(
    ends: np.ndarray, order: np.ndarray, scratch: np.ndarray, edge_up: np.ndarray
) -> None:
    """Run Kruskal's algorithm on the edges in `order`, and fill in each column's edge upward.

    A root gets -1. `scratch` has two lines, each as long as `edge_up`.
    """
    above, degree = scratch[0], scratch[1]
    for u in range(len(above)):
        above[u], degree[u], edge_up[u] = u, 0, 0
    for edge in order:
        u, v = ends[0, edge], ends[1, edge]
        a, b = _find(above, u), _find(above, v)
        if a != b:
            above[a] = b
            degree[u], degree[v] = degree[u] + 1, degree[v] + 1
            edge_up[u], edge_up[v] = edge_up[u] ^ edge, edge_up[v] ^ edge
    for u in range(len(above)):  # peel off leaves, whose one edge is what the XORs leave
        while degree[u] == 1:
            degree[u], edge = -1, edge_up[u]
            u = ends[0, edge] + ends[1, edge] - u
            degree[u], edge_up[u] = degree[u] - 1, edge_up[u] ^ edge
    for u in range(len(above)):
        edge_up[u] = edge_up[u] if degree[u] < 0 else -1
