"""What every benchmark shares: timing, and the shape of a result."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Comparison(NamedTuple):
    """One job, done by fastpgm and by something else in the same run."""

    job: str
    against: str
    ours: float  # seconds
    theirs: float
    our_score: float | None = None  # mean test log-likelihood, where the job has one
    their_score: float | None = None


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
