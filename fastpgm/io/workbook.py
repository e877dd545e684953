"""The cells of an xlsx sheet, as the text that a person sees in them."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from fastpgm.core.checks import brief
from fastpgm.core.errors import arg
from fastpgm.io.grid import Grid, Row
from fastpgm.io.source import Source, check_bytes


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        text = str(int(value)) if value % 1 == 0 else f"{value:.15g}"  # Excel keeps 15 digits
        digits = cell.number_format
        return text.zfill(len(digits)) if set(digits) == {"0"} else text
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # many programs declare them wrongly
    for line, cells in enumerate(sheet.iter_rows(), 1):
        fields = [_text(cell) for cell in cells]
        while fields and not fields[-1]:
            fields.pop()
        yield line, fields


def _choose(book: Any, wanted: str | int | None, source: Source) -> Any:
    names = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        if wanted in names or str(wanted) in names:
            return book[str(wanted)]
        if isinstance(wanted, int) and 0 <= wanted < len(names):
            return book.worksheets[wanted]
        raise ValueError(f"{arg('sheet', wanted)} is not among the sheets: {brief(names)}")
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    sizes = {
        sheet.title: [sum(map(bool, row)) for _, row in islice(_rows(sheet), 200)]
        for sheet in visible or book.worksheets
    }
    filled = [name for name, rows in sizes.items() if any(rows)]
    tables = [name for name in filled if sum(size > 1 for size in sizes[name]) > 1] or filled
    if len(tables) > 1:
        raise ValueError(
            f"several sheets hold a table ({brief(tables)}); choose one with {arg('sheet')}"
        )
    if not tables:
        raise ValueError("the workbook is empty")
    source.report.name("sheets set aside", (name for name in filled if name != tables[0]))
    return book[tables[0]]


def _read(source: Source, wanted: str | int | None) -> Grid:
    import openpyxl  # slow to import

    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
    book = openpyxl.load_workbook(io.BytesIO(source.data), read_only=True, data_only=True)
    sheet = _choose(book, wanted, source)
    # In its streaming mode openpyxl tells neither of merged cells nor of uncomputed formulas.
    with sheet._get_source() as file:
        xml = file.read()
    if unset := re.search(
        rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>)?</c>', xml
    ):
        raise ValueError(
            f"cell {unset[1].decode()} holds a formula that was never computed; "
            "open the file in a spreadsheet program and save it"
        )
    grid = Grid.from_rows(_rows(sheet))
    for merged in re.findall(rb'<mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        column, top, _, bottom = openpyxl.utils.range_boundaries(merged.decode())
        cells = grid.cells[top - 1 : bottom, column - 1 : column]
        cells[:] = cells[:1]
        source.report.note("merged cells whose value was repeated down", bottom > top)
    grid.widths = np.full(len(grid), grid.cells.shape[1])
    return grid


def read_workbook(source: Source, wanted: str | int | None) -> Grid:
    """Return the sheet that is named, or else the only one with a table."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles, which are not read
            return _read(source, wanted)
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # a damaged archive fails in many ways
        raise ValueError(
            f"this is not a readable xlsx workbook ({error}); save it as xlsx or CSV"
        ) from None
