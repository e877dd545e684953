"""The ballot reader against a plain read of the same file."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Comparison, timed
from fastpgm import DataWarning, read_rankings


def write_cast_vote_record(path: Path, n_ballots: int) -> None:
    """Write an identifier, a precinct and up to five choices among ten candidates."""
    rng = np.random.default_rng(0)
    names = np.array([*(f"Candidate {letter}" for letter in "ABCDEFGHIJ"), "undervote"], object)
    orders = rng.permuted(np.tile(np.arange(10), (n_ballots, 1)), axis=1)[:, :5]
    orders[np.arange(5) > rng.integers(5, size=(n_ballots, 1))] = 10
    frame = pd.DataFrame(names[orders], columns=[f"Rank {rank}" for rank in range(1, 6)])
    frame.insert(0, "Precinct", rng.integers(200, size=n_ballots))
    frame.to_csv(path, index_label="Ballot ID")


def million_ballots() -> Comparison:
    """Pandas only splits the cells; we also find the layout, apply the policies and check."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        write_cast_vote_record(path := Path(folder, "ballots.csv"), 1_000_000)
        ours, _ = timed(lambda: read_rankings(path), 2)
        theirs, _ = timed(lambda: pd.read_csv(path), 2)
    return Comparison("reading a million ballots from CSV", "pandas.read_csv", ours, theirs)


COMPARISONS = {"reading": million_ballots}
