"""A column's shares in groups of rows, as observed and as modelled."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fastpgm.core.checks import brief, check_number, check_weights
from fastpgm.core.weights import are_counts, warn_if_population_scale
from fastpgm.cutset.engine import Engine
from fastpgm.cutset.evidence import of_likelihood, read_conditions

MAX_COMBINATIONS = 10**6


def compare_shares(
    model: Any, X: Any, column: Any, by: Any, given: Any, bins: Any, confidence: float, weights: Any
) -> pd.DataFrame:
    """Answer a table model's `compare`."""
    columns = model._encoding
    check_number("confidence", confidence, 0, 0.999999, strict=True)
    chosen = [*([] if by is None else columns.find_all(by, "by")), columns.find(column)]
    if chosen[-1] in chosen[:-1]:
        raise ValueError(f"by must not hold the compared column, {column!r}")
    if (size := math.prod(columns.n_values[chosen].tolist())) > MAX_COMBINATIONS:
        raise ValueError(
            f"the columns {brief(columns.labels[j] for j in chosen)} have {size:,} combinations; "
            f"the limit is {MAX_COMBINATIONS:,}"
        )
    likelihood = read_conditions(columns, given, "given", model._reading["lenient"])
    codes = columns.encode(X, **model._reading)
    if not len(codes):
        raise ValueError("X has no rows")
    weight = check_weights(weights, len(codes))
    if is_counted := are_counts(weight):
        warn_if_population_scale(codes, weight, stacklevel=4)

    joint = Engine(model).joint(of_likelihood(columns, likelihood), chosen)
    allowed = np.split(likelihood, columns.starts[1:-1])
    used = (codes[:, chosen] >= 0).all(axis=1)
    for j, own in enumerate(allowed):
        if (own < 1).any():
            used &= np.append(own > 0, False)[codes[:, j]]
    levels, places = [columns.index(j) for j in chosen], codes[:, chosen].T

    cell = np.ravel_multi_index(tuple(places[:, used]), joint.shape)
    sums, squares = (
        np.bincount(cell, each, joint.size).reshape(-1, joint.shape[-1])
        for each in (weight[used], weight[used] ** 2)
    )
    modelled = joint.reshape(sums.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = _observed_shares(sums, None if is_counted else squares, confidence)
        found["modelled"] = modelled / modelled.sum(axis=1, keepdims=True)
    numbers = list(np.indices(joint.shape).reshape(len(chosen), -1))
    index = pd.MultiIndex(levels, numbers, names=[level.name for level in levels])
    flat = {name: np.broadcast_to(each, sums.shape).ravel() for name, each in found.items()}
    frame = pd.DataFrame(flat, index if len(chosen) > 1 else levels[0])
    return frame[frame["modelled"].notna()]  # without the groups that `given` rules out


def _observed_shares(
    sums: np.ndarray, squares: np.ndarray | None, confidence: float
) -> dict[str, np.ndarray]:
    """Return sizes, shares and intervals from the weight of each [group, category].

    A survey's weights come with the sums of their squares.
    """
    total = sums.sum(axis=1, keepdims=True)
    share = sums / total
    if squares is None:
        n = size = total.astype(np.int64)
    else:
        all_squares = squares.sum(axis=1, keepdims=True)
        n = np.nan_to_num(total**2 / all_squares)
        # Kish's size is too great for a category whose rows weigh more than the others do.
        variance = (squares * (1 - share) ** 2 + (all_squares - squares) * share**2) / total**2
        size = np.fmin(n, share * (1 - share) / variance)
    pull = ndtri((1 + confidence) / 2) ** 2 / size
    centre, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((centre + sign * reach) / (1 + pull) for sign in (-1, 1))
    return {"n": n, "observed": share, "low": low.clip(0, share), "high": high.clip(share, 1)}
