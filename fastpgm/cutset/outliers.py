"""Odd rows: the likelihood ratio of "one cell is wrong" to "the model made this row".

A wrong cell is independent of its row. It mostly comes from its column's own distribution, as when
two rows' cells are swapped, and now and then it is wild: any category, or a number from a Cauchy
distribution as wide as the column.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from fastpgm.core.frames import to_pandas
from fastpgm.cutset.engine import Engine
from fastpgm.cutset.evidence import of_rows

WILD = 0.02  # the share of wrong cells that are wild


def _log_wrong(model: Any, X: Any) -> np.ndarray:
    """Return each cell's log-density if it is wrong. Those of missing cells mean nothing."""
    columns = model._columns
    labelled = set(range(len(columns.labels))) - set(columns.scales)
    codes = columns.encode(X, ignored=labelled)  # `cell_scores` has spoken of unknown categories
    nothing = np.full((1, codes.shape[1]), -1, columns.code_type)
    marginal = Engine(model).marginals(of_rows(columns, nothing))[0]
    swapped = np.log(np.maximum(marginal, 1e-300))[columns.starts[:-1] + codes.clip(0)]
    wild = np.tile(-np.log(columns.n_values), (len(codes), 1))
    for j, numbers in columns.read_numbers(X).items():
        scale = columns.scales[j]
        centre, width = (scale.edges[-1] + scale.edges[0]) / 2, np.ptp(scale.edges) / 2
        swapped[:, j] += scale.log_density(numbers)
        distance = np.hypot(width, np.nan_to_num(numbers - centre))
        wild[:, j] = np.log(width / np.pi) - 2 * np.log(distance)
    return np.logaddexp(np.log1p(-WILD) + swapped, np.log(WILD) + wild)


def find_outliers(model: Any, X: Any) -> pd.DataFrame:
    """Return each row's score and the column to blame, as `TableQueries.outliers` describes."""
    columns, X = model._columns, to_pandas(X)
    right = model.cell_scores(X)
    ratios = columns.arranged_like(X, pd.DataFrame(_log_wrong(model, X))).to_numpy()
    shown = right.notna().to_numpy()
    ratios, n_shown = np.where(shown, ratios - right.to_numpy(), -np.inf), shown.sum(axis=1)
    ratios[n_shown == 0, 0] = 0  # a row that shows nothing is no evidence either way
    names = np.fromiter([*right.columns, None], object)
    blamed = pd.Series(names[np.where(n_shown, ratios.argmax(axis=1), -1)], dtype=object)
    score = logsumexp(ratios, axis=1) - np.log(n_shown.clip(1))
    return pd.DataFrame({"score": score, "column": blamed}).set_axis(right.index)
