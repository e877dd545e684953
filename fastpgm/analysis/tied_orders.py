"""Every order that a ballot's ties could stand for."""

from itertools import chain, permutations, product

import numpy as np

from fastpgm.core.errors import AdviceError, arg
from fastpgm.rankings.ties import split_ties, tie_starts, tied_rows

_MAX_CELLS = 50_000_000


def orders_of_ties(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ballots without ties, and the row of `codes` that each is an order of."""
    numbers, tied = split_ties(codes)
    is_tied, n = tied_rows(codes), codes.shape[1]
    rows = np.flatnonzero(is_tied)
    log_orders = np.log(np.arange(1, n + 1) - tie_starts(tied[rows])).sum(axis=1)
    if np.exp(log_orders.clip(max=100)).sum() * n > _MAX_CELLS:
        raise AdviceError(
            f"the ties in these ballots stand for more than {_MAX_CELLS // n:,} orders, too many "
            f"to sum their chances of stopping over; {arg('depends_on', 'length')} takes any ties"
        )
    orders, owners = [numbers[~is_tied]], [np.flatnonzero(~is_tied)]
    patterns, which = np.unique(tied[rows], axis=0, return_inverse=True)
    for number, pattern in enumerate(patterns):
        groups = np.split(np.arange(n), np.flatnonzero(~pattern)[1:])
        ways = product(*(permutations(group.tolist()) for group in groups))
        places = np.fromiter(chain.from_iterable(map(chain.from_iterable, ways)), np.int16)
        own = rows[which.ravel() == number]
        orders.append(numbers[own][:, places].reshape(-1, n))
        owners.append(own.repeat(len(places) // n))
    return np.ascontiguousarray(np.concatenate(orders)), np.concatenate(owners)
