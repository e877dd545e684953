"""Reading ballots, whatever the file's format."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastpgm.core.checks import brief, check_choice
from fastpgm.core.errors import arg
from fastpgm.io import words
from fastpgm.io.detection import detect
from fastpgm.io.elections import election_format, read_blt, read_preflib
from fastpgm.io.layouts import Layouts, has_header
from fastpgm.io.policies import POLICIES, Marks, apply_policies
from fastpgm.io.sheet import Sheet, as_texts, missing_codes, read_grid, split_header
from fastpgm.io.source import File, Report, reading
from fastpgm.rankings.data import MAX_BALLOTS, Rankings, check_items

_ELECTIONS = {"preflib": read_preflib, "blt": read_blt}
LAYOUTS = ("ranks", "orders", "cell", "long", *_ELECTIONS)


def _counts(sheet: Sheet, column: int, report: Report) -> np.ndarray:
    grid, name = sheet.body.columns([column]), sheet.names[column]
    counts = grid.map(words.parse_count, float)
    advice = f"pass {arg('count', False)} if the column is something else"
    grid.refuse(np.isnan(counts), f"is not a whole number of voters; {advice}", [name])
    grid.refuse(counts > MAX_BALLOTS, f"voters are more than the limit of {MAX_BALLOTS:,}", [name])
    report.note(f"rows whose {name!r} was read as a number of voters", len(counts))
    return counts[:, 0].astype(np.int64)


def _keep_one_question(sheet: Sheet, spare: list[int], question: str | None) -> None:
    """Keep a long table's rows for one question, where a column tells several apart."""
    column = next((j for j in spare if words.is_named(sheet.names[j], words.QUESTION)), None)
    if column is None:
        if question is not None:
            raise ValueError(f"{arg('question')} needs a column named question, contest or race")
        return
    asked = sheet.body.columns(column)
    titles = asked.values()
    if question is not None:
        sheet.body = sheet.body.rows(
            asked.cells == asked.used()[words.match_question(question, titles)]
        )
    elif len(titles) > 1:
        raise ValueError(
            f"there are several questions ({brief(titles)}); choose one with {arg('question')}"
        )


def _read_sheet(
    reader: Layouts, layout: str | None, columns: Any, question: str | None, count: Any
) -> Marks:
    sheet, report = reader.sheet, reader.report
    if not len(sheet.body):
        raise ValueError("there is a header, but no ballot under it")
    counters = [] if count is None or count is False else sheet.find("count", count)
    everything = [j for j in range(len(sheet.names)) if j not in counters]
    chosen = everything if columns is None else sheet.find("columns", columns)
    found = detect(reader, chosen, columns is not None, layout, question)
    spare = [j for j in everything if j not in found.columns]
    if found.layout == "long":
        if counters:
            raise ValueError(f"{arg('count')} does not go with {arg('layout', 'long')}")
        _keep_one_question(sheet, spare, question)
    elif count is None:
        counters = [j for j in spare if words.is_named(sheet.names[j], words.COUNT)]
    if len(counters) > 1:
        names = brief(sheet.names[j] for j in counters)
        raise ValueError(f"{names} could each count the voters; choose one with {arg('count')}")
    report.name("columns set aside", (sheet.names[j] for j in spare if j not in counters))
    if counters or found.layout == "long":  # here an empty row stands for no voter
        report.note("empty rows dropped", np.sum(~sheet.body.cells.any(axis=1)))
        sheet.body = sheet.body.rows(sheet.body.cells.any(axis=1))
    marks: Marks = getattr(reader, found.layout)(found.columns)
    if layout is None and found.layout == "orders" and all(map(str.isdigit, marks.items)):
        report.note(
            "columns read as holding items' numbers, not ranks (see layout=)", len(found.columns)
        )
    if counters:
        marks.counts = _counts(sheet, counters[0], report)
    return marks


def _declare(marks: Marks, items: list[str]) -> None:
    """Renumber the marks to follow the user's list of items."""
    numbers = {item: number for number, item in enumerate(items)}
    if unknown := [item for item in marks.items if item not in numbers]:
        raise ValueError(f"{arg('items')} lacks {brief(unknown)}")
    # The last two entries are where OVERVOTE and BLANK index, and keep them as they are.
    table = np.array([*(numbers[item] for item in marks.items), -2, -1], np.int16)
    marks.items, marks.numbers = items, table[marks.numbers]


