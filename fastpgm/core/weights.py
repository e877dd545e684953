"""Weights are counts of rows. A survey's are not, and have to be rescaled."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from fastpgm.core.checks import check_weights
from fastpgm.core.errors import DataWarning

_HEAVY = 5.0  # a mean weight above this is on a population's scale, unless it is a count
_FEWEST_RESPONDENTS = 20
_RARE_SHARE = 0.1  # of the rows; a tally of varied rows has more that were seen once or twice


def survey_weights(weights: Any) -> Any:
    """Rescale a survey's weights, so that they sum to its effective sample size.

    `sample_weight` counts observations. A respondent who stands for 2,000 people is still one
    observation, and a model that took them for 2,000 would fit noise. The effective sample size is
    Kish's, ``sum(w) ** 2 / sum(w ** 2)``: the number of rows if the weights are equal, else less.

    Parameters
    ----------
    weights : array or Series of shape (n_rows,)
        One for each respondent, on any scale.

    Returns
    -------
    ndarray or Series
        Weights in the same proportions, to pass as `sample_weight`. A Series keeps its index.

    Examples
    --------
    >>> survey_weights([1000, 1000, 2000, 2000]).round(2).tolist()
    [0.6, 0.6, 1.2, 1.2]
    """
    if np.ndim(weights) != 1:
        raise ValueError(f"weights must hold one number per row; got shape {np.shape(weights)}")
    weight = check_weights(weights, len(weights), "weights", most=np.inf)
    weight /= weight.max()
    weight *= weight.sum() / (weight**2).sum()
    if isinstance(weights, pd.Series):
        return pd.Series(weight, weights.index, name=weights.name)
    return weight


def are_counts(weight: np.ndarray) -> bool:
    """Tell whether the weights are whole, and so may count separate observations."""
    return bool((weight == weight.round()).all())


def warn_if_too_light(weight: np.ndarray) -> None:
    """Point out, to the caller's caller, weights that leave next to no observations."""
    total = weight.sum()
    is_light = total < max(np.count_nonzero(weight) / 100, 0 if len(weight) < 2 else 1.001)
    if is_light and not np.isclose((weight**2).sum() / total, 1):  # as from `survey_weights`
        message = (
            f"sample_weight sums to {total:.3g}, so the model is smoothed as if it had that few "
            "rows. Scale the weights to sum to the number of observations, or pass "
            "fastpgm.survey_weights(weights) if each row is one respondent"
        )
        warnings.warn(message, DataWarning, stacklevel=3)


def warn_if_population_scale(codes: np.ndarray, weight: np.ndarray, stacklevel: int = 3) -> None:
    """Point out weights that seem to count a population, rather than what was observed."""
    n_rows, total = np.count_nonzero(weight), weight.sum()
    if n_rows < _FEWEST_RESPONDENTS or total <= _HEAVY * n_rows:
        return
    present = weight[weight > 0]
    if are_counts(present) and (present <= 2).mean() >= _RARE_SHARE:
        return
    if np.ptp(present) and _is_tally(codes[weight > 0]):
        return
    message = (
        f"sample_weight looks like survey weights: it makes {n_rows:,} rows count as "
        f"{total:,.0f} observations, so noise will pass for structure. If each row is one "
        "respondent, pass sample_weight=fastpgm.survey_weights(weights). If the weights do count "
        "observations, all is well"
    )
    warnings.warn(message, DataWarning, stacklevel=stacklevel)


def _is_tally(codes: np.ndarray) -> bool:
    """Tell whether rows repeat too evenly for a sample, as in one table of counts or several."""
    rows = np.ascontiguousarray(codes).view(f"V{codes.shape[1] * codes.itemsize}")
    repeats = np.unique(rows, return_counts=True)[1]
    if repeats.max() > 1:
        return bool(
            len(repeats) > 1 and repeats.mean() >= 2 and repeats.var() < repeats.mean() / 10
        )
    # No row repeats, which is telling only if some would by chance.
    shares = (np.unique(column, return_counts=True)[1] / len(codes) for column in codes.T)
    log_match = sum(np.log((share**2).sum()) for share in shares)
    return bool(len(codes) ** 2 * np.exp(log_match) > 1)
