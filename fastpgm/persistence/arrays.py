"""Checks of what a model file holds."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def require(condition: Any, fault: str) -> None:
    """Refuse a loaded model, on which a kernel could crash, unless the condition holds."""
    if not condition:
        raise ValueError(fault)


def stored(
    arrays: Mapping[str, np.ndarray], name: str, dtype: Any, *shape: int | None
) -> np.ndarray:
    """Return a loaded array, once its type and shape (None for any length) are checked."""
    require(name in arrays, f"the array {name!r} is missing")
    array = arrays[name]
    require(array.dtype == dtype, f"{name!r} has type {array.dtype}, not {np.dtype(dtype)}")
    require(
        array.ndim == len(shape)
        and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True)),
        f"{name!r} has shape {array.shape}, not {shape}",
    )
    require(array.dtype.kind != "f" or not np.isnan(array).any(), f"{name!r} holds NaN")
    return np.require(array, requirements=["C", "W"])
