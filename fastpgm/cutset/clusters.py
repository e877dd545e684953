"""The naive Bayes clustering from which a mixture of table models starts."""

import numpy as np

from fastpgm._base import Data
from fastpgm._parallel import checkpoint
from fastpgm.cutset.packing import PackedSet
from fastpgm.kernels.clusters import reassign
from fastpgm.kernels.trees import whole_vectors

_ROUNDS = 12


def naive_bayes_clusters(
    data: Data, weight: np.ndarray, n_clusters: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a cluster for each row that has weight."""
    packed, rows = PackedSet.of(data), np.flatnonzero(weight > 0)
    width, n = whole_vectors(n_clusters), packed.n_indicators
    marginal = np.diagonal(packed.marginal_prior)[:n, None]
    base, effect = np.full(width, -np.inf), np.zeros((n, width))
    base[:n_clusters] = 0
    clusters = np.zeros(len(weight), np.intp)
    scratch = np.empty(n, np.uint32), np.empty(width)
    for _ in range(_ROUNDS):
        checkpoint()
        counts, luck = np.zeros((n, width)), rng.random(len(rows))
        reassign(packed.table.bits, rows, weight, base, effect, luck, *scratch, clusters, counts)
        sizes = np.bincount(clusters, weight, width) + 1
        present = (counts + marginal) / sizes
        absent = np.log1p(-present) if data.encoding.binary else np.zeros_like(present)
        effect = np.log(present) - absent
        base[:n_clusters] = (np.log(sizes) + absent.sum(axis=0))[:n_clusters]
    return clusters
