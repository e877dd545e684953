"""Counting the paths that ballots take through one factor, and scoring the counts.

A factor is an automaton: ``target[state, symbol]`` is the next state, and always a later one.
"""

import math

import numpy as np

from fastpgm.kernels.jit import helper, lean_kernel


@lean_kernel
def walk(
    codes: np.ndarray,
    lengths: np.ndarray,
    weight: np.ndarray,
    symbols: np.ndarray,
    path: np.ndarray,
    target: np.ndarray,
    count: np.ndarray,
    stopped: np.ndarray,
) -> int:
    """Add each ballot's weight to the edges that it takes, and to the state where it stops.

    `symbols` is -1 for items outside the factor, and `path` is scratch. A target of 0 is given a
    new state, so a matrix of zeros grows into a trie, whose size is returned.
    """
    size = 1
    for row in range(len(codes)):
        length = 0
        for place in range(lengths[row]):
            symbol = symbols[np.uint16(codes[row, place])]
            path[np.uintp(length)] = symbol
            length += symbol >= 0
        state, added = np.uint32(0), weight[row]
        for place in range(length):
            step = path[place]
            count[state, step] += added
            if target[state, step] == 0:
                target[state, step] = size
                size += 1
            state = target[state, step]
        stopped[state] += added
    return size


@lean_kernel
def project(
    trie: np.ndarray,
    target: np.ndarray,
    uniform: np.ndarray,
    in_lattice: np.ndarray,
    share: np.ndarray,
) -> None:
    """Find each trie state's place `in_lattice`, and its `share` of the uniform riffle."""
    in_lattice[0], share[0] = 0, 1.0
    for state in range(len(trie)):
        for symbol in range(trie.shape[1]):
            child = trie[state, symbol]
            if child:
                in_lattice[child] = target[in_lattice[state], symbol]
                share[child] = share[state] * uniform[in_lattice[state], symbol]


@helper
def _log_rising(start: float, steps: float) -> float:
    """Return log Gamma(start + steps) - log Gamma(start)."""
    if steps == 1:
        return math.log(start)
    if steps == 2:
        return math.log(start * (start + 1))
    return math.lgamma(start + steps) - math.lgamma(start)


@lean_kernel
def markov_log_marginal(count: np.ndarray, uniform: np.ndarray, alpha: float) -> float:
    """Return the log marginal likelihood, when each state has the prior ``alpha * uniform``."""
    log_marginal = 0.0
    for state in range(len(count)):
        total = terms = 0.0
        for symbol in range(count.shape[1]):
            if count[state, symbol] > 0 and uniform[state, symbol] < 1:
                total += count[state, symbol]
                terms += _log_rising(alpha * uniform[state, symbol], count[state, symbol])
        if total > 0:
            log_marginal += terms - _log_rising(alpha, total)
    return log_marginal


@lean_kernel
def table_log_marginal(
    count: np.ndarray, stopped: np.ndarray, share: np.ndarray, alpha: float
) -> float:
    """Return the log marginal likelihood, when all paths share `alpha` pseudo-counts equally.

    The terms of the Dirichlet tree cancel at every trie state where no ballot stops.
    """
    log_marginal = 0.0
    for state in range(len(count)):
        if state == 0 or stopped[state] > 0:
            going_on = 0.0
            for symbol in range(count.shape[1]):
                going_on += count[state, symbol]
            if state == 0:
                log_marginal -= _log_rising(alpha, going_on)
            else:
                log_marginal += _log_rising(alpha * share[state] + going_on, stopped[state])
    return log_marginal
