"""What the single ranking models share."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fastpgm._base import Data, Model
from fastpgm._checks import brief
from fastpgm._parallel import in_blocks
from fastpgm.rankings.encoding import Items, check_rankings, distinct, tally
from fastpgm.rankings.queries import RankingQueries

_FADE = 0.75  # how much less each later choice says about a voter


def _tastes(codes: np.ndarray) -> np.ndarray:
    """Return each ballot as a vector that is largest at its first choices."""
    tastes = np.zeros((len(codes), codes.shape[1] + 2))  # padding lands in the last columns
    np.put_along_axis(tastes, codes, _FADE ** np.arange(codes.shape[1]), axis=1)
    return tastes[:, :-2]


class RankingModel(RankingQueries, Model):
    """A model of `Rankings`. `_conditional` takes the query "next", "ranks" or "pairs"."""

    @property
    def _family(self) -> str:
        return "rankings"

    def _learn_encoding(self, X: Any, X_val: Any) -> tuple[Items, np.ndarray]:
        if not len(check_rankings(X)):
            raise ValueError("there are no ballots to learn from")
        if len(X.items) < 2:
            raise ValueError(f"a ranking model needs two items or more; got {brief(X.items)}")
        encoding = Items(X.items)
        return encoding, encoding.encode(X)

    def _clusters(
        self, data: Data, weight: np.ndarray, n_clusters: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Gather the ballots around a few of them, drawn at random."""
        ballots, (codes, _, kind) = tally(data, weight), distinct(data)
        luck = np.log(ballots.weight) + rng.gumbel(size=len(ballots.weight))
        centres = _tastes(ballots.codes[np.argsort(-luck)[:n_clusters]])
        nearest = np.empty(len(codes), np.intp)

        def assign(rows: slice) -> None:
            nearest[rows] = cdist(_tastes(codes[rows]), centres, "sqeuclidean").argmin(axis=1)

        in_blocks(assign, len(codes), 2**20 // codes.shape[1], self.n_jobs)
        return nearest[kind]

    def _log_evidence_of(self, data: Data) -> np.ndarray:
        codes, _, kind = distinct(data)
        return self._log_evidence(codes)[kind]
