"""Pair counts of a bit-packed table.

Every category of every column has an *indicator*, one bit per row. In a table of binary columns
alone, only the value 1 has one, and the other counts follow by subtraction. A *pair matrix* holds
a number for each two indicators, with single counts on its diagonal. Only its 16 by 16 tiles on
and above the diagonal are filled.
"""

from typing import NamedTuple

import numpy as np

from fastpgm.kernels.jit import helper, lean_kernel
from fastpgm.kernels.simd import LANES, lanes_of, like, load, lowest_bit, popcount, store, where

WORDS = 64  # of 32 rows each, per pass, so that the packed columns stay in the cache


class Packed(NamedTuple):
    """A complete table as indicator bits."""

    bits: np.ndarray  # uint16 [row, indicator // 16]
    weight: np.ndarray  # [row]
    weighted: bool  # if not, each listed row counts once
    binary: bool
    n_values: np.ndarray  # [column]
    first: np.ndarray  # [column]: its first indicator


@lean_kernel
def pack(codes: np.ndarray, first: np.ndarray, binary: bool, bits: np.ndarray) -> None:
    """Set the indicator bits of complete rows. `bits` starts at zero."""
    for row in range(len(codes)):
        if binary:
            for block in range(bits.shape[1]):
                word = 0
                for lane in range(min(LANES, codes.shape[1] - LANES * block)):
                    word |= codes[row, LANES * block + lane] << lane
                bits[row, block] = word
        else:
            for column in range(codes.shape[1]):
                indicator = first[column] + codes[row, column]
                bits[row, indicator >> 4] |= 1 << (indicator & 15)


@helper
def select_rows(table: Packed, rows: np.ndarray, column: int, value: int, out: np.ndarray) -> int:
    """List in `out`, which needs one spare place, the rows with a value. Return how many."""
    indicator, wanted = (column, value) if table.binary else (table.first[column] + value, 1)
    n = np.uint64(0)
    for row in rows:
        out[n] = row
        bit = table.bits[np.uint64(row), np.uint64(indicator >> 4)] >> (indicator & 15) & 1
        n += np.uint64(bit == wanted)
    return np.int64(n)


@helper
def value_count(table: Packed, pairs: np.ndarray, total: float, column: int, value: int) -> float:
    """Return the single count of a value, from a pair matrix over `total` rows."""
    if table.binary:
        return pairs[column, column] if value else total - pairs[column, column]
    return pairs[table.first[column] + value, table.first[column] + value]


@helper
def _count_by_popcount(
    bits: np.ndarray, rows: np.ndarray, words: np.ndarray, counts: np.ndarray, fresh: bool
) -> None:
    """Count at most 32 * WORDS rows: turn them into packed columns, then AND each two."""
    n_words = (len(rows) + 31) >> 5
    for word in range(n_words):
        for block in range(bits.shape[1]):
            columns, bit = like(words, 0), like(words, 1)
            for k in range(32 * word, min(32 * word + 32, len(rows))):
                present = lanes_of(bits[np.uint64(rows[np.uint64(k)]), block])
                columns, bit = where(present, columns | bit, columns), bit + bit
            store(words, (block, word, 0), columns)
    for i in range(0, LANES * bits.shape[1], 4):
        own, lane = np.uint64(i >> 4), i & 15
        for block in range(i >> 4, bits.shape[1]):
            a = b = c = d = like(words, 0)
            for word in range(n_words):
                columns = load(words, (block, word, 0))
                a = a + popcount(columns & words[own, word, lane])
                b = b + popcount(columns & words[own, word, lane + 1])
                c = c + popcount(columns & words[own, word, lane + 2])
                d = d + popcount(columns & words[own, word, lane + 3])
            j = LANES * block
            if fresh:
                store(counts, (i, j), a)
                store(counts, (i + 1, j), b)
                store(counts, (i + 2, j), c)
                store(counts, (i + 3, j), d)
            else:
                store(counts, (i, j), load(counts, (i, j)) + a)
                store(counts, (i + 1, j), load(counts, (i + 1, j)) + b)
                store(counts, (i + 2, j), load(counts, (i + 2, j)) + c)
                store(counts, (i + 3, j), load(counts, (i + 3, j)) + d)


@lean_kernel
def count_pairs(table: Packed, rows: np.ndarray, words: np.ndarray, counts: np.ndarray) -> float:
    """Fill a pair matrix with the counts of some rows, and return their total weight."""
    bits = table.bits
    if not table.weighted:
        for start in range(0, max(len(rows), 1), 32 * WORDS):
            _count_by_popcount(bits, rows[start : start + 32 * WORDS], words, counts, start == 0)
        return float(len(rows))
    for i in range(LANES * bits.shape[1]):
        for block in range(i >> 4, bits.shape[1]):
            store(counts, (i, LANES * block), 0.0)
    total = 0.0
    for row in rows:
        weight = table.weight[row]
        total += weight
        for own in range(bits.shape[1]):
            left = np.int64(bits[row, own])
            while left:
                i = LANES * own + lowest_bit(left)
                left &= left - 1
                for block in range(own, bits.shape[1]):
                    before = load(counts, (i, LANES * block))
                    after = where(lanes_of(bits[row, block]), before + weight, before)
                    store(counts, (i, LANES * block), after)
    return total


@lean_kernel
def combine(a: float, first: np.ndarray, b: float, second: np.ndarray, out: np.ndarray) -> None:
    """Set ``out = a * first + b * second``, for pair matrices."""
    for i in range(len(out)):
        for j in range(i & -LANES, len(out), LANES):
            store(out, (i, j), load(first, (i, j)) * a + load(second, (i, j)) * b)
