"""Heat maps and tables."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from fastpgm.core.frames import to_pandas
from fastpgm.plotting._canvas import Canvas, measure
from fastpgm.plotting._style import FAINT, INK, PLAIN, axes_for, check_frame, heading, wrapped

_MOST_TICKS = 60
_MOST_ANNOTATED = 20  # rows or columns


def _ticks(labels: Iterable[Any]) -> tuple[list[int], list[str]]:
    """Return positions and texts, thinned out if there are too many to read."""
    texts = [wrapped(label, 30) for label in labels]
    n_lines = 1 + max(text.count("\n") for text in texts)
    step = -(-len(texts) * n_lines // _MOST_TICKS)
    return list(range(0, len(texts), step)), texts[::step]


def _show(
    values: np.ndarray,
    rows: Iterable[Any],
    columns: Iterable[Any],
    label: str | None,
    cell: float,
    ax: Axes | None,
    **colours: Any,
) -> tuple[Axes, Any]:
    """Draw a matrix with its labels and colour bar, in cells of about `cell` inches."""
    (y, y_texts), (x, x_texts) = _ticks(rows), _ticks(columns)
    side, foot = (max(measure(text)[0] for text in texts) / 72 for texts in (y_texts, x_texts))
    width, height = (
        min(max(n * cell, 2.5, len(texts) * max(measure(text)[1] for text in texts) / 72), 11)
        for n, texts in zip(values.shape[::-1], (x_texts, y_texts), strict=True)
    )
    turned = foot > 0.9 * width / len(x)
    ax = axes_for(ax, width + side + 1.6, height + foot * turned + 1.0)
    image = ax.imshow(np.ma.masked_invalid(values), aspect="auto", interpolation="none", **colours)
    ax.set_yticks(y, y_texts, fontsize="small", **PLAIN)
    ax.set_xticks(x, x_texts, fontsize="small", rotation=90 * turned, **PLAIN)
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(image, ax=ax, fraction=0.04, pad=0.02, aspect=30)
    bar.set_label(label or "", **PLAIN)
    return ax, image


def plot_heatmap(
    matrix: pd.DataFrame,
    *,
    label: str | None = None,
    center: float | None = None,
    fmt: str | None = ".2f",
    ax: Axes | None = None,
) -> Axes:
    """Draw a matrix in colours, such as rank marginals or pairwise probabilities.

    Parameters
    ----------
    matrix : DataFrame
        Its index and columns label the axes. A missing cell stays blank.
    label : str, optional
        The title of the colour bar.
    center : float, optional
        A neutral value, such as 0.5, from which two colours diverge.
    fmt : str or None, default ".2f"
        How to write the values in the cells of a matrix up to 20 by 20. None leaves them out.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    matrix = check_frame(pd.DataFrame(to_pandas(matrix)), [])
    values = matrix.to_numpy(float, na_value=np.nan)
    texts = {}
    if fmt is not None and max(values.shape) <= _MOST_ANNOTATED:
        texts = {at: format(v, fmt) for at, v in np.ndenumerate(values) if np.isfinite(v)}
    cell = max((0.08 * len(text) + 0.1 for text in texts.values()), default=0.25)
    colours = (
        {"cmap": "viridis"} if center is None else {"cmap": "RdBu", "norm": CenteredNorm(center)}
    )
    ax, image = _show(values, matrix.index, matrix.columns, label, cell, ax, **colours)
    for (row, column), text in texts.items():
        is_dark = np.dot(image.to_rgba(values[row, column])[:3], (0.3, 0.59, 0.11)) < 0.5
        ax.text(column, row, text, ha="center", va="center", size=8, c="white" if is_dark else INK)
    ax.set_xlabel(heading(matrix.columns.name), **PLAIN)
    ax.set_ylabel(heading(matrix.index.name), **PLAIN)
    return ax


def plot_second_preferences(frame: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw observed and modelled second choices side by side, on one colour scale.

    Parameters
    ----------
    frame : DataFrame
        The result of a ranking model's `second_preferences`.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    frame = check_frame(frame, ["first", "second", "observed", "modelled"])
    firsts = list(dict.fromkeys(frame["first"]))
    items = list(dict.fromkeys([*firsts, *frame["second"]]))
    place, n = {item: i for i, item in enumerate(items)}, len(items)
    rows, columns = (np.array([place[item] for item in frame[c]]) for c in ("first", "second"))
    values = np.full((len(firsts), 2 * n + 1), np.nan)
    values[rows, columns], values[rows, columns + n + 1] = frame["observed"], frame["modelled"]
    label = "share, given the first choice"
    ax, _ = _show(values, firsts, [*items, "", *items], label, 0.27, ax, cmap="viridis", vmin=0)
    titles = ax.secondary_xaxis("top")
    titles.set_xticks([(n - 1) / 2, (3 * n + 1) / 2], ["observed", "modelled"], weight="bold")
    titles.tick_params(length=0)
    titles.spines["top"].set_visible(False)
    ax.set(xlabel="second choice", ylabel="first choice")
    return ax


def _cell(value: Any, fmt: str) -> str:
    if pd.isna(value) is True:
        return "\u2013"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return format(value, fmt)
    return wrapped(value, 60)


def plot_table(frame: pd.DataFrame, *, fmt: str = ".2f", ax: Axes | None = None) -> Axes:
    """Draw a table of results.

    Parameters
    ----------
    frame : DataFrame
        Its index is shown, unless it only numbers the rows.
    fmt : str, default ".2f"
        How to write floats.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    frame = check_frame(frame, [])
    if not isinstance(frame.index, pd.RangeIndex):
        names = [name or " " * (i + 1) for i, name in enumerate(frame.index.names)]
        frame = frame.rename_axis(names).reset_index(allow_duplicates=True)
    titles = ["\n".join(map(heading, c)) if isinstance(c, tuple) else heading(c) for c in frame]
    canvas, x = Canvas(), 4.0
    head = max(measure(title)[1] for title in titles) + 4
    cells = [[_cell(value, fmt) for value in column] for _, column in frame.items()]
    heights = [max(measure(text)[1] for text in row) + 4 for row in zip(*cells, strict=True)]
    tops = np.cumsum([head, *heights])
    for title, texts, (_, column) in zip(titles, cells, frame.items(), strict=True):
        width = max(measure(title, weight="bold")[0], *(measure(text)[0] for text in texts))
        align = "right" if pd.api.types.is_numeric_dtype(column) else "left"
        edge = x + width * (align == "right")
        canvas.text(edge, 0, title, align=align, weight="bold")
        for row, text in enumerate(texts):
            canvas.text(edge, tops[row] + 2, text, align=align)
        x += width + 14
    for row, y in enumerate(tops):
        canvas.line([(0, y), (x - 10, y)], FAINT if 0 < row < len(frame) else INK)
    return canvas.draw(ax)
