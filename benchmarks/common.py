"""What every benchmark shares: timing, and the shape of a result."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

EIGHT = "nltcs", "plants", "dna", "jester", "baudio", "bnetflix", "accidents", "pumsb_star"


class Comparison(NamedTuple):
    """One job, done by fastpgm and by something else in the same run."""

    job: str
    against: str
    ours: float  # seconds
    theirs: float
    our_score: float | None = None  # mean test log-likelihood, where the job has one
    their_score: float | None = None


class Measure(NamedTuple):
    """What a job costs one version of fastpgm."""

    job: str
    cost: float
    score: float | None = None  # mean test log-likelihood, where the job has one
    unit: str = "seconds"  # or "bytes"


class Floor(NamedTuple):
    """A hot kernel beside a loop that does nothing but its unavoidable operation."""

    kernel: str
    unit: str
    ours: float  # nanoseconds per unit
    floor: float


def timed(work: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """Return the least time of several calls, in seconds, and the last result.

    With two or more repeats, the least time leaves out compilation.
    """
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def with_gaps(X: np.ndarray, share: float) -> np.ndarray:
    """Return a table with about this share of its cells missing."""
    return np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)


def sparse_table(n_rows: int) -> Any:
    """Draw 2,000 columns, 2% of them set, from 20 topics, a topic at a time."""
    rng = np.random.default_rng(0)
    topics = rng.gamma(0.3, 0.02 / 0.3, (20, 2000))
    return sparse.vstack([sparse.csr_array(rng.random((n_rows // 20, 2000)) < p) for p in topics])


def clustered_table(n_rows: int, n_columns: int, n_values: int) -> np.ndarray:
    """Draw rows whose cells each copy one of several prototypes, or as often are noise."""
    rng = np.random.default_rng(0)
    copies = rng.integers(n_values, size=(20, n_columns))[rng.integers(20, size=n_rows)]
    noise = rng.integers(n_values, size=copies.shape)
    return np.where(rng.random(copies.shape) < 0.5, copies, noise)
