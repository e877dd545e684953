"""Reading a table of categories."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastpgm.core.checks import check_choice
from fastpgm.io.grid import Grid, look_alikes, without_zeros
from fastpgm.io.labels import Labels, as_written, choose_labels
from fastpgm.io.notation import CHOICES
from fastpgm.io.sheet import Sheet, as_texts, missing_codes, read_sheet
from fastpgm.io.source import File, Report, reading


def _categorical(column: Grid, texts: list[str], labels: list[Any]) -> Any:
    categories = {label: code for code, label in enumerate(sorted(set(labels)))}
    codes = {text: categories[label] for text, label in zip(texts, labels, strict=True)}
    return pd.Categorical.from_codes(
        column.map(lambda t: codes.get(t, -1), np.int32), pd.Index([*categories])
    )


def read_column(column: Grid) -> Any:
    """Return one column as `read_table` does by default."""
    texts, n_cells = column.values(), np.count_nonzero(column.cells)
    labels = choose_labels(texts, int(n_cells), dict.fromkeys(CHOICES))
    return _categorical(column, texts, labels.values)


def _by_column(table: Sheet, argument: str, value: Any) -> dict[int, Any]:
    """Return an argument that is for all columns, or a dict by column, by the columns' places."""
    if isinstance(value, Mapping):
        return {table.find(argument, name)[0]: each for name, each in value.items()}
    return dict.fromkeys(range(len(table.names)), value)


def _note_labels(found: Mapping[str, Labels], report: Report) -> None:
    """Report what was assumed or is in doubt, once for all the columns that share it."""
    groups = defaultdict(list)
    for name, labels in found.items():
        if labels.remark:
            groups[labels.remark, labels.advice].append(name)
        if alike := look_alikes(label for label in labels.values if isinstance(label, str)):
            groups[f"with categories as alike as {alike[0]!r} and {alike[1]!r}", None].append(name)
    for (remark, advice), names in groups.items():
        if advice:
            calls = (f"{advice[0]}={dict.fromkeys(names, choice)}" for choice in advice[1])
            report.note(
                f"columns {remark} (to convert them, pass {' or '.join(calls)})", len(names)
            )
        else:
            report.name(f"columns {remark}", names)


def _note_missing(found: Mapping[str, Labels], known: dict[str, list[str]], report: Report) -> None:
    """Point out likely missing codes. The advice includes `known`, so it can replace `missing`."""
    # NA may be a region, but hardly in a file that also has it among numbers.
    shared = {"NA"} & {code for labels in found.values() for code in labels.missing}
    likely = {
        name: codes
        for name, labels in found.items()
        if (codes := sorted({*labels.missing, *shared.intersection(labels.values)}))
    }
    if likely:
        advice = {n: codes for n in found if (codes := known[n] + likely.get(n, []))}
        example = next(iter(likely.values()))[0]
        report.note(
            f"columns where a code such as {example!r} is a category or a value, but may mean a "
            f"missing cell (if so, pass missing={advice})",
            len(likely),
        )


def read_table(
    file: File,
    *,
    columns: Iterable[str] | None = None,
    missing: Any = None,
    decimal: str | Mapping[str, str] | None = None,
    date_order: str | Mapping[str, str] | None = None,
    as_text: bool = False,
    empty: str = "drop",
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or TSV file, or a workbook, as a table of categorical columns.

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
    decimal : {".", ","} or dict, optional
        The decimal mark, for all columns or in a dict by column. It settles what ``1,200`` is,
        and gives number labels to each column that it fits, however few they are.
    date_order : {"dmy", "mdy", "ymd"} or dict, optional
        The same for dates such as ``03/04/2020``.
    as_text : bool, default False
        Keep every label a string. Otherwise a column of plain numbers, or of true and false,
        gets labels of that type, as does one with too many numbers or dates to be categories,
        however they are written. One with a label such as ``007`` always stays text.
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
    notation = {"decimal": decimal, "date_order": date_order}
    for argument, value in notation.items():
        for choice in value.values() if isinstance(value, Mapping) else [value]:
            check_choice(argument, choice, [*CHOICES[argument], None])
        if as_text and value:
            raise ValueError(f"as_text=True keeps every label a string, so drop it or {argument}=")
    with reading(file, encoding) as source:
        table = read_sheet(
            source,
            sheet=sheet,
            delimiter=delimiter,
            skip_rows=skip_rows,
            header=header,
            keep_empty=empty == "keep",
        )
        if not len(table.body):
            raise ValueError("there is a header, but no row under it")
        chosen = range(len(table.names)) if columns is None else table.find("columns", columns)
        markers = _by_column(
            table, "missing", missing if isinstance(missing, Mapping) else as_texts(missing)
        )
        choices = {key: _by_column(table, key, value) for key, value in notation.items()}
        values, found, known = {}, {}, {}
        table.body.cells = np.asfortranarray(table.body.cells)
        for j in chosen:
            name, column = table.names[j], table.body.columns(j)
            absent = missing_codes(markers.get(j))
            known[name] = [text for text in column.values() if without_zeros(text) in absent]
            blank = {"", *known[name]}
            texts = [text for text in column.values() if text not in blank]
            n_cells = len(column) - int(column.map(blank.__contains__, bool).sum())
            given = {key: each.get(j) for key, each in choices.items()}
            labels = as_written(texts) if as_text else choose_labels(texts, n_cells, given)
            for key, value in notation.items():
                is_text = texts and labels.values is texts
                if isinstance(value, Mapping) and given[key] and is_text and not labels.remark:
                    labels.remark = f"kept as text because {key}= does not fit every cell"
            values[name], found[name] = _categorical(column, texts, labels.values), labels
        _note_labels(found, source.report)
        _note_missing(found, known, source.report)
        frame = pd.DataFrame(values)
        frame.attrs["report"] = dict(source.report)
        return frame
