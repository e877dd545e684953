"""What the single table models share."""

from typing import Any

from fastpgm.core.checks import check_choice
from fastpgm.cutset.family import TABLES
from fastpgm.cutset.queries import TableQueries


class TableModel(TableQueries):
    """A model of a table."""

    _family = TABLES
    handle_unknown: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.categorical = accepted.string = accepted.sparse = accepted.allow_nan = True
        return tags

    def _check_params(self) -> None:
        check_choice("handle_unknown", self.handle_unknown, ["error", "missing"])

    @property
    def _reading(self) -> dict[str, Any]:
        return {"lenient": self.handle_unknown == "missing"}
