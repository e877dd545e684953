"""The shape of an entry in the list that `fastpgm reproduce` works through."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Result:
    """One figure or table, written as NAME.csv and NAME.png."""

    name: str
    description: str
    run: Callable[..., pd.DataFrame]  # called with `cells` and the arguments below
    draw: Callable[[pd.DataFrame], Any]  # returns an Axes or a Figure
    full: Mapping[str, Any] = field(default_factory=dict)
    quick: Mapping[str, Any] = field(default_factory=dict)  # laid over `full`
