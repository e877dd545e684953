"""What `fastpgm reproduce` makes with table models."""

from fastpgm.cli.result import Result

RESULTS: list[Result] = []
