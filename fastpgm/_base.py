"""What all models share: the estimator methods, and the protocol that ensembles rely on.

Inside the boundary a data set is a matrix of small integer *codes*, with -1 for what is unknown:
a table's row holds a category number per column, and a ballot holds item numbers, best first.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from fastpgm._archive import write_model
from fastpgm._checks import check_number, check_rng, check_weights
from fastpgm._errors import DataWarning

VALIDATION_SHARE = 0.15


class Encoding(ABC):
    """The translation between the user's labels and codes."""

    family: ClassVar[str]

    @abstractmethod
    def encode(self, X: Any) -> np.ndarray:
        """Check new data and return its codes, C-ordered and writable."""

    @abstractmethod
    def encode_given(self, given: Any) -> np.ndarray:
        """Return one row of codes, shaped (1, width), for a query's evidence or None."""

    @abstractmethod
    def decode(self, codes: np.ndarray) -> Any:
        """Return complete rows of codes in the user's labels."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return the constructor's arguments, as labels and lists, for a model file."""


class Rows(NamedTuple):
    """Encoded rows and their weights."""

    codes: np.ndarray
    weight: np.ndarray


@dataclass(eq=False)
class Data:
    """A training set, encoded once and shared by all members of an ensemble."""

    encoding: Any
    codes: np.ndarray
    weight: np.ndarray
    cache: dict[str, Any] = field(default_factory=dict)  # a family's packed copy and the like

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "cache": {}}  # cheaper to rebuild on a worker than to send


def hold_out(data: Data, weight: np.ndarray, rng: np.random.Generator) -> tuple[Data, Rows]:
    """Set rows aside: return the data without their weight, and the rows themselves.

    A row that the user weighted as many is divided. A bootstrap's copies are not, as they would
    then validate each other.
    """
    present = np.flatnonzero(weight)
    copies, share = np.maximum(data.weight[present].round(), 1), np.zeros(len(weight))
    if copies.max() > 1:
        share[present] = rng.binomial(copies.astype(np.int64), VALIDATION_SHARE) / copies
    if not 0 < share.sum() < len(present):
        share[:], size = 0, max(1, round(VALIDATION_SHARE * len(present)))
        share[rng.choice(present, size, replace=False)] = 1
    aside = np.flatnonzero(share)
    taken = np.round(weight * share, 9) if copies.max() > 1 else weight * share  # counts stay whole
    rest = np.maximum(weight - taken, 0)
    rows = Rows(data.codes[aside], (weight * share)[aside])
    return Data(data.encoding, data.codes, rest if rest.any() else weight), rows


