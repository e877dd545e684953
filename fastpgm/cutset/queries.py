"""The questions that every table model answers, alone or in an ensemble."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from fastpgm.core.frames import to_pandas
from fastpgm.core.model import Model
from fastpgm.cutset.encoding import Columns


class TableQueries(Model):
    """Queries in the user's labels, written in terms of the protocol of `Model`."""

    @property
    def _columns(self) -> Columns:
        check_is_fitted(self)
        return self._encoding

    @property
    def categories_(self) -> dict[Hashable, list[Any]]:
        """Each column's categories, by its name, or by its position for an array."""
        columns = self._columns
        return dict(zip(columns.labels, map(list, columns.categories), strict=True))

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return len(self._columns.labels)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, if they are all strings."""
        if not all(isinstance(label, str) for label in self._columns.labels):
            raise AttributeError("the columns have no names")
        return np.array(self._columns.labels, object)

    def marginals(self, given: Any = None) -> dict[Hashable, pd.Series]:
        """Return the exact distribution of every column, given some evidence.

        Parameters
        ----------
        given : dict, optional
            Values by column name, or by position for a model of an array.

        Returns
        -------
        dict of Series
            For each column, the probability of each category. A given column is certain.
        """
        columns = self._columns
        flat = self._expectation("marginals", columns.encode_given(given, **self._reading))[0]
        parts = np.split(flat, columns.starts[1:-1])
        return {
            label: pd.Series(parts[j], columns.index(j), name="probability")
            for j, label in enumerate(columns.labels)
        }

    def predict_proba(self, X: Any, target: Hashable | None = None) -> Any:
        """Return the exact distribution of one column, given the rest of each row.

        Parameters
        ----------
        X : table
            Missing cells are summed out. The target's own cells are ignored, and a DataFrame
            may leave that column out.
        target : column name or position, optional
            Without one, every column is the target in turn, and the results stand side by side.

        Returns
        -------
        DataFrame or ndarray of shape (n_rows, n_categories)
            A DataFrame if `X` is one. The categories are in the order of `categories_`.
        """
        columns, X = self._columns, to_pandas(X)
        targets = range(len(columns.labels)) if target is None else [columns.find(target)]
        if isinstance(X, pd.DataFrame) and columns.names and target not in (None, *X.columns):
            X = X.reindex(columns=[*X.columns, target])
        ignored = () if target is None else targets
        codes = columns.encode(X, **self._reading, ignored=ignored)
        parts = [self._given_the_rest(codes, j) for j in targets]
        if not isinstance(X, pd.DataFrame):
            return np.hstack(parts)
        frames = {
            columns.labels[j]: pd.DataFrame(part, X.index, columns.index(j))
            for j, part in zip(targets, parts, strict=True)
        }
        return pd.concat(frames, axis=1) if target is None else frames[target]

    def _given_the_rest(self, codes: np.ndarray, j: int) -> np.ndarray:
        trial, scores = codes.copy(), np.empty((len(codes), self._columns.n_values[j]))
        for value in range(scores.shape[1]):
            trial[:, j] = value
            scores[:, value] = self._log_prob(trial)
        return softmax(scores, axis=1)

    def impute(self, X: Any) -> Any:
        """Fill in each row's missing cells with their most probable joint values.

        This is exact for one model. An ensemble's answer does not factor, so it is approximate:
        the best, under the whole ensemble, of the answers of its likeliest members.

        Parameters
        ----------
        X : table

        Returns
        -------
        DataFrame or ndarray
            A DataFrame, with the same index and order of columns, if `X` is one.
        """
        columns, X = self._columns, to_pandas(X)
        codes = columns.encode(X, **self._reading).copy()
        gaps = (codes < 0).any(axis=1)
        codes[gaps] = self._mode(codes[gaps])
        if not isinstance(X, pd.DataFrame):
            return np.asarray(columns.decode(codes))
        frame = columns.to_frame(codes).set_axis(X.index)
        if set(X.columns) == set(columns.labels):
            frame = frame.iloc[:, [columns.position[label] for label in X.columns]]
        return frame.set_axis(X.columns, axis=1)
