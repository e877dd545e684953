"""The jobs that are timed against the release. They use only names that it has too."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fastpgm as fp
from benchmarks.common import EIGHT, Measure, clustered_table, sparse_table, timed, with_gaps
from benchmarks.release import limited

_REPEATED = 20  # seconds; on either side, a quicker fit of rankings counts the least of three


def _per_row(job: str, query: Callable[[Any], Any], X: np.ndarray) -> Measure:
    """Time a query on ever more rows, until they are all used or a call takes over a second."""
    n_rows = 8
    while (seconds := timed(lambda n=n_rows: query(X[:n]), 1)[0]) < 1 and n_rows < len(X):
        n_rows = min(4 * n_rows, len(X))
    if seconds < 1:
        seconds = timed(lambda: query(X), 3)[0]
    return Measure(f"{job}, per row", seconds / n_rows)


def queries() -> Iterator[Measure]:
    train, valid, test = fp.datasets.load_debd("baudio")
    model = fp.CutsetEnsemble().fit(train, X_val=valid)
    some, most = with_gaps(test, 0.3), with_gaps(test, 0.9)
    model.impute(some[:2]), model.predict_proba(some[:2], 0), model.marginals()  # compiles

    complete = _per_row("`score_samples`, complete rows", model.score_samples, test)
    yield complete._replace(score=model.score(test))
    yield _per_row("`score_samples`, 30% missing", model.score_samples, some)
    yield _per_row("`score_samples`, 90% missing", model.score_samples, most)
    yield _per_row("`impute`, 30% missing", model.impute, some)
    yield _per_row("`predict_proba` of all columns, 30% missing", model.predict_proba, some)
    yield Measure("one `marginals` call", timed(lambda: model.marginals({0: 1, 5: 0}))[0])
    yield Measure("`score_samples`, one row", timed(lambda: model.score_samples(some[:1]))[0])


def sizes() -> Iterator[Measure]:
    warnings.simplefilter("ignore", fp.DataWarning)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.fastpgm"
        for n_values in 30, 3:
            X = clustered_table(2000, 10, n_values)
            model = fp.CutsetEnsemble().fit(X[:1000])
            model.save(path)
            job, score = f"1,000 by 10 table of {n_values} categories", model.score(X[1000:])
            if n_values == 30:
                yield Measure(f"model file, {job}", path.stat().st_size, score, "bytes")
            else:
                yield Measure(f"`load`, {job}", timed(lambda: fp.load(path), 3)[0], score)


def exact_dcsn() -> Iterator[Measure]:
    seconds = score = 0.0
    for train, _, test in map(fp.datasets.load_debd, EIGHT):
        net = fp.CutsetNetwork(alpha=1000, min_samples_split=1000)
        seconds += timed(partial(net.fit, train), 10)[0]
        score += net.score(test) / len(EIGHT)
    yield Measure("exact dCSN, eight sets", seconds, score)


def _network_fit(name: str, train: Any, test: Any) -> Measure:
    fp.CutsetNetwork().fit(train[:: train.shape[0] // 50])  # compiles
    seconds, model = timed(lambda: fp.CutsetNetwork().fit(train), 1)
    return Measure(f"`CutsetNetwork()`, {name}", seconds, model.score(test))


def wide_tables() -> Iterator[Measure]:
    warnings.simplefilter("ignore", fp.DataWarning)
    for name in "bbc", "c20ng":
        yield _network_fit(name, *fp.datasets.load_debd(name)[::2])
    X, is_test = sparse_table(25_000), np.arange(25_000) % 5 == 0
    yield _network_fit("20,000 rows of 2,000 sparse columns", X[~is_test], X[is_test])


def _riffle_fit(kind: Any, n_items: int, n_rows: int, top: int | None = None) -> Measure:
    """Time a fit on one thread to a 4-thin chain's ballots, and score 2,000 more."""
    warnings.simplefilter("ignore", fp.DataWarning)
    ballots = fp.simulate_rankings(n_items, 4, n_rows + 2000)[0]
    job = f"`{kind.__name__}()`, {n_items} items, {n_rows:,} rankings"
    if top:
        ballots = fp.Rankings.from_orders([order[:top] for order in ballots], ballots.items)
        job += f" cut to the top {top}"
    kind(n_jobs=1).fit(fp.simulate_rankings(6, 3, 100)[0])  # compiles
    seconds, model = limited(lambda: kind(n_jobs=1).fit(ballots[:n_rows]))
    if seconds < _REPEATED:  # many items need kernels of their own, which that fit compiled
        seconds = min(seconds, timed(lambda: kind(n_jobs=1).fit(ballots[:n_rows]), 2)[0])
    return Measure(job, seconds, None if model is None else model.score(ballots[n_rows:]))


def riffle_100() -> Iterator[Measure]:
    yield _riffle_fit(fp.RiffleModel, 100, 10_000)


def riffle_top_five() -> Iterator[Measure]:
    yield _riffle_fit(fp.RiffleModel, 100, 10_000, top=5)


def riffle_200() -> Iterator[Measure]:
    yield _riffle_fit(fp.RiffleModel, 200, 10_000)


def riffle_ensemble_20() -> Iterator[Measure]:
    yield _riffle_fit(fp.RiffleEnsemble, 20, 1000)


def riffle_ensemble_60() -> Iterator[Measure]:
    yield _riffle_fit(fp.RiffleEnsemble, 60, 1000)


JOBS = {
    "queries": queries,
    "sizes": sizes,
    "dcsn-release": exact_dcsn,
    "wide": wide_tables,
    "riffle-100": riffle_100,
    "riffle-top-five": riffle_top_five,
    "riffle-200": riffle_200,
    "riffle-ensemble-20": riffle_ensemble_20,
    "riffle-ensemble-60": riffle_ensemble_60,
}
