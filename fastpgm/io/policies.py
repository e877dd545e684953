"""From the marks on ballots to strict orders: ties, overvotes, skipped ranks and repeats."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fastpgm.core.errors import arg
from fastpgm.io.source import Report
from fastpgm.rankings.data import check_size

BLANK, OVERVOTE = -1, -2  # in place of an item's number

_ENDS = {"truncate": "cut short at {}", "drop": "dropped for {}", "error": ""}
# For each argument, the fault and what the report says of each policy. The default is first.
POLICIES = {
    "ties": ("a tie", _ENDS),
    "overvotes": ("an overvote", {**_ENDS, "skip": "read past {}"}),
    "skipped": ("a skipped rank", {"close": "closed up over {}", **_ENDS}),
    "repeats": ("a repeated item", {"first": "with {} kept at its first place", **_ENDS}),
    "empty": ("no ranked item", {"drop": "dropped for being empty", "keep": "", "error": ""}),
}
_BLOCK_CELLS = 1 << 18


@dataclass
class Marks:
    """Ballots as cast: each row pairs items with the ranks that it gave them, in any order."""

    items: list[str]
    numbers: np.ndarray  # (n_rows, width): an item's number, BLANK or OVERVOTE
    ranks: np.ndarray  # broadcasts to the same shape; 1 is best
    lines: np.ndarray
    counts: np.ndarray | None = None  # voters per row, if not one each


def _repeats(numbers: np.ndarray) -> np.ndarray:
    """Mark each item that stands earlier in its row too."""
    order = np.argsort(numbers, axis=1, kind="stable")
    ordered = np.take_along_axis(numbers, order, axis=1)
    repeats = np.zeros(numbers.shape, bool)
    again = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] >= 0)
    np.put_along_axis(repeats, order[:, 1:], again, axis=1)
    return repeats


def _faults(numbers: np.ndarray, ranks: np.ndarray) -> dict[str, np.ndarray]:
    """Mark where each kind of fault stands, in rows sorted by rank with infinity for blanks."""
    repeats = _repeats(numbers)
    live = (numbers != BLANK) & ~repeats
    following = np.full(ranks.shape, np.inf)  # the rank of the next live mark
    following[:, :-1] = np.minimum.accumulate(np.where(live, ranks, np.inf)[:, :0:-1], 1)[:, ::-1]
    tied = live & (following == ranks)
    is_last = ranks == np.where(live, ranks, 0).max(axis=1, keepdims=True)
    # Both 1, 1, 2 and 1, 1, 3 go on after a tie without skipping.
    expected = np.tile(np.arange(1.0, ranks.shape[1] + 1), (len(ranks), 1))
    expected[:, 1:] = np.maximum(expected[:, 1:], ranks[:, :-1] + 1)
    return {
        "final": tied & is_last,
        "ties": tied & ~is_last,
        "overvotes": numbers == OVERVOTE,
        "skipped": (numbers != BLANK) & (ranks > expected) & ~tied,
        "repeats": repeats,
    }


def _settle(
    numbers: np.ndarray, ranks: np.ndarray, policies: Mapping[str, str]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return strict orders padded with BLANK, and the rows that met each fault."""
    ranks = np.where(numbers == BLANK, np.inf, ranks)
    order = np.argsort(ranks, axis=1, kind="stable")
    numbers, ranks = (np.take_along_axis(each, order, axis=1) for each in (numbers, ranks))
    faults = _faults(numbers, ranks)
    stops = faults["final"].copy()
    for name, where in faults.items():
        if policies.get(name) in _ENDS:
            stops |= where
    ended = np.logical_or.accumulate(stops, axis=1)
    reached = np.ones_like(ended)  # what follows a ballot's end is no fault
    reached[:, 1:] = ~ended[:, :-1]
    listed = (numbers >= 0) & ~ended & ~faults["repeats"]
    orders = np.full(numbers.shape, BLANK, np.int16)
    orders[np.arange(numbers.shape[1]) < listed.sum(axis=1, keepdims=True)] = numbers[listed]
    return orders, {name: (where & reached).any(axis=1) for name, where in faults.items()}


def apply_policies(marks: Marks, policies: Mapping[str, str], report: Report) -> np.ndarray:
    """Return the codes of a `Rankings`, a row per voter, and report every change."""
    n_rows, width = marks.numbers.shape
    n_items = len(marks.items)
    counts = np.ones(n_rows, np.int64) if marks.counts is None else marks.counts
    check_size(max(n_rows, int(counts.sum(dtype=float))), n_items)
    codes = np.full((n_rows, n_items), BLANK, np.int16)
    met = {name: np.zeros(n_rows, bool) for name in ["final", *POLICIES]}
    ranks = np.broadcast_to(marks.ranks, marks.numbers.shape)
    step = max(1, _BLOCK_CELLS // width)
    for start in range(0, n_rows, step):
        block = slice(start, start + step)
        orders, faults = _settle(marks.numbers[block], ranks[block], policies)
        codes[block, :width] = orders[:, :n_items]
        for name, rows in faults.items():
            met[name][block] = rows
    met["empty"] = codes[:, 0] == BLANK
    kept = counts > 0
    report.note("ballots whose final tie was read as unranked", counts[met["final"]].sum())
    for name, (fault, outcomes) in POLICIES.items():
        rows, policy = met[name] & kept, policies[name]
        if policy == "error" and rows.any():
            line = marks.lines[np.argmax(rows)]
            raise ValueError(f"the ballot on line {line} has {fault}, and {arg(name, policy)}")
        if outcomes[policy]:
            report.note(f"ballots {outcomes[policy].format(fault)}", counts[rows].sum())
        if policy == "drop":
            kept &= ~rows
    return np.repeat(codes, counts * kept, axis=0)
