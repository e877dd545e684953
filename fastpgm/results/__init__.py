"""The papers' figures and tables, as `fastpgm reproduce` makes them."""

from fastpgm.results.making import Result, list_results, reproduce

__all__ = ["Result", "list_results", "reproduce"]
