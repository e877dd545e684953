"""Sums over the paths through one factor that a ballot with ties allows.

A *pattern* is a ballot as one factor sees it: symbols in place of items, with ties marked as in
codes. A path agrees with it if, at the end of each tie, it has placed as many of each symbol.
``placed[state, symbol]`` holds those numbers.
"""

import math

import numpy as np

from fastpgm.kernels.jit import helper, lean_kernel
from fastpgm.kernels.rankings import TIED


@lean_kernel
def find_patterns(codes: np.ndarray, symbols: np.ndarray, trim: bool, patterns: np.ndarray) -> None:
    """Write each ballot's pattern over -1s. `symbols` is -1 for items outside the factor.

    With `trim`, a tie of all the items that remain is left out, as every path agrees with it.
    """
    for row in range(len(codes)):
        pattern, length, start = patterns[row], 0, 0
        for place in range(codes.shape[1]):
            code = codes[row, place]
            if code < 0 or length == len(pattern):
                break
            if code < TIED:
                start = length
            symbol = symbols[code & (TIED - 1)]
            if symbol >= 0:
                at = length  # a tie is kept sorted, so that equal patterns look alike
                while at > start and pattern[at - 1] & (TIED - 1) > symbol:
                    pattern[at] = pattern[at - 1] | TIED
                    at -= 1
                pattern[at] = symbol + TIED * (at > start)
                length += 1
        if trim and length == len(pattern):
            pattern[start:] = -1


@helper
def _open_tie(pattern: np.ndarray, place: int, limit: np.ndarray) -> None:
    """If a tie or a lone choice starts at `place`, add its symbols to those that may be placed."""
    if pattern[place] < TIED:
        limit[pattern[place]] += 1
        place += 1
        while place < len(pattern) and pattern[place] >= TIED:
            limit[pattern[place] - TIED] += 1
            place += 1


@lean_kernel
def grow_paths(
    patterns: np.ndarray,
    size: int,
    budget: int,
    trie: np.ndarray,
    placed: np.ndarray,
    limit: np.ndarray,
    queue: np.ndarray,
) -> int:
    """Add every path of each pattern to a trie of `size` states, and return its new size.

    It returns -1 rather than take more than `budget` steps. `limit` and `queue` are scratch.
    """
    for row in range(len(patterns)):
        limit[:] = 0
        queue[0], low, high = 0, 0, 1
        for place in range(patterns.shape[1]):
            if patterns[row, place] < 0:
                break
            _open_tie(patterns[row], place, limit)
            top = high
            for i in range(low, high):
                state = queue[i]
                for symbol in range(len(limit)):
                    if placed[state, symbol] < limit[symbol]:
                        budget -= 1
                        if budget < 0:
                            return -1
                        if trie[state, symbol] == 0:
                            trie[state, symbol] = size
                            for other in range(len(limit)):
                                placed[size, other] = placed[state, other] + (other == symbol)
                            size += 1
                        queue[top] = trie[state, symbol]
                        top += 1
            low, high = high, top
    return size


@helper
def _forward(
    pattern: np.ndarray, target: np.ndarray, placed: np.ndarray, p: np.ndarray, scratch: tuple
) -> tuple[float, int, int, int]:
    """Spread mass along a pattern's paths, rescaling at each place.

    Returns its log-probability, the number of edges taken, and the span of `queue` that holds the
    last states. `mass` is -1 at a state not reached, and the caller must put that back.
    """
    limit, queue, mass, _, edges, flow = scratch
    limit[:] = 0
    queue[0], mass[0], low, high, n_edges = 0, 1.0, 0, 1, 0
    score, product, total = 0.0, 1.0, 1.0
    for place in range(len(pattern)):
        if pattern[place] < 0:
            break
        _open_tie(pattern, place, limit)
        top, scale, total = high, 1 / total, 0.0
        for i in range(low, high):
            state = queue[i]
            for symbol in range(len(limit)):
                if placed[state, symbol] < limit[symbol]:
                    reached, moved = target[state, symbol], mass[state] * scale * p[state, symbol]
                    if mass[reached] < 0:
                        mass[reached], queue[top] = 0.0, reached
                        top += 1
                    mass[reached] += moved
                    total += moved
                    edges[n_edges, 0], edges[n_edges, 1], flow[n_edges] = state, symbol, moved
                    n_edges += 1
        low, high = high, top
        product *= total
        if product < 1e-30:
            score, product = score + math.log(product), 1.0
    return score + math.log(product), n_edges, low, high


@lean_kernel
def sum_paths(
    patterns: np.ndarray,
    weight: np.ndarray,
    target: np.ndarray,
    placed: np.ndarray,
    p: np.ndarray,
    scratch: tuple,
    scores: np.ndarray,
    count: np.ndarray,
) -> None:
    """Write each pattern's log-probability, and share its weight among the edges by posterior."""
    _, queue, mass, through, edges, flow = scratch
    for row in range(len(patterns)):
        scores[row], n_edges, low, high = _forward(patterns[row], target, placed, p, scratch)
        if weight[row] > 0:
            total = 0.0
            for i in range(low, high):
                total += mass[queue[i]]
            for i in range(high):
                through[queue[i]] = weight[row] * mass[queue[i]] / total if i >= low else 0.0
            for edge in range(n_edges - 1, -1, -1):
                if flow[edge] > 0:
                    state, symbol = edges[edge, 0], edges[edge, 1]
                    reached = target[state, symbol]
                    share = through[reached] * (flow[edge] / mass[reached])
                    through[state] += share
                    count[state, symbol] += share
        for i in range(high):
            mass[queue[i]] = -1.0


@lean_kernel
def draw_paths(
    patterns: np.ndarray,
    uniforms: np.ndarray,
    target: np.ndarray,
    placed: np.ndarray,
    p: np.ndarray,
    scratch: tuple,
) -> None:
    """Replace each pattern with one of its paths, drawn backwards by posterior.

    `uniforms` has one more column than `patterns`, and its values stop short of 1.
    """
    _, queue, mass, _, edges, flow = scratch
    for row in range(len(patterns)):
        _, n_edges, low, high = _forward(patterns[row], target, placed, p, scratch)
        total, place = 0.0, 0
        for i in range(low, high):
            total += mass[queue[i]]
        left, state = total * uniforms[row, -1], queue[low]
        for i in range(low, high):
            if left >= 0:
                state = queue[i]
                left -= mass[state]
        for symbol in range(placed.shape[1]):
            place += placed[state, symbol]
        left = mass[state] * uniforms[row, 0]
        for edge in range(n_edges - 1, -1, -1):
            if target[edges[edge, 0], edges[edge, 1]] == state:
                left -= flow[edge]
                if left < 0:
                    place -= 1
                    state, patterns[row, place] = edges[edge, 0], edges[edge, 1]
                    left = mass[state] * uniforms[row, place]
        for i in range(high):
            mass[queue[i]] = -1.0
