"""Drawing groups of items: a hierarchy, and the types of voter in an ensemble."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastpgm.core.checks import check_number
from fastpgm.plotting._canvas import SMALL, Canvas, flow, framed, side_by_side
from fastpgm.plotting._style import BLUE, FAINT, GREY, INK, VERMILION, check_frame, wrapped
from fastpgm.plotting._trees import Node, counted, cut_to_fit, lay_out
from fastpgm.rankings.hierarchy import Hierarchy

_WEAK = 0.5
_HANGING = "    "  # tells a name's next line from the next name


def hierarchy_canvas(
    model: Any, support: Mapping[frozenset[Any], float] | None, max_depth: int | None
) -> Canvas:
    """Lay out a hierarchy; the parameters are those of `plot_hierarchy`."""
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    hierarchy = getattr(model, "hierarchy_", model)
    if not isinstance(hierarchy, Hierarchy):
        raise TypeError(f"expected a Hierarchy or a RiffleModel; got {type(model).__name__}")
    shares = {} if support is None else dict(support.items())
    group_of = cache(_group)
    labels = {item: wrapped(item, indent=_HANGING) for item in hierarchy.items}
    one_to_a_line = len(labels) <= 30 and max(map(len, labels.values())) > 3

    def draw(depth: int) -> tuple[Canvas, bool]:
        cuts = []

        def build(nested: Any, level: int) -> Node:
            group, node = group_of(nested), Node()
            if level and group in shares:
                node.label = f"{shares[group]:.0%}"
                node.colour = VERMILION if shares[group] < _WEAK else INK
            if isinstance(nested, tuple) and level < depth:
                node.children = [build(child, level + 1) for child in nested]
                return node
            names = [label for item, label in labels.items() if item in group]
            lines = names if one_to_a_line else flow(names, 330)
            if isinstance(nested, tuple):
                cuts.append(nested)
                more = ["\u2026"] * (len(lines) > 3)
                lines = [f"{counted(len(names), 'item')}, split further:", *lines[:3], *more]
            node.body = framed("\n".join(lines), GREY if isinstance(nested, tuple) else BLUE)
            return node

        root = build(hierarchy.to_nested(), 0)
        return lay_out(root, stem=22 if depth < 16 else 10, align_leaves=True), bool(cuts)

    canvas = cut_to_fit(draw, max_depth, height=1100)
    if shares:
        canvas.caption("Percentages: how often resampling finds each group")
    return canvas


def _group(nested: Any) -> frozenset[Any]:
    return _group(nested[0]) | _group(nested[1]) if isinstance(nested, tuple) else nested


def plot_hierarchy(
    model: Any,
    *,
    support: Mapping[frozenset[Any], float] | None = None,
    max_depth: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a hierarchy of items, with its root on the left and a box for each leaf.

    Parameters
    ----------
    model : Hierarchy or fitted RiffleModel
    support : dict, optional
        The result of `RiffleModel.bootstrap_support`, shown on the branch to each group.
    max_depth : int, optional
        Deeper splits are summed up in a grey box. By default, as deep as stays legible.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    return hierarchy_canvas(model, support, max_depth).draw(ax)


def _names(labels: Any) -> list[str]:
    ordered = sorted(labels, key=str) if isinstance(labels, set | frozenset) else labels
    return [wrapped(label, indent=_HANGING) for label in ordered]


def plot_voter_types(types: pd.DataFrame, *, max_types: int = 10, ax: Axes | None = None) -> Axes:
    """Draw each type of voter's share, favourite items and blocs.

    Parameters
    ----------
    types : DataFrame
        The result of `RiffleEnsemble.voter_types`.
    max_types : int, default 10
        How many of the largest types to show.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    types = check_frame(types, ["share", "favourites", "blocs"])
    check_number("max_types", max_types, 1, whole=True)
    shown = types.nlargest(max_types, "share")
    favourites = [Canvas() for _ in range(len(shown))]
    for part, labels in zip(favourites, shown["favourites"], strict=True):
        part.text(0, 2, "\n".join(_names(labels)))
    columns = {"Share": 0.0, "Favourites": 125.0}
    columns["Blocs"] = 145 + max(60, *(part.width for part in favourites))
    canvas = Canvas()
    for title, x in columns.items():
        canvas.text(x, 0, title, weight="bold")
    rules = []
    for share, part, blocs in zip(shown["share"], favourites, shown["blocs"], strict=True):
        rules.append(canvas.height + 5)
        top = canvas.height + 10
        canvas.text(26, top + 2, f"{share:.0%}", align="right")
        canvas.box(31, top + 2, 80 * share / shown["share"].max(), 12, BLUE, tint=1)
        canvas.place(part, columns["Favourites"], top)
        boxes = [framed("\n".join(flow(_names(bloc), 150)), BLUE, SMALL) for bloc in blocs]
        canvas.place(side_by_side(boxes, 5, 560), columns["Blocs"], top)
    for y in rules:
        canvas.line([(0, y), (canvas.width, y)], FAINT)
    if len(types) > len(shown):
        canvas.caption(f"and {counted(len(types) - len(shown), 'smaller type')}")
    return canvas.draw(ax)
