"""Tables as people have them, to and from category numbers."""

from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from fastpgm.core.checks import brief
from fastpgm.core.family import Encoding
from fastpgm.cutset.categories import OTHER_TYPE, check_width, learn_categories
from fastpgm.cutset.tables import as_table
from fastpgm.persistence.arrays import require

_NARROW: dict[str, Any] = {
    **dict.fromkeys(["float32", "Float32", "float[pyarrow]"], np.float32),
    **dict.fromkeys(["float16", "halffloat[pyarrow]"], np.float16),
}


class Columns(Encoding):
    """A table's columns: their names, their categories, and the types to give back.

    `names` is None for an array, whose columns go by position. A dtype is a pandas or NumPy name,
    or "ordered" for an ordered categorical.
    """

    def __init__(
        self, names: list[Hashable] | None, categories: list[list[Any]], dtypes: list[str]
    ) -> None:
        self.names, self.categories, self.dtypes = names, categories, dtypes
        self.labels: Sequence[Hashable] = range(len(categories)) if names is None else names
        self.position = {label: j for j, label in enumerate(self.labels)}
        self.numbers = [{value: i for i, value in enumerate(values)} for values in categories]
        self.n_values = np.array([len(values) for values in categories], np.int32)
        require(len(self.position) == len(categories) == len(dtypes) > 0, "the columns are amiss")
        require(
            all(0 < len(n) == len(c) for n, c in zip(self.numbers, categories, strict=True)),
            "a column's categories are absent or repeated",
        )
        check_width(self.n_values)
        self.starts = np.concatenate([[0], np.cumsum(self.n_values)]).astype(np.int32)
        self.binary = bool((self.n_values == 2).all())
        self.code_type: Any = np.int8 if self.n_values.max() <= 127 else np.int16
        self._zero_one = all(values == [0, 1] for values in categories)

    @classmethod
    def learn(cls, X: Any, X_val: Any = None) -> tuple[Self, np.ndarray]:
        """Return the encoding of a training table, and its codes."""
        table = as_table(X)
        if not table.n_rows:
            raise ValueError("X has 0 sample(s), while a minimum of 1 is required")
        check_width(np.full(len(table.labels), 2))
        extra = None if X_val is None else as_table(X_val).aligned(table.names, len(table.labels))
        codes = table.zero_one_codes()
        if codes is not None and (extra is None or extra.zero_one_codes() is not None):
            both = np.array([0, 1], table.matrix.dtype).tolist()
            return cls(table.names, [both] * len(table.labels), table.dtypes), codes
        categories = [
            learn_categories(label, table.column(j), extra.column(j) if extra else None)
            for j, label in enumerate(table.labels)
        ]
        dtypes = table.dtypes
        for j, pair in enumerate(zip(table.dtypes, extra.dtypes, strict=True) if extra else ()):
            # Only X_val has some category, and the training type might not hold it.
            if pair[0] not in (pair[1], "category", "ordered") and not set(categories[j]) <= {
                *table.column(j).values,
                0,
                1,
            }:
                dtypes[j] = "object"
        if table.names is None and "object" in dtypes:
            dtypes = ["object"] * len(dtypes)
        encoding = cls(table.names, categories, dtypes)
        return encoding, encoding.encode(table)

    def encode(self, X: Any, lenient: bool = False, ignored: Container[int] = ()) -> np.ndarray:
        """Return a table's codes. Unknown values are missing if `lenient`, or in `ignored`."""
        table = as_table(X).aligned(self.names, len(self.labels))
        codes = table.zero_one_codes() if self._zero_one else None
        if codes is not None:
            return codes
        codes = np.empty((len(self.labels), table.n_rows), self.code_type)
        for j, numbers in enumerate(self.numbers):
            positions, values, _ = table.column(j)
            known = np.array([numbers.get(value, -1) for value in values] + [-1], self.code_type)
            if not lenient and j not in ignored and (known[:-1] < 0).any():
                unknown = np.isin(positions, np.flatnonzero(known[:-1] < 0))
                if unknown.any():  # a categorical may declare more than it holds
                    row = int(unknown.argmax())
                    raise ValueError(self._unknown(j, values[positions[row]], f" (row {row})"))
            codes[j] = known[positions]
        return np.ascontiguousarray(codes.T)

    def encode_given(self, given: Any, lenient: bool = False) -> np.ndarray:
        """Return one row of codes for a mapping from columns to values."""
        codes = np.full((1, len(self.labels)), -1, self.code_type)
        if given is None:
            return codes
        if not isinstance(given, Mapping | pd.Series):
            raise TypeError(f"given must be a dict from columns to values; got {given!r}")
        for label, value in given.items():
            j = self.find(label)
            if not isinstance(value, Hashable):
                raise TypeError(f"given must have one value for column {label!r}; got {value!r}")
            if isinstance(value, float) and (narrow := _NARROW.get(self.dtypes[j])):
                value = float(narrow(value))
            if value in self.numbers[j]:
                codes[0, j] = self.numbers[j][value]
            elif pd.isna(value) is not True and not lenient:
                raise ValueError(self._unknown(j, value))
        return codes

    def find(self, label: Any) -> int:
        """Return a column's position."""
        if not isinstance(label, Hashable) or label not in self.position:
            raise ValueError(f"there is no column {label!r}; the columns are {brief(self.labels)}")
        return self.position[label]

    def index(self, j: int) -> pd.Index:
        """Return a column's categories, to label a result."""
        return pd.Index(self.categories[j], name=self.labels[j], tupleize_cols=False)

    def decode(self, codes: np.ndarray) -> Any:
        """Return a DataFrame if the model was fitted on one, and an array if not."""
        if self.names is not None:
            return self.to_frame(codes)
        if self._zero_one and self.dtypes[0] != "object":
            return codes.astype(self.dtypes[0])
        dtype = "T" if self.dtypes[0].startswith("StringDType") else self.dtypes[0]
        labels = (np.fromiter(values, object).astype(dtype) for values in self.categories)
        return np.stack([values[codes[:, j]] for j, values in enumerate(labels)], axis=1)

    def to_frame(self, codes: np.ndarray) -> pd.DataFrame:
        """Return complete codes as a DataFrame with the training columns and types."""
        columns = {}
        for j, dtype in enumerate(self.dtypes):
            values = self.index(j).rename(None)
            if dtype in ("category", "ordered"):
                columns[j] = pd.Categorical.from_codes(codes[:, j], values, dtype == "ordered")
            else:
                columns[j] = self._typed(j).take(codes[:, j]).reset_index(drop=True)
        return pd.DataFrame(columns).set_axis(pd.Index(self.labels), axis=1)

    def _typed(self, j: int) -> pd.Series:
        """Return a column's categories in its training type, if its name can bring that back."""
        dtype, labels = self.dtypes[j], np.fromiter(self.categories[j], object)
        if dtype.startswith("datetime64"):  # times keep their zone, which the name may not
            return pd.Series(self.index(j).rename(None))
        try:
            return pd.Series(labels, dtype=dtype)
        except (TypeError, ValueError, NotImplementedError, ImportError):
            # pandas cannot read all the names that it writes, such as those of Arrow's decimals,
            # and a model may be loaded where Arrow is not installed.
            return pd.Series(labels, dtype=object)

    def describe(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {"names": self.names, "categories": self.categories, "dtypes": self.dtypes}

    def _unknown(self, j: int, value: Any, place: str = "") -> str:
        message = (
            f"column {self.labels[j]!r} has no category {brief([value])}{place}; "
            f"its categories are {brief(self.categories[j], 30)}. "
        )
        if str(value) in map(str, self.categories[j]):
            return f"{message}This is a value {OTHER_TYPE}"
        return message + (
            'To sum such cells out, set handle_unknown="missing" on the model (on the member, in a '
            "Bagging, Mixture or Stacking). To give them a probability, declare them in a pandas "
            "Categorical before fitting"
        )
