"""Running the inference kernels on a fitted network, in blocks and on all cores."""

from collections.abc import Callable

import numpy as np

from fastpgm.core.parallel import in_blocks
from fastpgm.cutset.packing import PackedSet
from fastpgm.kernels.tables import inference, scoring
from fastpgm.kernels.tables.inference import Circuit, Memory

_CELLS_PER_BLOCK = 2**20
_NOTHING = np.zeros((1, 1))


def single_leaf(
    n_values: np.ndarray,
    column: np.ndarray,
    parents: np.ndarray,
    scope: np.ndarray,
    log_table: np.ndarray,
) -> Circuit:
    """Return a network that has no OR node."""
    none, zero = np.full(1, -1, np.int32), np.zeros(1, np.int64)
    return Circuit(
        n_values=n_values,
        split=none,
        child=none,
        log_weight=np.zeros(1),
        first_factor=zero,
        first_entry=zero,
        column=column,
        parents=parents,
        scope=scope,
        log_table=log_table,
    )


def table_sizes(net: Circuit, others: np.ndarray) -> np.ndarray:
    """Return each factor's number of entries, over its own column and `others`."""
    n_values = np.append(net.n_values, 1).astype(np.float64)  # the padding, -1, counts as 1
    return n_values[net.column] * n_values[others].prod(axis=1)


def is_binary_trees(net: Circuit) -> bool:
    """Tell whether every leaf is a tree or forest over binary columns."""
    return net.parents.shape[1] == 1 and bool((net.n_values == 2).all())


def _in_row_blocks(
    net: Circuit, n_rows: int, work: Callable[[slice, Memory], object], n_jobs: int | None
) -> None:
    """Share out rows with gaps, any of which may cost a pass over the whole network."""
    n_columns = len(net.n_values)
    if net.scope.shape[1] == 1:
        n_entries, cost = int(net.n_values.sum()) * int(net.n_values.max()), len(net.log_table)
    else:
        n_entries = cost = int(table_sizes(net, net.scope).sum())

    def with_memory(block: slice) -> None:
        visits = np.empty(len(net.split), inference.VISIT)
        factors, values = np.empty(n_columns, inference.FACTOR), np.empty(n_columns, np.int64)
        work(block, Memory(visits, factors, values, *np.empty((3, n_entries))))

    in_blocks(with_memory, n_rows, max(4, 4 * _CELLS_PER_BLOCK // cost), n_jobs)


def _weigh(
    net: Circuit,
    codes: np.ndarray,
    weight: np.ndarray,
    task: int,
    sums: Callable[[slice], np.ndarray],
    n_jobs: int | None,
) -> np.ndarray:
    scores = np.empty(len(codes))
    starts = np.cumsum(net.n_values, dtype=np.int64) - net.n_values

    def weigh(block: slice, memory: Memory) -> None:
        inference.weigh(
            net, codes[block], weight[block], task, memory, starts, scores[block], sums(block)
        )

    _in_row_blocks(net, len(codes), weigh, n_jobs)
    return scores


def log_prob(net: Circuit, codes: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return each row's log-probability, with its missing cells summed out."""
    scores, plain = np.empty(len(codes)), is_binary_trees(net)

    def score(block: slice) -> None:
        scoring.score_complete(net, plain, codes[block], scores[block])

    in_blocks(score, len(codes), max(1, _CELLS_PER_BLOCK // codes.shape[1]), n_jobs)
    gaps = np.flatnonzero(np.isnan(scores))
    if len(gaps):
        scores[gaps] = _weigh(
            net, codes[gaps], np.ones(len(gaps)), inference.LOG_PROB, lambda _: _NOTHING, n_jobs
        )
    return scores


def log_prob_by_column(net: Circuit, packed: PackedSet) -> np.ndarray:
    """Score a training set under a single leaf whose tables have at most 256 entries."""
    scores = np.zeros(packed.by_column.shape[1])
    scoring.score_by_column(net, packed.by_column, np.empty(64 * scoring.GROUP, np.uint8), scores)
    return scores[: len(packed.weight)]


def marginals(net: Circuit, codes: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return the probability of each category of each column, side by side, given each row."""
    out = np.zeros((len(codes), net.n_values.sum()))
    _weigh(net, codes, np.ones(len(codes)), inference.MARGINALS, out.__getitem__, n_jobs)
    return out


def expected_counts(
    net: Circuit, codes: np.ndarray, weight: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, float]:
    """Return the expected counts by entry and then by node, and the rows' total log-likelihood."""
    n_parts = 8  # fixed, so that the order of the sums does not depend on the threads
    sums, totals = np.zeros((n_parts, 1, len(net.log_table) + len(net.split))), np.zeros(n_parts)

    def count(block: slice) -> None:
        part = block.start
        rows, share = codes[part::n_parts].copy(), weight[part::n_parts].copy()
        scores = _weigh(net, rows, share, inference.EXPECTED_COUNTS, lambda _: sums[part], 1)
        totals[part] = (scores * share).sum()

    in_blocks(count, n_parts, 1, n_jobs)
    return sums.sum(axis=0)[0], float(totals.sum())


def complete(
    net: Circuit, codes: np.ndarray, rng: np.random.Generator | None, n_jobs: int | None
) -> np.ndarray:
    """Return the rows completed by a draw, or without `rng` in the most probable way."""
    out, seed = np.empty_like(codes), int(rng.integers(2**63)) if rng else None

    def fill(block: slice, memory: Memory) -> None:
        rows, task, uniforms = codes[block], inference.MODE, _NOTHING
        if seed is not None:
            task = inference.DRAW
            uniforms = np.random.default_rng([seed, block.start]).random(
                (len(rows), rows.shape[1] + 1)
            )
        inference.complete(net, rows, task, memory, uniforms, out[block])

    _in_row_blocks(net, len(codes), fill, n_jobs)
    return out
