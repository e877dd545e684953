"""Learning from tables with missing cells, by EM."""

import numpy as np

from fastpgm._base import Data, Rows
from fastpgm._parallel import progress
from fastpgm.cutset import circuit
from fastpgm.cutset.grower import Grower, Grown, Settings
from fastpgm.cutset.packing import PackedSet
from fastpgm.kernels.inference import Circuit

_TREE_ROUNDS = 8
_MAX_EXACT_ROUNDS = 30
_TOLERANCE = 1e-4  # nats per row


def has_gaps(data: Data) -> bool:
    """Tell whether any cell is missing."""
    if "gaps" not in data.cache:
        data.cache["gaps"] = bool(data.codes.min() < 0)
    return data.cache["gaps"]


def filled(net: Circuit, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Rows:
    """Return the rows with their gaps drawn from a network."""
    codes, gaps = rows.codes.copy(), np.flatnonzero(rows.codes.min(axis=1) < 0)
    codes[gaps] = circuit.complete(net, codes[gaps], rng, n_jobs)
    return Rows(codes, rows.weight)


def first_guess(data: Data, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Circuit:
    """Fit a Chow-Liu tree by stochastic EM, starting from each column's own observed cells."""
    codes = rows.codes.copy()
    incomplete = np.flatnonzero(codes.min(axis=0) < 0)
    for j in incomplete:
        gaps = codes[:, j] < 0
        seen = np.bincount(codes[~gaps, j], rows.weight[~gaps], data.encoding.n_values[j]) + 1e-3
        codes[gaps, j] = rng.choice(len(seen), gaps.sum(), p=seen / seen.sum())
    for rounds_left in reversed(range(_TREE_ROUNDS if len(incomplete) else 1)):
        packed = PackedSet(data.encoding, codes, rows.weight)
        tree = Grower(packed, rows.weight, Settings(1.0, "uniform", 0.0)).run().circuit
        if rounds_left:
            codes = filled(tree, rows, rng, n_jobs).codes
    return tree


def run_starts(net: Circuit) -> np.ndarray:
    """Return where each conditional distribution starts in the network's `log_table`."""
    n_values = net.n_values[net.column]
    n_runs = circuit.table_sizes(net, net.parents).astype(np.int64) // n_values
    lengths = np.repeat(n_values.astype(np.int64), n_runs)
    return np.cumsum(lengths) - lengths


def branch_starts(net: Circuit) -> np.ndarray:
    """Return where each set of siblings starts among the nodes; the root is a set of its own."""
    return np.sort(np.append(net.child[net.split >= 0], 0))


def _log_shares(mass: np.ndarray, starts: np.ndarray) -> np.ndarray:
    totals = np.repeat(np.add.reduceat(mass, starts), np.diff(starts, append=len(mass)))
    return np.log(mass / totals)


def polish(grown: Grown, rows: Rows, n_jobs: int | None) -> tuple[Circuit, list[float]]:
    """Refit a network's probabilities by exact EM, with the smoothing that its learner used.

    Also returns the penalised log-likelihood before each round, which never falls.
    """
    net, objective = grown.circuit, []
    runs, branches, branch_pseudo = run_starts(net), branch_starts(net), np.exp(net.log_weight)
    with progress("EM", _MAX_EXACT_ROUNDS) as bar:
        for _ in range(_MAX_EXACT_ROUNDS):
            cells, nodes, total = circuit.expected_counts(net, rows.codes, rows.weight, n_jobs)
            penalty = (grown.pseudo * net.log_table).sum() + (branch_pseudo * net.log_weight).sum()
            objective.append(total + penalty)
            net = net._replace(
                log_table=_log_shares(cells + grown.pseudo, runs),
                log_weight=_log_shares(nodes + branch_pseudo, branches),
            )
            bar.update()
            if len(objective) > 1 and objective[-1] - objective[-2] < _TOLERANCE * nodes[0]:
                break
    return net, objective
