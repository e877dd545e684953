"""Reading a table of categories."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastpgm.core.checks import check_choice
from fastpgm.io.grid import Grid, look_alikes
from fastpgm.io.sheet import (
    as_texts,
    is_number,
    missing_codes,
    read_grid,
    split_header,
    without_zeros,
)
from fastpgm.io.source import File, Report, reading

# What a column's texts must all look like to be converted. None of these admits 007 or +1.
_KINDS: list[tuple[str, Callable[[str], Any]]] = [
    (r"(?i)true|false", lambda text: text.lower() == "true"),
    (r"(0|-?[1-9][0-9]{0,17})(\.0+)?", lambda text: int(text.partition(".")[0])),
]
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_LIKE_MISSING = re.compile(r"(?i)n/?a|nan|null|none|-?inf|[-?.]|\\N|#[A-Z/0]+[!?]?")


def _labels(texts: list[str]) -> list[Any]:
    """Return the texts as booleans or numbers, if they all are and nothing is lost."""
    decimals = [text for text in texts if "." in text]
    if decimals and all(re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", text) for text in decimals):
        return texts  # 1.200 is over a thousand in much of the world
    for pattern, convert in _KINDS:
        if all(re.fullmatch(pattern, text) for text in texts):
            return list(map(convert, texts))
    if all(map(_DECIMAL.fullmatch, texts)) and len(set(map(float, texts))) == len(texts):
        return list(map(float, texts))
    return texts


def _doubts(texts: list[str]) -> Iterable[str]:
    """Yield what a user should know about a column's categories."""
    words = [text for text in texts if not is_number(text)]
    if 0 < len(words) < len(texts) and all(map(_LIKE_MISSING.fullmatch, words)):
        yield f"columns of numbers where {words[0]!r} is a category, as missing= does not list it"
    if alike := look_alikes(texts):
        yield f"columns with categories as alike as {alike[0]!r} and {alike[1]!r}"


def _categorical(column: Grid, missing: set[str], as_text: bool) -> tuple[Any, list[str]]:
    texts = [text for text in column.values() if without_zeros(text) not in missing]
    labels = texts if as_text else _labels(texts)
    categories = {label: code for code, label in enumerate(sorted(set(labels)))}
    codes = {text: categories[label] for text, label in zip(texts, labels, strict=True)}
    values = pd.Categorical.from_codes(
        column.map(lambda t: codes.get(t, -1), np.int32), pd.Index([*categories])
    )
    return values, list(_doubts(texts)) if labels is texts else []


def _check_header(grid: Grid) -> None:
    """Refuse to name the columns after what is plainly a row of data."""
    first = grid.cells[0]
    named = first[first > 0]
    recurs = (grid.cells[1:] == first).any(axis=0)[first > 0]
    if len(set(named)) < len(named) and (recurs.all() or all(map(is_number, grid.row(0)))):
        raise ValueError(
            f"line {grid.lines[0]} looks like data, not like the names of the columns; "
            "pass header=False, or header=True if it does name them"
        )


def _note_doubts(doubts: Mapping[str, list[str]], report: Report) -> None:
    for doubt in dict.fromkeys(doubt for each in doubts.values() for doubt in each):
        report.name(doubt, (name for name, each in doubts.items() if doubt in each))


def read_table(
    file: File,
    *,
    columns: Iterable[str] | None = None,
    missing: Any = None,
    as_text: bool = False,
    empty: str = "drop",
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file as a table of categorical columns.

    Each column declares all of its categories, so a rare one survives cross-validation. Only
    empty cells are missing, unless `missing` says more: ``NA`` and ``None`` are categories.
    Whatever was set aside or assumed is counted in ``frame.attrs["report"]`` and in one
    `DataWarning`.

    Parameters
    ----------
    file : path-like or open file
        It may be compressed with gzip.
    columns : list of str, optional
        The columns to read, in this order. By default, all.
    missing : str, list or dict, optional
        Texts that mean a missing cell: for all columns, or in a dict by column.
    as_text : bool, default False
        Keep every label a string. Otherwise a column of plain numbers, or of true and false,
        gets labels of that type; one with a label such as ``007`` always stays text.
    empty : {"drop", "keep"}
        What to do with a row whose cells are all empty.
    header : bool, optional
        Whether the first row names the columns. By default it does, and one that is plainly
        data is refused. Without a header the names are "1", "2" and so on.
    skip_rows : int, optional
        How many lines stand above the table. By default titles and footnotes are recognised.
    sheet : str or int, optional
        A worksheet's name, or its position from 0. Needed if several hold a table.
    delimiter : str, optional
        By default the comma, semicolon, tab or bar that fits.
    encoding : str, optional
        By default UTF-8, UTF-16 or UTF-32, and failing those Windows-1252.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> import io
    >>> table = read_table(io.StringIO("region;agent;cars\\nNA;007;2\\nEU;;1"))
    >>> {name: list(column.cat.categories) for name, column in table.items()}
    {'region': ['EU', 'NA'], 'agent': ['007'], 'cars': [1, 2]}
    """  # noqa: D301
    check_choice("empty", empty, ["drop", "keep"])
    with reading(file, encoding) as source:
        grid = read_grid(source, sheet, delimiter, skip_rows, keep_empty=empty == "keep")
        if header is None:
            _check_header(grid)
        table = split_header(grid, True if header is None else header, source.report)
        if not len(table.body):
            raise ValueError("there is a header, but no row under it")
        chosen = range(len(table.names)) if columns is None else table.find("columns", columns)
        if isinstance(missing, Mapping):
            markers = {table.find("missing", name)[0]: each for name, each in missing.items()}
        else:
            markers = dict.fromkeys(chosen, as_texts(missing))
        values, doubts = {}, {}
        table.body.cells = np.asfortranarray(table.body.cells)
        for j in chosen:
            name, absent = table.names[j], missing_codes(markers.get(j))
            values[name], doubts[name] = _categorical(table.body.columns(j), absent, as_text)
        _note_doubts(doubts, source.report)
        frame = pd.DataFrame(values)
        frame.attrs["report"] = dict(source.report)
        return frame
