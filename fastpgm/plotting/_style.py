"""Colours, and the care that keeps a user's labels plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from fastpgm.core.checks import brief
from fastpgm.core.frames import to_pandas

# Okabe and Ito's palette, which stays distinct under colour blindness, with yellow last.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#C9BC1F")
BLUE, VERMILION, GREEN, ORANGE = (COLOURS[i] for i in (0, 1, 2, 4))
MARKERS = "osD^vPX*<"
INK, GREY, SILVER, FAINT = "#1A1A1A", "#6B6B6B", "#C4C4C4", "#E4E4E4"

#: Text properties under which dollar signs and backslashes mean nothing.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_for(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax`, or the Axes of a new figure with the given size in inches."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # chooses a backend, which a given Axes has no need of

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def short(label: Any, most: int = 40) -> str:
    """Return a label on one line, with the middle of a very long one left out."""
    text = " ".join(str(label).split())
    return text if len(text) <= most else f"{text[: most - 11]}\u2026{text[-10:]}"


def add_legend(ax: Axes, entries: Sequence[tuple[Any, Any]], **where: Any) -> Legend:
    """Add a legend of handles and their names."""
    handles, names = zip(*entries, strict=True)
    # The names come afterwards, as Matplotlib hides those that start with an underscore.
    box = ax.legend(handles, ["-"] * len(names), fontsize="small", edgecolor="none", **where)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=short(name, 60), **PLAIN)
    return box


def heading(column: Any) -> str:
    """Return a column's name as the title of an axis."""
    return "" if column is None else str(column).replace("_", " ")


def check_frame(frame: Any, columns: Iterable[Any]) -> pd.DataFrame:
    """Return a data frame in pandas, if it has rows and these columns. None is no column."""
    frame = to_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"expected a DataFrame; got {type(frame).__name__}")
    if absent := [name for name in columns if name is not None and name not in frame.columns]:
        raise ValueError(f"the frame lacks {brief(absent)}; its columns are {brief(frame.columns)}")
    if frame.empty:
        raise ValueError("the frame is empty")
    return frame
