"""The mutual information between one item's rank and the order of two others.

A *tile* is 128 pairs of items, (j, j + d) around a circle, for 16 values of j and 8 of d. A
ballot's comparisons of a tile are a vector of bytes, which is added to one counter for each
item: the one for that item's rank. So a count costs one vector addition per 32 pairs, however
many ranks there are, where masks and popcounts would cost a pass over the ballots for each rank.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastpgm.kernels.jit import helper, lean_kernel

FIRSTS, GAPS = 16, 8
TILE = FIRSTS * GAPS


def _lanes(context: Any, builder: Any, kind: Any, array: Any, start: Any, count: int) -> Any:
    """Return a pointer to `count` elements of an array, from a flat position, as one vector."""
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(element, vector.as_pointer())


@intrinsic
def _compare(typing: Any, ranks: Any, first: Any, second: Any, weight: Any, tile: Any) -> Any:
    """Set ``tile[d, j]`` to `weight` where ``ranks[first + j] < ranks[second + d + j]``, else 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def load(start: Any) -> Any:
            return builder.load(_lanes(context, builder, ranks, values[0], start, FIRSTS), align=1)

        def join(low: Any, high: Any) -> Any:
            return builder.shuffle_vector(low, high, indices(list(range(2 * FIRSTS))))

        indices, position = ir.VectorType(ir.IntType(32), 2 * FIRSTS), values[1].type
        zeros = ir.VectorType(values[3].type, 2 * FIRSTS)(None)
        weights = builder.insert_element(zeros, values[3], position(0))
        weights = builder.shuffle_vector(weights, zeros, indices(None))
        firsts = load(values[1])
        for gap in range(0, GAPS, 2):
            seconds = (load(builder.add(values[2], position(d))) for d in (gap, gap + 1))
            ahead = builder.icmp_unsigned("<", join(firsts, firsts), join(*seconds))
            out = _lanes(context, builder, tile, values[4], position(gap * FIRSTS), 2 * FIRSTS)
            builder.store(builder.select(ahead, weights, zeros), out, align=1)

    return types.void(ranks, types.intp, types.intp, tile.dtype, tile), generate


@intrinsic
def _add(typing: Any, counters: Any, start: Any, tile: Any) -> Any:
    """Add a tile to `counters`, from a flat position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        add = builder.fadd if tile.dtype in types.real_domain else builder.add
        target = _lanes(context, builder, counters, values[0], values[1], TILE)
        source = _lanes(context, builder, tile, values[2], values[1].type(0), TILE)
        total = add(builder.load(target, align=1), builder.load(source, align=1))
        builder.store(total, target, align=1)

    return types.void(counters, types.intp, tile), generate


@helper
def _spill(counters: np.ndarray, load: np.ndarray, totals: np.ndarray, slot: int) -> None:
    for lane in range(TILE):
        totals[slot, lane] += counters[slot, lane]
        counters[slot, lane] = 0
    totals[slot, TILE] += load[slot]
    load[slot] = 0


@lean_kernel
def count_tile(
    ranks: np.ndarray,
    weight: np.ndarray,
    item: int,
    first: int,
    gap: int,
    capacity: float,
    tile: np.ndarray,
    counters: np.ndarray,
    load: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Count a tile's comparisons by the rank of each of a run of items, from `item` on.

    A row of `ranks` holds n ranks twice over and a spare byte, and a tile may read 32 bytes past
    it. ``totals[i * n + rank]`` receives the weight of each comparison, then that of the rank.
    `tile`, `counters` and `load` are zeroed scratch of the weights' type, holding `capacity`.
    """
    stride = ranks.shape[1]
    n = stride // 2
    n_items = len(load) // n
    for row in range(len(weight)):
        start, added = row * stride + first, weight[row]
        room = capacity - added
        _compare(ranks, start, start + gap, added, tile)
        for i in range(n_items):
            slot = np.uintp(i * n + ranks[row, np.uintp(item + i)])
            if load[slot] > room:
                _spill(counters, load, totals, slot)
            load[slot] += added
            _add(counters, np.intp(slot) * TILE, tile)
    for each in range(len(load)):
        _spill(counters, load, totals, np.uintp(each))


@helper
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@lean_kernel
def tile_information(
    totals: np.ndarray, item: int, first: int, gap: int, known: np.ndarray, information: np.ndarray
) -> None:
    """Turn the totals of `count_tile` into ``information[i, j, k]``, in nats.

    `known` lists x log x for whole x, and is empty unless all the weights are whole.
    """
    n = len(information)
    for i in range(len(totals) // n):
        for lane in range(TILE):
            j, d = first + lane % FIRSTS, gap + lane // FIRSTS
            k = (j + d) % n
            if j >= n or 2 * d > n or (2 * d == n and j > k) or j == item + i or k == item + i:
                continue
            gain = ahead = everyone = 0.0
            for slot in range(i * n, (i + 1) * n):
                part, whole = totals[slot, lane], totals[slot, TILE]
                if whole < len(known):
                    a, b = np.uintp(np.intp(part)), np.uintp(np.intp(whole))
                    gain += known[a] + known[b - a] - known[b]
                else:
                    gain += _x_log_x(part) + _x_log_x(whole - part) - _x_log_x(whole)
                ahead += part
                everyone += whole
            gain -= _x_log_x(ahead) + _x_log_x(everyone - ahead) - _x_log_x(everyone)
            information[item + i, j, k] = information[item + i, k, j] = gain / everyone
