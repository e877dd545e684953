"""What `fastpgm reproduce` makes with ranking models."""

from functools import partial
from typing import Any

import pandas as pd

from fastpgm import experiments, plotting
from fastpgm.results.entry import Result


def _curves(frame: pd.DataFrame) -> Any:
    by, x, y = frame.columns[:3]
    return plotting.plot_curves(frame, x, y, by=by, interval=("low", "high"), logx=True)


def _needed(frame: pd.DataFrame) -> Any:
    return plotting.plot_curves(frame, "items", "samples_needed", by="measure", logy=True)


def _election(frame: pd.DataFrame, title: str) -> Any:
    times = [
        f"{search} {1000 * ours:.1f} ms" + (f" (the paper: {theirs:.1f} s)" if theirs > 0 else "")
        for search, ours, theirs in frame[["search", "seconds", "published_seconds"]].to_numpy()
    ]
    ax = plotting.plot_hierarchy(frame.attrs["hierarchy"])
    ax.set_title(f"{title}\n{', '.join(times)}")
    return ax


def _held_out(frame: pd.DataFrame) -> Any:
    close = frame[~frame["model"].isin(["uniform", "Plackett-Luce", "choice model"])]
    ax = plotting.plot_dots(close, "gain", "data", by="model", baseline=0)
    ax.set_xlabel("nats per test ballot above the choice model")
    return ax


_FEW_TRIALS = {"sizes": (10, 100, 1000, 10_000), "n_trials": 6}
_FEW_SUBSAMPLES = {"sizes": (50, 243, 2000), "n_trials": 10}

RESULTS = [
    Result(
        "figure-3a",
        "Figure 3(a): recovering a 4-thin chain of 16 items",
        experiments.structure_recovery,
        _curves,
        quick=_FEW_TRIALS,
    ),
    Result(
        "figure-3b",
        "Figure 3(b): samples needed for 90% success",
        experiments.samples_needed,
        _needed,
        quick=_FEW_TRIALS | {"item_counts": (6, 10, 16)},
    ),
    Result(
        "figure-3c",
        "Figure 3(c): log-likelihood of 200 simulated test rankings",
        experiments.simulated_likelihoods,
        _curves,
        quick=_FEW_TRIALS,
    ),
    Result(
        "figure-3d",
        "Figure 3(d): anchors on balanced trees of 16 items, k unknown",
        experiments.structure_recovery,
        _curves,
        full={"k": None},
        quick=_FEW_TRIALS,
    ),
    Result(
        "figure-4a",
        "Figure 4(a): features of the Meath tree that subsamples recover",
        experiments.meath_stability,
        _curves,
        quick=_FEW_SUBSAMPLES,
    ),
    Result(
        "figure-4b",
        "Figure 4(b): log-likelihood of 200 held-out Meath ballots",
        experiments.meath_likelihoods,
        _curves,
        quick=_FEW_SUBSAMPLES,
    ),
    Result(
        "figure-5",
        "Figure 5: the hierarchy of the APA election",
        experiments.election_tree,
        partial(_election, title="Figure 5: the APA election"),
        full={"name": "apa"},
    ),
    Result(
        "figure-6",
        "Figure 6: the hierarchy of the Meath election",
        experiments.election_tree,
        partial(_election, title="Figure 6: the Meath election"),
        full={"name": "meath"},
    ),
    Result(
        "refinement",
        "Recovering the full tree of Figure 3(a), with and without refinement",
        experiments.refinement_gain,
        _curves,
        quick=_FEW_TRIALS | {"max_refined": 1000},
    ),
    Result(
        "meath-blocs",
        "The refined hierarchy of all Meath ballots, with each group's support",
        experiments.meath_blocs,
        lambda frame: plotting.plot_hierarchy(
            frame.attrs["hierarchy"], support=frame.attrs["support"]
        ),
        quick={"n_resamples": 2},
    ),
    Result(
        "held-out-ballots",
        "Riffle models against a sequential choice model, on held-out ballots",
        experiments.held_out_ballots,
        _held_out,
        quick={"max_ballots": 300, "n_mixtures": 1},
    ),
]
