"""The specialised tools that our estimators are measured against, all from scikit-learn."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain

_BOOSTING = {"max_iter": 500, "early_stopping": True, "random_state": 0}


def boosted_classifier() -> Any:
    """Return gradient boosting, stopped early."""
    return HistGradientBoostingClassifier(**_BOOSTING)


def classifier_chain() -> Any:
    """Return a chain of logistic regressions, each of which sees the labels before its own."""
    return ClassifierChain(LogisticRegression(max_iter=1000))


class BoostedRegressor:
    """Gradient boosting for the mean, and again for each quantile."""

    def fit(self, X: pd.DataFrame, y: pd.Series) -> Self:
        """Fit the mean, and keep the rows for the quantiles."""
        self.rows, self.mean = (X, y), HistGradientBoostingRegressor(**_BOOSTING).fit(X, y)
        return self

    def predict(self, X: pd.DataFrame, quantiles: Sequence[float] = ()) -> np.ndarray:
        """Return the mean, or a column for each quantile."""
        if not quantiles:
            return self.mean.predict(X)
        models = (
            HistGradientBoostingRegressor("quantile", quantile=q, **_BOOSTING) for q in quantiles
        )
        return np.column_stack([model.fit(*self.rows).predict(X) for model in models])


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    labels = frame.select_dtypes("category")
    return frame.assign(**{c: labels[c].cat.codes.replace(-1, np.nan) for c in labels})


class ChainedForests:
    """Chained forests, as in missForest. Boosting then picks labels, which codes would not suit."""

    def fit(self, train: pd.DataFrame) -> Self:
        """Learn each column from the others."""
        self.train, numbers = train, train.select_dtypes("number")
        self.centre, self.unit = numbers.mean(), numbers.std()
        trees = ExtraTreesRegressor(50, min_samples_leaf=2, random_state=0)
        self.chain = IterativeImputer(trees, max_iter=4, random_state=0)
        self.chain.set_output(transform="pandas").fit(self._matrix(train))
        return self

    def _matrix(self, frame: pd.DataFrame) -> pd.DataFrame:
        numbers = (frame[self.centre.index] - self.centre) / self.unit
        return pd.concat([numbers, _numbered(frame.select_dtypes("category"))], axis=1)

    def transform(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return a guess for every missing cell."""
        values = self.chain.transform(self._matrix(rows))
        filled = values[self.centre.index] * self.unit + self.centre
        for name, labels in self.train.select_dtypes("category").items():
            known = labels.notna()
            model = HistGradientBoostingClassifier(max_iter=60, early_stopping=False)
            model.fit(self._matrix(self.train)[known].drop(columns=name), labels.cat.codes[known])
            filled[name] = labels.cat.categories[model.predict(values.drop(columns=name))]
        return filled


class Isolation:
    """An isolation forest on numbers and indicators. A missing number is its column's median."""

    def fit(self, train: pd.DataFrame) -> Self:
        """Grow the forest."""
        self.medians = train.median(numeric_only=True)
        self.forest = IsolationForest(random_state=0).fit(
            pd.get_dummies(train.fillna(self.medians))
        )
        return self

    def outliers(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Score the rows. It names no cell."""
        matrix = pd.get_dummies(rows.fillna(self.medians))
        return pd.DataFrame({"score": -self.forest.score_samples(matrix)})


class ShuffledColumns:
    """Draws each column on its own: the least that a maker of rows should beat."""

    def fit(self, train: pd.DataFrame) -> Self:
        """Keep the complete rows."""
        self.rows = train.dropna()
        return self

    def sample(self, n_samples: int, random_state: int) -> pd.DataFrame:
        """Draw rows."""
        rng, rows = np.random.default_rng(random_state), self.rows
        return pd.DataFrame(
            {c: rows[c].array[rng.integers(len(rows), size=n_samples)] for c in rows}
        )
