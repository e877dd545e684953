"""Fast tractable probabilistic models of rankings and discrete tables."""

from fastpgm._errors import DataWarning
from fastpgm._version import __version__
from fastpgm.rankings.data import Rankings
from fastpgm.rankings.hierarchy import Hierarchy

__all__ = [
    "DataWarning",
    "Hierarchy",
    "Rankings",
    "__version__",
]
