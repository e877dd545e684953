"""What `fastpgm reproduce` makes with ranking models."""

from fastpgm.cli.result import Result

RESULTS: list[Result] = []
