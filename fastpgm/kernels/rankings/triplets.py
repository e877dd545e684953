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
from numba.extending import intrinsic, models, register_model

from fastpgm.kernels.jit import helper, lean_kernel

FIRSTS, GAPS = 16, 8
TILE = FIRSTS * GAPS


def _lanes(context: Any, builder: Any, kind: Any, array: Any, start: Any, count: int) -> Any:
    """Return a pointer to `count` elements of an array, from a flat position, as one vector."""
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(element, vector.as_pointer())


class _Tile(types.Type):
    """A tile of numbers that stays in vector registers."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"tile[{dtype}]")


@register_model(_Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, TILE))


def _pick(builder: Any, low: Any, high: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(low, high, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


@intrinsic
def _compare(typing: Any, ranks: Any, first: Any, second: Any, weight: Any) -> Any:
    """Return at lane (d, j) `weight` if ``ranks[first + j] < ranks[second + d + j]``, or else 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def load(start: Any) -> Any:
            return builder.load(_lanes(context, builder, ranks, values[0], start, FIRSTS), align=1)

        position, firsts = values[1].type, load(values[1])
        seconds = [load(builder.add(values[2], position(gap))) for gap in range(GAPS)]
        while len(seconds) > 1:
            both = list(range(2 * seconds[0].type.count))
            pairs = zip(seconds[::2], seconds[1::2], strict=True)
            seconds = [_pick(builder, low, high, both) for low, high in pairs]
        firsts = _pick(builder, firsts, firsts, list(range(FIRSTS)) * GAPS)
        zeros = ir.VectorType(values[3].type, TILE)(None)
        weights = builder.insert_element(zeros, values[3], position(0))
        weights = _pick(builder, weights, zeros, [0] * TILE)
        return builder.select(builder.icmp_unsigned("<", firsts, seconds[0]), weights, zeros)

    return _Tile(weight)(ranks, types.intp, types.intp, weight), generate


@intrinsic
def _add(typing: Any, counters: Any, start: Any, tile: Any) -> Any:
    """Add a tile to `counters`, from a flat position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        add = builder.fadd if tile.dtype in types.real_domain else builder.add
        target = _lanes(context, builder, counters, values[0], values[1], TILE)
        builder.store(add(builder.load(target, align=1), values[2]), target, align=1)

    return types.void(counters, types.intp, tile), generate


@intrinsic
def _move(typing: Any, counters: Any, start: Any, totals: Any, place: Any) -> Any:
    """Add a tile of `counters` to one of `totals`, and clear it."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source = _lanes(context, builder, counters, values[0], values[1], TILE)
        target = _lanes(context, builder, totals, values[2], values[3], TILE)
        moved, total = builder.load(source, align=1), builder.load(target, align=1)
        builder.store(moved.type(None), source, align=1)
        if counters.dtype in types.integer_domain:
            moved = builder.uitofp(moved, total.type)
        builder.store(builder.fadd(total, moved), target, align=1)

    return types.void(counters, types.intp, totals, types.intp), generate


@helper
def _spill(counters: np.ndarray, load: np.ndarray, totals: np.ndarray, slot: int) -> None:
    _move(counters, np.intp(slot) * TILE, totals, np.intp(slot) * (TILE + 1))
    totals[slot, TILE] += load[slot]
    load[slot] = 0


@lean_kernel
def count_tile(
    ranks: np.ndarray,
    weight: np.ndarray,
    item: int,
    first: int,
    gap: int,
    shift: int,
    capacity: float,
    counters: np.ndarray,
    load: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Count a tile's comparisons by the rank of each of a run of items, from `item` on.

    A row of `ranks` holds n ranks twice over and a spare byte, and a tile may read 32 bytes past
    it. A rank's bin is ``rank >> shift``, and ``totals[i * n_bins + bin]`` receives the weight of
    each comparison, then that of the bin. `counters` and `load` are zeroed scratch of the weights'
    type, holding `capacity`.
    """
    stride = ranks.shape[1]
    n_bins = ((stride // 2 - 1) >> shift) + 1
    n_items = len(load) // n_bins
    for row in range(len(weight)):
        start, added = row * stride + first, weight[row]
        room = capacity - added
        tile = _compare(ranks, start, start + gap, added)
        for i in range(n_items):
            slot = np.uintp(i * n_bins + (ranks[row, np.uintp(item + i)] >> (shift & 7)))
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
    totals: np.ndarray, known: np.ndarray, gains: np.ndarray, aheads: np.ndarray
) -> None:
    """Turn the totals of `count_tile` into a tile of `gains` for each item, in nats.

    `known` lists x log x for whole x, and is empty unless all the weights are whole. `gains` and
    the scratch `aheads` come zeroed.
    """
    n_bins = len(totals) // len(gains)
    for i in range(len(gains)):
        gain, ahead, everyone = gains[i], aheads[i], 0.0
        for slot in range(i * n_bins, (i + 1) * n_bins):
            whole = totals[slot, TILE]
            if whole == 0:
                continue
            if whole < len(known):
                b = np.uint32(np.int32(whole))
                for lane in range(TILE):
                    a = np.uint32(np.int32(totals[slot, lane]))
                    gain[lane] += known[a] + known[np.uint32(b - a)] - known[b]
            else:
                of_whole = _x_log_x(whole)
                for lane in range(TILE):
                    part = totals[slot, lane]
                    gain[lane] += _x_log_x(part) + _x_log_x(whole - part) - of_whole
            for lane in range(TILE):
                ahead[lane] += totals[slot, lane]
            everyone += whole
        of_everyone = _x_log_x(everyone)
        for lane in range(TILE):
            if everyone < len(known):
                apart = known[int(ahead[lane])] + known[int(everyone - ahead[lane])]
            else:
                apart = _x_log_x(ahead[lane]) + _x_log_x(everyone - ahead[lane])
            gain[lane] = (gain[lane] - (apart - of_everyone)) / everyone


@lean_kernel
def place_tile(gains: np.ndarray, item: int, first: int, gap: int, information: np.ndarray) -> None:
    """Copy the tiles of a run of items into ``information[i, j, k]``, where all three differ."""
    n = len(information)
    for lane in range(TILE):
        j, d = first + lane % FIRSTS, gap + lane // FIRSTS
        k = (j + d) % n
        if j >= n or 2 * d > n or (2 * d == n and j > k):
            continue
        for i in range(item, item + len(gains)):
            if i != j and i != k:
                information[i, j, k] = information[i, k, j] = gains[i - item, lane]
