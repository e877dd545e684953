"""Preparing ballots: merging equal ones, and ranking a group of items among themselves."""

import numpy as np

from fastpgm.kernels.jit import lean_kernel


@lean_kernel
def find_equal(codes: np.ndarray, slots: np.ndarray, first: np.ndarray, kind: np.ndarray) -> int:
    """Give each row the number of its `kind`, note each kind's `first` row, and count the kinds.

    `slots` is a hash table filled with -1, whose length is a power of two above the row count.
    """
    n_kinds, width, wrap = 0, codes.shape[1], len(slots) - 1
    for row in range(len(codes)):
        key = 0
        for place in range(width):
            key = key * 1_000_003 + codes[row, place]
        key = (key ^ (key >> 32)) * 0x2545F4914F6CDD1D
        slot = (key >> 32) & wrap
        while slots[slot] >= 0:
            other, differences = first[slots[slot]], 0
            for place in range(width):
                differences |= codes[row, place] ^ codes[other, place]
            if differences == 0:
                break
            slot = (slot + 1) & wrap
        if slots[slot] < 0:
            slots[slot] = n_kinds
            first[n_kinds] = row
            n_kinds += 1
        kind[row] = slots[slot]
    return n_kinds


@lean_kernel
def relative_ranks(orders: np.ndarray, columns: np.ndarray, ranks: np.ndarray) -> None:
    """Write each complete ballot's ranks within a group into both ``columns[item]`` of its row.

    The last column of `ranks` takes the writes of the items outside the group.
    """
    outside = np.uint16(ranks.shape[1] - 1)
    for row in range(len(orders)):
        rank = 0
        for place in range(orders.shape[1]):
            item = np.uint16(orders[row, place])
            column, again = columns[item, 0], columns[item, 1]
            ranks[row, column] = rank
            ranks[row, again] = rank
            rank += column != outside
