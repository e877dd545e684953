"""The statistic behind the search for groups, for those who want to try a search of their own."""

import warnings
from typing import Any

import numpy as np

from fastpgm.core.checks import check_weights
from fastpgm.core.errors import DataWarning
from fastpgm.core.training import TrainingSet
from fastpgm.rankings.encoding import Items, tally
from fastpgm.rankings.filling import complete_orders
from fastpgm.rankings.tree import MAX_RIFFLE_ITEMS
from fastpgm.rankings.triplets import Triplets


def triplet_information(ballots: Any, sample_weight: Any = None) -> np.ndarray:
    """Return what each item's rank tells of the order of each two others.

    Two groups are riffle independent only if this is zero for every item of one and pair of the
    other (Huang and Guestrin 2010, Section 4).

    Parameters
    ----------
    ballots : Rankings
        Those that leave two items or more unranked are left out, with a warning.
    sample_weight : array of shape (n_ballots,), optional
        How many ballots each one stands for.

    Returns
    -------
    ndarray of shape (n_items, n_items, n_items)
        At ``[i, j, k]``, I(rank of i; j before k) in nats, in the order of ``ballots.items``.
        It is 0 unless i, j and k all differ.

    Examples
    --------
    >>> from fastpgm import Rankings
    >>> triplet_information(Rankings.from_orders([list("abc"), list("cba")]))[0].round(2)
    array([[0.  , 0.  , 0.  ],
           [0.  , 0.  , 0.69],
           [0.  , 0.69, 0.  ]])
    """
    items, codes = Items.learn(ballots)
    n, weight = codes.shape[1], check_weights(sample_weight, len(codes))
    if n > MAX_RIFFLE_ITEMS:
        raise ValueError(f"{n:,} items are more than the limit of {MAX_RIFFLE_ITEMS}")
    complete = codes[:, -1 if ballots.unranked == "unknown" else -2] >= 0
    if not weight[complete].any():
        raise ValueError("triplet information needs ballots that rank every item; there are none")
    if not complete.all():
        message = f"{np.sum(~complete):,} of {len(codes):,} ballots are incomplete, and left out"
        warnings.warn(message, DataWarning, stacklevel=2)
    kept = tally(TrainingSet(items, codes, weight * complete))
    triplets = Triplets(*complete_orders(kept, np.random.default_rng(0)))  # nothing is left to draw
    return triplets.information(range(n)) if n > 2 else np.zeros((n, n, n))
