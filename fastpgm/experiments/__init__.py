"""The papers' experiments: seeded functions that return tidy DataFrames and draw nothing."""

from fastpgm.experiments.cells import Cells

__all__ = [
    "Cells",
]
