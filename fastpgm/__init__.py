"""Fast tractable probabilistic models of rankings and discrete tables."""

from fastpgm._version import __version__

__all__ = [
    "__version__",
]
