"""The Plackett-Luce likelihood and its gradient.

A ballot padded with -1 prefers its items to all the others; one padded with -2 ranks a subset.
"""

import math

import numpy as np

from fastpgm.kernels.jit import lean_kernel


@lean_kernel
def luce_scores(
    codes: np.ndarray,
    weight: np.ndarray,
    worth: np.ndarray,
    unlisted: np.ndarray,
    pool: np.ndarray,
    scores: np.ndarray,
    exposure: np.ndarray,
) -> None:
    """Write each ballot's log-likelihood, and add up each item's `exposure`.

    That is the weighted sum of 1 / (the worth on offer) over the choices that offer the item.
    `unlisted` and `pool` are scratch, with an entry per item.
    """
    n = len(worth)
    for row in range(len(codes)):
        length = 0
        for place in range(n):
            length += codes[row, place] >= 0
        below, offer = codes[row, n - 1] == -1, 0.0
        if below:  # summed afresh, since subtracting from the whole would lose the weak items
            for item in range(n):
                unlisted[item] = 1.0
            for place in range(length):
                unlisted[np.uint16(codes[row, place])] = 0.0
            for item in range(n):
                offer += unlisted[item] * worth[item]
        score, product = 0.0, 1.0
        for place in range(length - 1, -1, -1):
            chosen = worth[np.uint16(codes[row, place])]
            offer += chosen
            pool[np.uintp(place)] = inverse = 1 / offer
            product *= chosen * inverse
            if product < 1e-30:
                score, product = score + math.log(product), 1.0
        scores[row] = score + math.log(product)
        exposed = 0.0
        for place in range(length):
            exposed += weight[row] * pool[place]
            exposure[np.uint16(codes[row, place])] += exposed
        if below:
            for item in range(n):
                exposure[item] += unlisted[item] * exposed
