"""Fast tractable probabilistic models of rankings and discrete tables."""

from fastpgm._errors import DataWarning
from fastpgm._version import __version__

__all__ = [
    "DataWarning",
    "__version__",
]
