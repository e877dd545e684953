"""One round of stochastic EM for a naive Bayes mixture."""

import numpy as np

from fastpgm.kernels.jit import lean_kernel
from fastpgm.kernels.simd import LANES, load, store
from fastpgm.kernels.tables.counting import list_indicators


@lean_kernel
def reassign(
    bits: np.ndarray,
    rows: np.ndarray,
    weight: np.ndarray,
    base: np.ndarray,
    effect: np.ndarray,
    uniforms: np.ndarray,
    present: np.ndarray,
    scores: np.ndarray,
    clusters: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Draw each listed row's cluster, and add its indicators to ``counts[indicator, cluster]``.

    A row's log-probability is ``base[cluster]`` plus ``effect[indicator, cluster]`` for each of
    its set bits. The clusters are padded to whole vectors, with a `base` of minus infinity.
    """
    for index, row in enumerate(rows):
        n = list_indicators(bits[row], present)
        for k in range(0, len(base), LANES):
            total = load(base, k)
            for indicator in present[:n]:
                total = total + load(effect, (indicator, k))
            store(scores, k, total)
        best, mass = -np.inf, 0.0
        for score in scores:
            best = max(best, score)
        for k in range(len(scores)):
            mass += np.exp(scores[k] - best) if scores[k] > best - 15 else 0.0
            scores[k] = mass
        chosen = 0
        while scores[chosen] <= uniforms[index] * mass and scores[chosen] < mass:
            chosen += 1
        clusters[row] = chosen
        for indicator in present[:n]:
            counts[indicator, chosen] += weight[row]