def read_rankings(
    file: File,
    *,
    layout: str | None = None,
    question: str | None = None,
    columns: Iterable[str] | None = None,
    count: str | bool | None = None,
    items: Iterable[Any] | None = None,
    unranked: str = "below",
    ties: str = "truncate",
    overvotes: str = "truncate",
    skipped: str = "close",
    repeats: str = "first",
    empty: str = "drop",
    missing: Any = None,
    first_rank: int | None = None,
    separator: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
) -> Rankings:
    """Read ballots from a PrefLib, BLT, CSV, TSV or xlsx file.

    Most files need no arguments. Where one can be read in two ways, the error names the argument
    that settles it. Whatever was changed, set aside or assumed is counted in ``ballots.report``
    and in one `DataWarning`.

    Parameters
    ----------
    file : path-like or open file
        It may be compressed with gzip.
    layout : {"ranks", "orders", "cell", "long", "preflib", "blt"}, optional
        The first four are a spreadsheet with a column per item, a column per rank, one cell
        holding the order, and one row per judge and item.
    question : str, optional
        Words from the question to read, where the file has several.
    columns : list of str, optional
        The columns that hold the ballots: best first for "orders", and the judge, item and rank
        for "long".
    count : str or False, optional
        The column that says how many voters a row stands for. By default, one with a name such
        as "Count" or "Voters".
    items : list, optional
        All the items, in the order wanted. They match the file's names by their text, and name
        the columns of ranks without a header. By default the file's names, as strings.
    unranked : {"below", "unknown"}
        Whether the items that a ballot leaves out rank below those it lists, or were not judged.
    ties : {"truncate", "drop", "error"}
        End the ballot before a tie, drop the ballot, or refuse the file. A tie in a ballot's last
        place always means unranked.
    overvotes : {"truncate", "skip", "drop", "error"}
        The same for a rank marked "overvote"; "skip" reads on past it.
    skipped : {"close", "truncate", "drop", "error"}
        For an unused rank; "close" moves the later choices up.
    repeats : {"first", "truncate", "drop", "error"}
        For an item ranked twice; "first" keeps its best place.
    empty : {"drop", "keep", "error"}
        For a ballot that is left with no item.
    missing : str or list, optional
        More texts that mean unranked, such as 99.
    first_rank : {0, 1}, optional
        The best rank. With 1, a rank of 0 means unranked.
    separator : str, optional
        What stands between the items in one cell.
    header : bool, optional
        Whether the first row names the columns. Without one they are "1", "2" and so on.
    skip_rows, sheet, delimiter, encoding : optional
        As for `read_table`.

    Returns
    -------
    Rankings
        One row per voter, in the file's order.

    Examples
    --------
    >>> import io
    >>> read_rankings(io.StringIO("Corn,Peas,Figs\\n2,1,3\\n,,1")).to_orders()
    [['Peas', 'Corn', 'Figs'], ['Figs']]
    """  # noqa: D301
    policies = dict(zip(POLICIES, [ties, overvotes, skipped, repeats, empty], strict=True))
    for name, policy in policies.items():
        check_choice(name, policy, POLICIES[name][1])
    check_choice("layout", layout, [None, *LAYOUTS])
    check_choice("unranked", unranked, ["below", "unknown"])
    check_choice("first_rank", first_rank, [None, 0, 1])
    labels = () if items is None else check_items(items)
    declared = list(check_items(as_texts(labels))) if labels else []
    with reading(file, encoding) as source:
        report = source.report
        if not source.is_workbook:
            layout = layout or election_format(source)
        if layout in _ELECTIONS:
            for_sheets = [question, columns, count, missing, first_rank, separator]
            if source.is_workbook or any(
                value is not None for value in [*for_sheets, header, skip_rows, sheet, delimiter]
            ):
                raise ValueError(
                    f"a {layout} file is text, and takes only {arg('items')}, unranked=, "
                    f"{arg('encoding')} and the policies"
                )
            marks = _ELECTIONS[layout](source.text, report)
        else:
            grid = read_grid(source, sheet, delimiter, skip_rows, keep_empty=empty != "drop")
            if header is None:
                header = has_header(grid)
                report.note("first rows read as a ballot, not a header (see header=)", not header)
            table = split_header(grid, header, report)
            reader = Layouts(table, report, declared, missing_codes(missing), separator, first_rank)
            marks = _read_sheet(reader, layout, columns, question and str(question), count)
        if declared:
            _declare(marks, declared)
        codes = apply_policies(marks, policies, report) if marks.items else np.empty(0)
        if not len(codes):
            reasons = "".join(f"; {what}: {n:,}" for what, n in report.items())
            raise ValueError(f"no ballot ranks an item{reasons}")
        return Rankings._from_codes(codes, labels or marks.items, unranked, report)
