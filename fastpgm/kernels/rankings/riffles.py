"""Inference in a hierarchy of riffles.

Each factor is an automaton. Their edges lie in one flat array, a state's side by side, and a
state is named by its first edge: ``start[factor]`` at first, then ``target[state + symbol]``.
Listing an item takes one edge in each factor above it: the rows ``first[item]:first[item + 1]``
of `route` give the factor and the symbol. All these arrays are unsigned, to index them directly.
"""

import numpy as np

from fastpgm.kernels.jit import compact, kernel, lean_kernel


@lean_kernel
def score_ballots(
    codes: np.ndarray,
    first: np.ndarray,
    route: np.ndarray,
    start: np.ndarray,
    target: np.ndarray,
    log_p: np.ndarray,
    state: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write the log-probability of each ballot's prefix. `state` is scratch."""
    compact()
    for row in range(len(codes)):
        for factor in range(len(start)):
            state[factor] = start[factor]
        score = 0.0
        for place in range(codes.shape[1]):
            item = codes[row, place]
            if item < 0:
                break
            for step in range(first[item], first[item + 1]):
                edge = state[route[step, 0]] + route[step, 1]
                score += log_p[edge]
                state[route[step, 0]] = target[edge]
        scores[row] = score


@lean_kernel
def count_edges(
    codes: np.ndarray,
    weight: np.ndarray,
    first: np.ndarray,
    route: np.ndarray,
    start: np.ndarray,
    target: np.ndarray,
    state: np.ndarray,
    count: np.ndarray,
) -> None:
    """Add each ballot's weight to the edges that it takes. `state` is scratch."""
    compact()
    for row in range(len(codes)):
        for factor in range(len(start)):
            state[factor] = start[factor]
        added = weight[row]
        for place in range(codes.shape[1]):
            item = codes[row, place]
            if item < 0:
                break
            for step in range(first[item], first[item + 1]):
                edge = state[route[step, 0]] + route[step, 1]
                count[edge] += added
                state[route[step, 0]] = target[edge]


@kernel
def complete_ballots(
    codes: np.ndarray,
    first: np.ndarray,
    route: np.ndarray,
    start: np.ndarray,
    target: np.ndarray,
    below: np.ndarray,
    p: np.ndarray,
    state: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill the empty places of each ballot by drawing edges with probability `p`.

    ``below[factor]`` holds the factor's width, then for each symbol a factor, or ``~item``.
    """
    compact()
    for row in range(len(codes)):
        for factor in range(len(start)):
            state[factor] = start[factor]
        for place in range(codes.shape[1]):
            if codes[row, place] < 0:
                node = 0
                while node >= 0:
                    left, chosen = rng.random(), 0
                    for symbol in range(below[node, 0]):
                        chance = p[state[node] + symbol]
                        chosen = symbol if chance > 0 and left >= 0 else chosen
                        left -= chance
                    node = below[node, 1 + chosen]
                codes[row, place] = ~node
            item = codes[row, place]
            for step in range(first[item], first[item + 1]):
                state[route[step, 0]] = target[state[route[step, 0]] + route[step, 1]]


@lean_kernel
def spread_mass(target: np.ndarray, p: np.ndarray, mass: np.ndarray) -> None:
    """Add to `mass` the probability of passing through each state of one factor."""
    for state in range(len(target)):
        for symbol in range(target.shape[1]):
            if p[state, symbol] > 0:
                mass[target[state, symbol]] += mass[state] * p[state, symbol]


@lean_kernel
def best_edges(target: np.ndarray, log_p: np.ndarray, value: np.ndarray, best: np.ndarray) -> None:
    """Find, for each state of one factor, the first symbol of its most probable way to the end."""
    for state in range(len(target) - 1, -1, -1):
        most = -np.inf
        for symbol in range(target.shape[1]):
            through = log_p[state, symbol] + value[target[state, symbol]]
            if through > most:
                most, best[state] = through, symbol
        value[state] = most if most > -np.inf else 0.0
