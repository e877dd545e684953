"""The jobs that are timed against the release. They use only names that it has too."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fastpgm as fp
from benchmarks.common import Measure, clustered_table, timed, with_gaps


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
    yield Measure("one `marginals` call", timed(lambda: model.marginals({0: 1, 5: 0}), 3)[0])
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


JOBS = {"queries": queries, "sizes": sizes}
