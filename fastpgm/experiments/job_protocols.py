"""How each job is set and scored, alike for our estimators and for their peers.

Every fourth row of a table, from the first, is a test row. With `validation` those are dropped, and
the training rows are split again in the same way: settings are chosen on that split alone.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from fastpgm.datasets import load_mixed, load_multilabel

Scores = dict[str, float]
Split = tuple[pd.DataFrame, pd.DataFrame]

MAX_ROWS = 10_000
TARGETS = {  # the label and the number to predict
    "penguins": ("sex", "body_mass_g"),
    "titanic": ("survived", "fare"),
    "german": ("risk", "amount"),
    "cancer": ("target", "mean concavity"),
    "adult": ("income", "age"),
    "diamonds": ("cut", "price"),
}
INTERVAL = 0.05, 0.95


def _every_fourth(frame: pd.DataFrame) -> Split:
    test = np.arange(len(frame)) % 4 == 0
    return frame[~test], frame[test]


def split_table(name: str, max_rows: int = MAX_ROWS, validation: bool = False) -> Split:
    """Return a table's training and test rows, with its text and its label as categories."""
    frame, label = load_mixed(name), TARGETS[name][0]
    frame = frame.dropna(subset=label)
    if len(frame) > max_rows:
        frame = frame.sample(max_rows, random_state=0)
    labels = [c for c in frame if c == label or frame[c].dtype.kind not in "iuf"]
    frame = frame.astype(dict.fromkeys(labels, "category")).reset_index(drop=True)
    train, test = _every_fourth(frame)
    return _every_fourth(train) if validation else (train, test)


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Scores]:
    with threadpool_limits(1):  # idle BLAS and OpenMP threads would spin, and count against a peer
        start = time.process_time()
        return function(*arguments), {"cpu_seconds": time.process_time() - start}


def classify(model: Any, name: str, **split: Any) -> Scores:
    """Score a classifier's log-loss, and again with 30% of the test inputs hidden."""
    (train, test), label = split_table(name, **split), TARGETS[name][0]
    _, scores = _timed(model.fit, train.drop(columns=label), train[label].cat.codes)
    X, truth = test.drop(columns=label), test[label].cat.codes
    hidden = np.random.default_rng(1).random(X.shape) < 0.3
    for measure, rows in ("log_loss", X), ("log_loss_gaps", X.mask(hidden)):
        scores[measure] = -np.log(model.predict_proba(rows)[np.arange(len(X)), truth]).mean()
    return scores


def regress(model: Any, name: str, **split: Any) -> Scores:
    """Score a regressor's RMSE and its 90% intervals, in standard deviations of the target."""
    (train, test), number = split_table(name, **split), TARGETS[name][1]
    _, scores = _timed(model.fit, train.drop(columns=number), train[number])
    X, truth, unit = test.drop(columns=number), test[number].to_numpy(), train[number].std()
    low, high = model.predict(X, quantiles=INTERVAL).T
    return scores | {
        "rmse": np.sqrt(np.mean((model.predict(X) - truth) ** 2)) / unit,
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "width": np.mean(high - low) / unit,
    }


def impute(model: Any, name: str, **split: Any) -> Scores:
    """Hide a fifth of the test cells. Score the numbers' standardised RMSE, and the labels."""
    train, test = split_table(name, **split)
    hidden = (np.random.default_rng(0).random(test.shape) < 0.2) & test.notna().to_numpy()
    filled, scores = _timed(lambda: model.fit(train).transform(test.mask(hidden)))
    errors, right = [], []
    for column, gaps in zip(test, hidden.T, strict=True):
        got, wanted = np.asarray(filled[column])[gaps], np.asarray(test[column])[gaps]
        if test[column].dtype == "category":
            right.extend(got == wanted)
        else:
            errors.extend((got.astype(float) - wanted) / train[column].std())
    return scores | {"rmse": np.sqrt(np.mean(np.square(errors))), "labels_right": np.mean(right)}


def label(model: Any, name: str, n_folds: int = 5, validation: bool = False) -> Scores:
    """Score the share of rows whose labels are all right, over the published folds."""
    folds = []
    for fold in range(n_folds):
        X, X_test, y, y_test = load_multilabel(name, fold)
        if validation:
            (X, X_test), (y, y_test) = _every_fourth(X), _every_fourth(y)
        _, scores = _timed(model.fit, X, y)
        folds.append(scores | {"exact_match": (model.predict(X_test) == y_test).all(axis=1).mean()})
    return {str(measure): mean for measure, mean in pd.DataFrame(folds).mean().items()}


def swap_cells(rows: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Give one cell of each row another row's different value. Also return those cells' columns."""
    cells = np.column_stack([pd.factorize(rows[column])[0] for column in rows])
    usable = (cells >= 0) & (cells.max(axis=0) > 0)
    chosen = (rng.random(cells.shape) * usable).argmax(axis=1)
    donors = np.arange(len(rows)).repeat(cells.shape[1]).reshape(cells.shape)
    for row, j in enumerate(chosen):
        others = (cells[:, j] >= 0) & (cells[:, j] != cells[row, j])
        donors[row, j] = rng.choice(np.flatnonzero(others))
    swapped = {column: rows[column].array[donors[:, j]] for j, column in enumerate(rows)}
    return pd.DataFrame(swapped, rows.index), rows.columns.to_numpy()[chosen]


def find_odd_rows(model: Any, test: pd.DataFrame) -> Scores:
    """Score how well a fitted model's `outliers` tells test rows from copies with a swapped cell.

    For "auc_gaps" each row also loses up to half of its cells, but never the swapped one.
    """
    rng = np.random.default_rng(2)
    swapped, culprits = swap_cells(test, rng)
    hidden = rng.random(test.shape) < rng.uniform(0, 0.5, (len(test), 1))
    hidden &= test.columns.to_numpy() != culprits[:, None]
    rows, is_odd = pd.concat([test, swapped]), np.repeat([False, True], len(test))
    found, gappy = model.outliers(rows), model.outliers(rows.mask(np.vstack([hidden, hidden])))
    scores = {
        "auc": roc_auc_score(is_odd, found["score"]),
        "auc_gaps": roc_auc_score(is_odd, gappy["score"]),
    }
    if "column" in found:
        scores["cell_named"] = np.mean(found["column"].to_numpy()[is_odd] == culprits)
    return scores


def synthesise(model: Any, test: pd.DataFrame) -> Scores:
    """Score a fitted model's samples of adult, by how well boosting tells them from complete rows.

    "unmarried_spouses" counts, in 10,000 samples, each Husband or Wife who is not married.
    """
    drawn, real = model.sample(10_000, random_state=0), test.dropna()
    rows = pd.concat([real, drawn[: len(real)]]).astype(real.dtypes)
    is_drawn = np.repeat([False, True], len(real))
    judge = HistGradientBoostingClassifier(random_state=0)
    belief = cross_val_predict(judge, rows, is_drawn, cv=5, method="predict_proba")[:, 1]
    is_spouse = drawn["relationship"].isin(["Husband", "Wife"])
    is_married = drawn["marital_status"].str.startswith("Married")
    return {
        "auc": roc_auc_score(is_drawn, belief),
        "unmarried_spouses": (is_spouse & ~is_married).sum(),
    }
