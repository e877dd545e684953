"""What `fastpgm reproduce` makes with table models."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from fastpgm import experiments, plotting
from fastpgm.results.entry import Result

_SMALL = {"datasets": ["nltcs", "plants"], "max_rows": 1500}


def _by_method(frame: pd.DataFrame, values: str) -> pd.DataFrame:
    names = frame["dataset"] + frame["comparable"].map({True: "", False: " *"})
    return frame.assign(dataset=names).pivot_table(values, "dataset", "method", sort=False)


def _draw_table(frame: pd.DataFrame) -> Any:
    ours, slides = (_by_method(frame, side).map("{:.2f}".format) for side in ("ours", "slides"))
    ax = plotting.plot_table(ours + " (" + slides + ")")
    ax.set_title("Mean test log-likelihood: ours (the slides'). * The slides' row looks scrambled")
    return ax


def _draw_comparison(frame: pd.DataFrame) -> Any:
    gains = _by_method(frame, "gain")
    ax = plotting.plot_heatmap(gains, label="ours better than the slides', %", center=0, fmt="z.1f")
    ax.set(title="Ours against the slides' table", ylabel="* the slides' row looks scrambled")
    return ax


def _draw_bagging(frame: pd.DataFrame) -> Any:
    sets = frame.groupby("dataset", sort=False)
    size = (4 * len(sets), 3.6)
    figure, axes = plt.subplots(1, len(sets), figsize=size, layout="constrained", squeeze=False)
    for ax, (name, part) in zip(axes[0], sets, strict=True):
        plotting.plot_curves(part, "members", "log_likelihood", by="method", ax=ax)
        ax.set(title=name, ylabel="mean test log-likelihood")
    return figure


def _draw_growth(frame: pd.DataFrame) -> Any:
    titles = [f"log-likelihood {score:.2f}" for score in frame["log_likelihood"]]
    return plotting.plot_growth(frame.attrs["networks"], titles=titles)


def _draw_gains(gains: pd.DataFrame, label: str, by: str | None = None) -> Any:
    ax = plotting.plot_dots(gains.dropna(subset="gain"), "gain", "dataset", by=by, baseline=0)
    ax.set_xlabel(f"mean test log-likelihood, % better than {label}")
    return ax


def _draw_ensemble(frame: pd.DataFrame) -> Any:
    rivals = {"published_best": "best published", "slides_best": "best of the slides"}
    gains = [
        frame.assign(rival=name, gain=100 * (1 - frame["ours"] / frame[column]))
        for column, name in rivals.items()
    ]
    return _draw_gains(pd.concat(gains), "the other result", by="rival")


RESULTS = [
    Result(
        "network-growth",
        "A small cutset network growing split by split",
        experiments.network_growth,
        _draw_growth,
    ),
    Result(
        "slides-table",
        "The slides' table: 18 data sets by 8 methods, ours beside theirs",
        experiments.slides_table,
        _draw_table,
        quick={**_SMALL, "n_estimators": 3},
    ),
    Result(
        "slides-comparison",
        "Ours against the slides' table, in per cent (from the same cells)",
        experiments.slides_table,
        _draw_comparison,
        quick={**_SMALL, "n_estimators": 3},
    ),
    Result(
        "bagging-curve",
        "Test log-likelihood against the number of bagged members",
        experiments.bagging_curve,
        _draw_bagging,
        quick={**_SMALL, "n_estimators": 5},
    ),
    Result(
        "default-network",
        "CutsetNetwork() against ChowLiuTree() on the 20 benchmarks",
        experiments.default_network,
        lambda frame: _draw_gains(frame, "ChowLiuTree()"),
        quick=_SMALL,
    ),
    Result(
        "cutset-ensemble",
        "CutsetEnsemble() against the slides' best and the best published",
        experiments.ensemble_accuracy,
        _draw_ensemble,
        quick={**_SMALL, "effort": 0.2},
    ),
]
