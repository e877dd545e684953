"""Finding a column's categories, and refusing columns that have none worth the name."""

import math
import re
from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from fastpgm.cutset.tables import Column

MAX_COLUMNS = 10_000
MAX_CATEGORIES = 1_000  # of one column
MAX_ALL_CATEGORIES = 10_000  # of all columns together, unless each has two
OTHER_TYPE = (
    "which matches a category as text but not in type. Give both tables the same types, as "
    "read_table(..., as_text=True) does"
)
_DECIMAL = re.compile(r"\s*[-+]?\d*[.,]\d+\s*")
_FEW = 20  # distinct values, which never make a column an identifier


def check_width(n_values: np.ndarray) -> None:
    """Refuse a table whose pair counts would not fit in memory."""
    if len(n_values) > MAX_COLUMNS:
        raise ValueError(f"the table has {len(n_values):,} columns; the limit is {MAX_COLUMNS:,}")
    if (n_values != 2).any() and n_values.sum() > MAX_ALL_CATEGORIES:
        raise ValueError(
            f"the columns have {n_values.sum():,} categories in all; the limit is "
            f"{MAX_ALL_CATEGORIES:,}. Drop columns, or merge rare categories"
        )


def _check_discrete(label: Hashable, column: Column) -> None:
    held = column.positions[column.positions >= 0]
    values = [column.values[i] for i in np.flatnonzero(np.bincount(held))]
    numbers = [value for value in values if isinstance(value, float | Decimal | np.floating)]
    if any(isinstance(value, complex) for value in values):
        raise ValueError(f"Complex data not supported, as in column {label!r}")
    if not all(map(math.isfinite, numbers)):
        raise ValueError(f"column {label!r} holds inf; use NaN for a missing cell")
    # Declaring a Categorical is the user's word that it is discrete, so only plain cases count.
    many, mostly = (5 * _FEW, 0.9) if column.declared else (_FEW, 0.5)
    scattered = len(values) > mostly * len(held)
    written = sum(isinstance(v, str) and bool(_DECIMAL.fullmatch(v)) for v in values) > _FEW
    if (written or any(number % 1 for number in numbers)) and (
        len(values) > many or (scattered and (len(values) > _FEW or not column.declared))
    ):
        raise ValueError(
            f"column {label!r} looks continuous: it has {len(values):,} distinct values, with "
            "fractions. Bin it, as with pandas.qcut(column, 5), or drop it"
        )
    if scattered and len(values) > _FEW:
        raise ValueError(
            f"column {label!r} looks like an identifier: it has {len(values):,} distinct values "
            f"in {len(held):,} rows. Drop it, or bin or merge its values"
        )


def _in_order(values: list[Any]) -> list[Any]:
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=lambda value: (type(value).__name__, str(value)))


def learn_categories(label: Hashable, column: Column, validation: Column | None) -> list[Any]:
    """Return a column's categories: those declared, in their order, or else those seen, sorted."""
    _check_discrete(label, column)
    if validation:
        _check_discrete(label, validation)
        texts, known = {str(value) for value in column.values}, set(column.values)
        for value in validation.values:
            if value not in known and str(value) in texts:
                raise ValueError(f"in X_val, column {label!r} holds {value!r}, {OTHER_TYPE}")
    values = list(dict.fromkeys(column.values + (validation.values if validation else [])))
    if not values:
        raise ValueError(
            f"column {label!r} is missing in every row. Drop it, or declare its categories in a "
            "pandas Categorical"
        )
    if len(values) > MAX_CATEGORIES:
        raise ValueError(
            f"column {label!r} has {len(values):,} categories; the limit is {MAX_CATEGORIES:,}. "
            "Drop it, or bin or merge its values"
        )
    if len(values) == 1 and isinstance(values[0], Real | np.bool_) and values[0] in (0, 1):
        return [type(values[0])(bit) for bit in (0, 1)]  # type: ignore[call-arg]
    return values if column.declared else _in_order(values)
