"""One cell holds the order, as from Microsoft Forms and KoboToolbox."""

from itertools import pairwise

import numpy as np
import pandas as pd

from fastpgm.core.errors import arg
from fastpgm.io import words
from fastpgm.io.formats.columns import Columns, Found
from fastpgm.io.formats.items import number_items
from fastpgm.io.grid import SAMPLE, Grid, check_rectangle, is_number
from fastpgm.io.policies import Marks

_CELL = arg("layout", "cell")


def _lists(texts: list[str], separator: str) -> list[list[str]]:
    split = (map(str.strip, words.split_order(text, separator)) for text in texts)
    return [[part for part in parts if part] for parts in split]


def _disagree(lists: list[list[str]]) -> bool:
    """Tell whether neighbours stand both ways round, as in orders but not in phrases or ticks."""
    pairs = {pair for parts in lists for pair in pairwise(parts)}
    places = [{part: place for place, part in enumerate(parts)} for parts in lists[:50]]
    return any(a != b and (b, a) in pairs for a, b in pairs) or any(
        place.get(a, -1) > place.get(b, len(place)) for place in places for a, b in [*pairs][:200]
    )


def _separator(columns: Columns, column: int, texts: list[str]) -> str | None:
    """Return what parts the items. Spaces do if the same few words come in different orders."""
    if separator := columns.separator or words.find_separator(texts):
        return separator
    lists = _lists(texts, " ")
    n_words, n_distinct = sum(map(len, lists)), len({word for parts in lists for word in parts})
    is_full = 2 * n_words > len(lists) * n_distinct
    is_said = columns.layout == "cell" or words.speaks_of_ranks(columns.sheet.captions[column])
    recur = n_words >= 2 * n_distinct and all(len(set(parts)) == len(parts) for parts in lists)
    return " " if recur and (is_full or is_said) and _disagree(lists) else None


def find(columns: Columns) -> list[Found]:
    """Find columns whose cells list the same few items in different ways."""
    found, sheet = [], columns.sheet
    likely = [j for j in columns.among if j not in columns.about_voter] or columns.among
    for j in columns.among:
        texts = columns.sample.columns(j).values()
        separator = _separator(columns, j, texts)
        if not separator or columns.hold_ranks([j], len(columns.among)):
            continue
        lists = _lists(texts, separator)
        parts = [part for each in lists for part in each]
        clean = [each for each in lists if len(set(each)) == len(each)]  # prose repeats itself
        recur, disagree = len(parts) >= 1.3 * len(set(parts)), _disagree(clean)
        if len(parts) <= len(texts) or not (recur or likely == [j]):
            continue
        if j not in likely and not (disagree and len(parts) >= 2 * len(set(parts))):
            continue
        moves = len({pair for each in lists for pair in enumerate(each)}) > len(set(parts))
        is_titled = words.speaks_of_ranks(sheet.captions[j]) and (moves or separator != ",")
        is_said = columns.layout or columns.separator or is_titled
        is_plain = separator in ">\u2192" or not sheet.has_header or len(clean) == len(texts) < 3
        doubt = ""
        if not (sheet.has_header or columns.layout or separator == ">"):
            doubt = all(map(is_number, parts)) * (
                f"the numbers could be ranks or items; pass {_CELL} if each line lists items from "
                f"the best down, or {arg('layout', 'ranks')} with {arg('delimiter', separator)} if "
                "it gives each item's rank"
            )
        elif not (disagree or is_said or is_plain):
            doubt = (
                f"no two cells of {sheet.names[j]!r} put their parts in different orders, so they "
                f"may be plain answers; if they are rankings, pass {_CELL}"
            )
        found.append(Found("cell", [j], sheet.captions[j], doubt))
    if not found and columns.layout == "cell" and len(likely) == 1:
        found.append(Found("cell", likely))
    return found


def read(columns: Columns, chosen: list[int]) -> Marks:
    """Split each distinct cell once."""
    if len(chosen) != 1:
        raise ValueError(f"with {_CELL}, {arg('columns')} must name one column")
    body = columns.sheet.body.columns(chosen[0])
    separator = _separator(columns, chosen[0], body.values()[:SAMPLE]) or ";"
    rows, distinct_cells = pd.factorize(body.cells)
    lines = body.lines[np.unique(rows, return_index=True)[1]]
    orders = (words.split_order(body.texts[cell], separator) for cell in distinct_cells.tolist())
    grid = Grid.from_rows(zip(lines.tolist(), orders, strict=True))
    items, numbers = number_items(columns, grid)
    check_rectangle(grid.widths[rows], body.lines, 2 * len(items))
    ranks = grid.map(lambda text: not text.startswith(words.TIED), bool).cumsum(1, np.int32)
    return Marks(items, numbers[rows], ranks[rows], body.lines)
