"""Conditions on columns, as users write them: a value, any of some values, or a range.

Each becomes a likelihood for every category of its column.
"""

import datetime
import warnings
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fastpgm.core.checks import brief
from fastpgm.core.errors import DataWarning
from fastpgm.cutset import unknown
from fastpgm.kernels.tables.inference import Evidence

if TYPE_CHECKING:
    from fastpgm.cutset.encoding import Columns

_NARROW: dict[str, Any] = {
    **dict.fromkeys(["float32", "Float32", "float[pyarrow]"], np.float32),
    **dict.fromkeys(["float16", "halffloat[pyarrow]"], np.float16),
}


def of_rows(columns: "Columns", codes: np.ndarray) -> Evidence:
    """Return the evidence of a table's rows, in which a missing cell may be anything."""
    return Evidence(codes, np.ones(columns.starts[-1]), columns.starts, np.zeros((0, 0), bool))


def of_likelihood(columns: "Columns", likelihood: np.ndarray) -> Evidence:
    """Return one row of evidence. A column with a single value allowed gets it as its cell."""
    firsts, allowed = columns.starts[:-1], likelihood > 0
    certain = np.add.reduceat(allowed, firsts, dtype=int) == 1
    certain &= np.add.reduceat(likelihood, firsts) == 1
    code = np.add.reduceat(allowed * np.arange(len(allowed)), firsts) - firsts
    evidence = of_rows(columns, np.where(certain, code, -1).astype(columns.code_type)[None])
    return evidence._replace(likelihood=np.where(certain.repeat(columns.n_values), 1, likelihood))


def read_conditions(columns: "Columns", conditions: Any, name: str, lenient: bool) -> np.ndarray:
    """Return every value's likelihood under a dict of conditions, the argument `name`."""
    likelihood = np.ones(columns.starts[-1])
    if conditions is None:
        return likelihood
    if not isinstance(conditions, Mapping | pd.Series):
        raise TypeError(f"{name} must be a dict from columns to values; got {conditions!r}")
    for label, condition in conditions.items():
        j = columns.find(label)
        own = _read_condition(columns, j, condition, lenient)
        if name == "given" and not own.any():
            raise ValueError(
                f"given[{label!r}] is {condition!r}, which holds none of the column's categories: "
                f"{brief(columns.categories[j], 30)}"
            )
        likelihood[columns.starts[j] : columns.starts[j + 1]] = own
    return likelihood


def _read_condition(columns: "Columns", j: int, condition: Any, lenient: bool) -> np.ndarray:
    if isinstance(condition, slice):
        return _read_range(columns, j, condition)
    if isinstance(condition, Mapping):
        raise TypeError(
            f"column {columns.labels[j]!r} takes a value, a list or a slice; got {condition!r}"
        )
    if isinstance(condition, np.ndarray) and not condition.ndim:
        condition = condition[()]
    # A tuple is never a list of values: (30, 45) might as well be meant as a range.
    is_many = isinstance(condition, Iterable) and not isinstance(condition, str | bytes | tuple)
    if _code(columns, j, condition) is not None or not is_many:
        if pd.isna(condition) is True:
            return np.ones(columns.n_values[j])
        condition = [condition]
    values, likelihood = list(condition), np.zeros(columns.n_values[j])
    for value in values:
        if (code := _code(columns, j, value)) is not None:
            likelihood[code] = 1
        elif lenient:
            warnings.warn(unknown.warning(columns, j, value), DataWarning, stacklevel=5)
        else:
            raise ValueError(unknown.error(columns, j, value))
    return np.ones_like(likelihood) if values and not likelihood.any() else likelihood


def _code(columns: "Columns", j: int, value: Any) -> int | None:
    try:
        return columns.numbers[j].get(_as_stored(columns, j, value))
    except TypeError:  # it cannot be hashed, so it is no label
        return None


def _as_stored(columns: "Columns", j: int, value: Any) -> Any:
    narrow = _NARROW.get(columns.dtypes[j])
    return float(narrow(value)) if narrow and isinstance(value, float) else value


def _read_range(columns: "Columns", j: int, span: slice) -> np.ndarray:
    """Return which categories lie in a range, both of its ends included."""
    label, categories = columns.labels[j], columns.categories[j]
    if span.step is not None:
        raise ValueError(f"a range takes no step, as that of column {label!r} has; pass a list")
    ends = [end for end in (span.start, span.stop) if end is not None]
    is_ordered, strange = (
        columns.dtypes[j] == "ordered",
        [e for e in ends if _code(columns, j, e) is None],
    )
    places: list[Any]
    place: Callable[[Any], Any]
    if is_ordered and not strange:
        places, place = list(range(len(categories))), lambda end: _code(columns, j, end)
    elif all(isinstance(value, Real | Decimal) for value in categories):
        places, place = categories, lambda end: _as_stored(columns, j, end)
    elif all(isinstance(value, datetime.date | np.datetime64) for value in categories):
        places, place = [pd.Timestamp(value) for value in categories], pd.Timestamp
    elif is_ordered:
        raise ValueError(
            f"a range must end at categories, but {unknown.described(columns, j, strange[0])}"
        )
    else:
        raise ValueError(
            f"a range needs numbers, dates or an ordered Categorical, but column {label!r} has "
            f"{brief(categories)}. Pass a list of its values, or order the column before fitting"
        )
    low: Any
    high: Any
    try:
        low = min(places) if span.start is None else place(span.start)
        high = max(places) if span.stop is None else place(span.stop)
        in_order = low <= high or (len(ends) < 2 and low > high)
        inside = [low <= each <= high for each in places]
    except (TypeError, ValueError):
        raise ValueError(
            f"the ends of {span} cannot be compared with column {label!r}, "
            f"which has {brief(categories)}"
        ) from None
    if not in_order:
        raise ValueError(f"the range of column {label!r} must run from low to high; got {span}")
    return np.array(inside, float)
