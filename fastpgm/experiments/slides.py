"""The results of Di Mauro, Vergari and Esposito (2015)."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.base import clone

from fastpgm._base import Model
from fastpgm._checks import check_choice
from fastpgm.cutset.network import CutsetNetwork
from fastpgm.cutset.tree import ChowLiuTree
from fastpgm.datasets import load_debd
from fastpgm.ensemble.bagging import Bagging
from fastpgm.ensemble.mixture import Mixture
from fastpgm.experiments.cells import Cells, Table

METHODS = ("CNet", "CNetP", "dCSN", "CNet-B", "CNetP-B", "dCSN-B", "MT", "MCNet")

_PRIOR_SHARES = (0.005, 0.02, 0.06, 0.15, 0.4, 1.0)  # dCSN's alpha, as a share of the rows
_SPLIT_SIZES = (10_000, 3000, 1000, 300)
_LAPLACE = (0.1, 1.0, 4.0)
_COMPONENTS = (3, 10, 30, 60)
# Past these numbers of columns, a node tries only the square root of them.
_WIDE, _WIDE_WHEN_BAGGED = 185, 120


def _slides() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("slides.csv"), index_col="dataset")


def load_splits(dataset: str, max_rows: int | None) -> list[np.ndarray]:
    """Return the training, validation and test rows of a benchmark, or the first few of each."""
    return [split[:max_rows] for split in load_debd(dataset)]


def _tuned(method: str, train: np.ndarray, valid: np.ndarray, seed: int) -> tuple[Model, str]:
    """Fit one of the five methods that are not bagged, choosing its settings on `valid`."""
    if method in ("MT", "MCNet"):
        mixtures = []
        for k in _COMPONENTS:
            for alpha in _LAPLACE[:2]:
                part: Model = ChowLiuTree(alpha, prior="uniform")
                if method == "MCNet":
                    part = CutsetNetwork(
                        "entropy", alpha=alpha, min_samples_split=0.8 * len(train) / k
                    )
                mixture = Mixture(part, k, assignments="sampled", random_state=seed)
                mixtures.append(
                    (mixture.fit(train, X_val=valid), f"{k} components, alpha={alpha:g}")
                )
        return max(mixtures, key=lambda pair: pair[0].score(valid))
    if method == "dCSN":
        net = CutsetNetwork(
            alpha=[share * len(train) for share in _PRIOR_SHARES],
            min_samples_split=_SPLIT_SIZES,
            max_features="sqrt" if train.shape[1] > _WIDE else None,
        )
    elif method == "CNet":
        net = CutsetNetwork("entropy", alpha=_LAPLACE, min_samples_split=(*_SPLIT_SIZES, 100, 10))
    else:
        net = CutsetNetwork("entropy", alpha=_LAPLACE, min_samples_split=100, prune=True)
    net.set_params(random_state=seed).fit(train, X_val=valid)
    return net, f"alpha={net.alpha_:g}, min_samples_split={net.min_samples_split_:g}"


def _bagged(net: Any, n_estimators: int, train: np.ndarray, valid: np.ndarray) -> Bagging:
    member = clone(net).set_params(alpha=net.alpha_, min_samples_split=net.min_samples_split_)
    if train.shape[1] > _WIDE_WHEN_BAGGED:
        member.set_params(max_features="sqrt")
    bag = Bagging(member, n_estimators, weighting="likelihood", random_state=net.random_state)
    return bag.fit(train, X_val=valid)


def _table_cell(
    dataset: str, method: str, n_estimators: int, max_rows: int | None, seed: int
) -> Table:
    """Return a method's row, and its bagged form's unless `n_estimators` is 0."""
    train, valid, test = load_splits(dataset, max_rows)
    start = time.perf_counter()
    model, settings = _tuned(method, train, valid, seed)
    fits = [(method, model, settings, time.perf_counter() - start)]
    if n_estimators:
        start = time.perf_counter()
        bag = _bagged(model, n_estimators, train, valid)
        fits.append((f"{method}-B", bag, f"{n_estimators} members", time.perf_counter() - start))
    return [
        {
            "dataset": dataset,
            "method": name,
            "ours": fit.score(test),
            "settings": text,
            "seconds": t,
        }
        for name, fit, text, t in fits
    ]


def slides_table(
    datasets: Sequence[str] | None = None,
    methods: Sequence[str] = METHODS,
    *,
    n_estimators: int = 40,
    max_rows: int | None = None,
    random_state: int = 0,
    cells: Cells | None = None,
) -> pd.DataFrame:
    """Reproduce the slides' table of mean test log-likelihoods.

    Settings are chosen on the validation split. A bagged method reuses those of its single form.

    Parameters
    ----------
    datasets : list of str, optional
        All 18 of the slides by default.
    methods : list of str, default: all eight
        Any of "CNet", "CNetP", "dCSN", these with "-B" for bagging, "MT" and "MCNet".
    n_estimators : int, default=40
    max_rows : int, optional
        Use only this many rows of each split.
    random_state : int, default=0
    cells : Cells, optional

    Returns
    -------
    DataFrame
        dataset, method, ours, slides, gain (per cent; above 0 where ours is better), settings,
        seconds, and comparable (False where the columns of the slides' row look scrambled).
    """
    slides = _slides()
    datasets = list(slides.index if datasets is None else datasets)
    for dataset in datasets:
        check_choice("each dataset", dataset, list(slides.index))
    for method in methods:
        check_choice("each method", method, METHODS)
    settings = [
        {
            "dataset": dataset,
            "method": method,
            "n_estimators": n_estimators if f"{method}-B" in methods else 0,
            "max_rows": max_rows,
            "seed": random_state,
        }
        for dataset in datasets
        for method in dict.fromkeys(name.removesuffix("-B") for name in methods)
    ]
    frame = (cells or Cells()).run(_table_cell, settings, "slides' table")
    wanted = pd.MultiIndex.from_product([datasets, methods], names=["dataset", "method"])
    frame = frame.set_index(["dataset", "method"]).reindex(wanted).reset_index()
    frame.insert(3, "slides", [slides.at[pair] for pair in wanted])
    frame.insert(4, "gain", 100 * (1 - frame["ours"] / frame["slides"]))
    frame["comparable"] = frame["dataset"].map(slides["column_order_plausible"] == "yes")
    return frame


def _curve_cell(
    dataset: str, method: str, n_estimators: int, max_rows: int | None, seed: int
) -> Table:
    train, valid, test = load_splits(dataset, max_rows)
    bag = _bagged(_tuned(method, train, valid, seed)[0], n_estimators, train, valid)
    scores = np.array(
        [member._log_evidence(bag._encoding.encode(test)) for member in bag.estimators_]
    )
    return [
        {
            "dataset": dataset,
            "method": f"{method}-B",
            "members": n,
            "log_likelihood": logsumexp(
                scores[:n], axis=0, b=bag.weights_[:n, None] / bag.weights_[:n].sum()
            ).mean(),
        }
        for n in range(1, n_estimators + 1)
    ]


def bagging_curve(
    datasets: Sequence[str] = ("nltcs", "plants", "jester"),
    *,
    n_estimators: int = 40,
    max_rows: int | None = None,
    random_state: int = 0,
    cells: Cells | None = None,
) -> pd.DataFrame:
    """Measure the test log-likelihood of the three bagged methods as members are added.

    Parameters
    ----------
    datasets : list of str
    n_estimators, max_rows, random_state, cells
        As in `slides_table`.

    Returns
    -------
    DataFrame
        dataset, method, members, log_likelihood.
    """
    shared = {"n_estimators": n_estimators, "max_rows": max_rows, "seed": random_state}
    settings = [{"dataset": d, "method": m, **shared} for d in datasets for m in METHODS[:3]]
    return (cells or Cells()).run(_curve_cell, settings, "bagging curve")


def network_growth(
    n_rows: int = 2000, *, random_state: int = 0, cells: Cells | None = None
) -> pd.DataFrame:
    """Grow a small dCSN split by split, on five made-up columns, as in the slides' example.

    X5 decides how the others depend on each other, and on one of its branches so does X3.

    Parameters
    ----------
    n_rows : int, default=2000
    random_state : int, default=0
    cells : Cells, optional
        Unused, as the work takes milliseconds.

    Returns
    -------
    DataFrame
        or_nodes and (training) log_likelihood of each step. ``attrs["networks"]`` has the models.
    """
    rng = np.random.default_rng(random_state)
    x5, x3, x1 = rng.random((3, n_rows)) < [[0.65], [0.5], [0.5]]
    noise = rng.random((2, n_rows)) < 0.08
    x2 = np.where(x5, x1 ^ x3, x1) ^ noise[0]
    x4 = np.where(x5, x2, ~x2) ^ noise[1]
    table = pd.DataFrame({"X1": x1, "X2": x2, "X3": x3, "X4": x4, "X5": x5}).astype(int)
    steps: dict[int, CutsetNetwork] = {}
    for size in np.linspace(1.05, 0.05, 21) * n_rows:  # each lower bound admits the next node
        net = CutsetNetwork(alpha=10, min_samples_split=size).fit(table)
        steps.setdefault(net.n_or_nodes_, net)
    scores = [net.score(table) for net in steps.values()]
    frame = pd.DataFrame({"or_nodes": list(steps), "log_likelihood": scores})
    frame.attrs["networks"] = list(steps.values())
    return frame