class Model(DensityMixin, BaseEstimator, ABC):
    """A density model with exact inference."""

    n_jobs: int | None
    random_state: Any
    _encoding: Any

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, X_val: Any = None) -> Self:
        """Learn the model.

        Parameters
        ----------
        X : Rankings, or array, sparse matrix or DataFrame of shape (n_rows, n_columns)
            The training data: rankings for a ranking model, a table for the others.
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional
            How many rows each row stands for.
        X_val : like `X`, optional
            Validation rows, for a model that chooses settings, prunes or stops early. Without
            them such a model sets 15% of `X` aside. Other models make no use of them.

        Returns
        -------
        self
        """
        self._check_all_params()
        rng = check_rng(self.random_state)
        encoding, codes = self._learn_encoding(X, X_val)
        data = Data(encoding, codes, check_weights(sample_weight, len(codes)))
        if data.weight.sum() < max(
            np.count_nonzero(data.weight) / 100, 0 if len(codes) < 2 else 1.001
        ):
            message = (
                f"sample_weight sums to {data.weight.sum():.3g}, so the model is smoothed as if it "
                "had that few rows. Scale the weights to sum to the number of observations"
            )
            warnings.warn(message, DataWarning, stacklevel=2)
        valid = None
        if X_val is not None:
            valid_codes = encoding.encode(X_val, **self._reading)
            if not len(valid_codes):
                raise ValueError("X_val has no rows")
            valid = Rows(valid_codes, np.ones(len(valid_codes)))
        # Fitting a twin leaves this model as it was after an error or Ctrl-C.
        twin = self._spawn(encoding)
        twin._fit(data, data.weight, valid, rng)
        self.__dict__.update(twin.__dict__)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the exact log-likelihood of each row, in nats.

        Parameters
        ----------
        X : like the training data
            Missing cells are summed out. A truncated ballot is scored as a prefix.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        check_is_fitted(self)
        return self._log_evidence(self._encoding.encode(X, **self._reading))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the rows, in nats.

        Parameters
        ----------
        X : like the training data
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        float
        """
        scores = self.score_samples(X)
        if not len(scores):
            raise ValueError("X has no rows to score")
        return float(np.average(scores, weights=check_weights(sample_weight, len(scores))))

    def sample(self, n_samples: int = 1, given: Any = None, random_state: Any = None) -> Any:
        """Draw complete rows, exactly.

        Parameters
        ----------
        n_samples : int
        given : dict or list, optional
            Evidence that all samples share: values by column, or a ballot's first choices.
        random_state : int or numpy.random.Generator, optional

        Returns
        -------
        Rankings, DataFrame or ndarray
            The same kind as the training data.
        """
        check_is_fitted(self)
        check_number("n_samples", n_samples, whole=True)
        codes = np.repeat(self._encoding.encode_given(given, **self._reading), n_samples, axis=0)
        return self._encoding.decode(self._draw(codes, check_rng(random_state)))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `fastpgm.load` opens.

        Parameters
        ----------
        path : path-like
            Replaced in one step, so that a failure leaves any earlier file whole.
        """
        check_is_fitted(self)
        self._check_all_params()  # `load` would refuse bad ones
        write_model(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoding")

    def _check_all_params(self) -> None:
        self._check_params()
        check_number("n_jobs", self.n_jobs, -np.inf, whole=True, also=[None])
        if self.n_jobs == 0:
            raise ValueError("n_jobs must not be 0; use None for all cores")

    def _spawn(self, encoding: Encoding) -> Self:
        """Return an unfitted model with the same parameters, ready for `_fit`."""
        twin = type(self)(**self.get_params(deep=False))
        twin._encoding = encoding
        return twin

    @property
    def _lenient(self) -> bool:
        """Whether unknown categories count as missing. Only table models have the option."""
        return getattr(self, "handle_unknown", None) == "missing"

    @property
    def _reading(self) -> dict[str, bool]:
        return {"lenient": True} if self._lenient else {}

    def _clusters(
        self, data: Data, weight: np.ndarray, n_clusters: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a cluster number for each row, from which a mixture of this model starts."""
        return rng.integers(n_clusters, size=len(weight))

    def _log_evidence_of(self, data: Data) -> np.ndarray:
        """Score the training rows, which a family may do faster from its packed copy."""
        return self._log_evidence(data.codes)

    def _mean_score(self, rows: Rows) -> float:
        return float(np.average(self._log_evidence(rows.codes), weights=rows.weight))

    @property
    @abstractmethod
    def _family(self) -> str:
        """Either "table" or "rankings"."""

    @abstractmethod
    def _check_params(self) -> None:
        """Refuse bad parameters."""

    @abstractmethod
    def _learn_encoding(self, X: Any, X_val: Any) -> tuple[Encoding, np.ndarray]:
        """Check the training data, and return its encoding and its codes."""

    @abstractmethod
    def _fit(
        self, data: Data, weight: np.ndarray, valid: Rows | None, rng: np.random.Generator
    ) -> None:
        """Fit to ``data.codes`` under `weight`, which may be zero for most rows but not all."""

    def _update(
        self, data: Data, weight: np.ndarray, valid: Rows | None, rng: np.random.Generator
    ) -> None:
        """Refit a fitted model to new weights: the M step of a mixture.

        This rebinds attributes and never writes into their arrays, which copies share.
        """
        self._fit(data, weight, valid, rng)

    @abstractmethod
    def _log_evidence(self, codes: np.ndarray) -> np.ndarray:
        """Return the log-probability of what each row shows."""

    @abstractmethod
    def _conditional(self, query: Any, codes: np.ndarray) -> np.ndarray:
        """Return probabilities given each row, shaped (n_rows, ...); a mixture averages them."""

    @abstractmethod
    def _draw(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a copy of the rows, each completed by a draw given what it shows."""

    @abstractmethod
    def _most_probable(self, codes: np.ndarray) -> np.ndarray:
        """Return a copy of the rows, each completed in the most probable way."""

    @abstractmethod
    def _arrays(self) -> dict[str, np.ndarray]:
        """Return all that was learned, for a model file."""

    @abstractmethod
    def _restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Undo `_arrays`, checking every shape and index. The encoding is already set."""
