"""Sequential logit models, a stronger baseline for ballots than Plackett-Luce.

Each choice is a softmax over the items left. An item's utility is a constant plus either a term
for each item already ranked, or a term for the previous item alone.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from fastpgm.core.parallel import checkpoint
from fastpgm.rankings.data import Rankings

CONTEXTS = ("ranked set", "previous item")
MAX_CHOICE_ITEMS = 31  # a situation is two sets of items, in the bits of one int64
_RIDGE = 0.1


def _choices(ballots: Rankings, context: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each distinct situation's features, the items ranked, and the counts of choices."""
    codes, n = ballots._codes.astype(np.int64), len(ballots.items)
    made = codes >= 0
    bits = made << codes.clip(0)
    previous = np.pad(bits, [(0, 0), (1, 0)])[:, :-1]
    keys = previous.cumsum(axis=1) | (previous << n if context == "previous item" else 0)
    keys, which = np.unique(keys[made], return_inverse=True)
    counts = np.bincount(which * n + codes[made], minlength=len(keys) * n).reshape(-1, n)
    ranked, last = np.hsplit(keys[:, None] >> np.arange(2 * n) & 1, 2)
    features = np.column_stack([np.ones(len(keys)), last if context == "previous item" else ranked])
    return features, ranked > 0, counts


def _log_chances(features: np.ndarray, ranked: np.ndarray, theta: np.ndarray) -> np.ndarray:
    utility = features @ theta.reshape(features.shape[1], -1)
    return log_softmax(np.where(ranked, -1e9, utility), axis=1)


def choice_model_score(train: Rankings, test: Rankings, context: str) -> float:
    """Fit a model, and return its mean log-likelihood per test ballot."""
    features, ranked, counts = _choices(train, context)
    totals = counts.sum(axis=1, keepdims=True)
    scale = np.sqrt(features.T @ counts + 1).ravel()  # evens out the curvature

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        theta = scaled / scale
        log_p = _log_chances(features, ranked, theta)
        slope = (features.T @ (totals * np.exp(log_p) - counts)).ravel() + _RIDGE * theta
        return _RIDGE / 2 * theta @ theta - (counts * log_p).sum(), slope / scale

    with threadpool_limits(1):  # on such small products, BLAS threads only get in the way
        theta = minimize(loss, np.zeros(len(scale)), method="L-BFGS-B", jac=True).x / scale
    features, ranked, counts = _choices(test, context)
    return float((counts * _log_chances(features, ranked, theta)).sum() / len(test))
