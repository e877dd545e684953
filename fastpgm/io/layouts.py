"""Reading ballots from the columns of a spreadsheet, once their layout is known."""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastpgm.core.checks import brief
from fastpgm.core.errors import arg
from fastpgm.io import words
from fastpgm.io.grid import Grid, look_alikes, tidy
from fastpgm.io.policies import BLANK, OVERVOTE, Marks
from fastpgm.io.sheet import Sheet, is_number, without_zeros
from fastpgm.io.source import Report, distinct
from fastpgm.rankings.data import check_size

SAMPLE = 2000  # rows that a layout is judged on
_SEPARATORS = [">", "\u2192", "\n", ";", "|", ","]
_TIED = "\0"  # starts an item that ties with the one before; no text holds it


def split_order(text: str, separator: str) -> list[str]:
    """Return the items in one cell. With ">" between ranks, "=" joins those that tie."""
    if text[:1] + text[-1:] == "[]" and separator == ",":
        try:
            return [str(item) for item in ast.literal_eval(text)]
        except (ValueError, SyntaxError, TypeError):
            text = text[1:-1]
    if separator == ">":
        text = text.replace("=", ">" + _TIED)
    return text.split(None if separator == " " else separator)


def find_separator(texts: Sequence[str]) -> str | None:
    """Return the separator whose items recur the most, if any occurs."""
    present = [each for each in _SEPARATORS if any(each in text for text in texts)]
    if not present and all(re.fullmatch(r"[0-9 ]+|\w( \w)*", text) for text in texts):
        present = [" "] if any(" " in text for text in texts) else []

    def novelty(separator: str) -> float:
        parts = (part.strip(_TIED + " ") for text in texts for part in split_order(text, separator))
        items = [part for part in parts if part]
        return len(set(items)) / max(1, len(items))

    return min(present, key=novelty, default=None)


def has_header(grid: Grid) -> bool:
    """Tell whether the first row differs in kind from the rest."""
    body = grid.rows(slice(1, SAMPLE))
    ranks = body.map(words.parse_rank, float)

    lone = grid.cells.shape[1] == 1 and find_separator(body.values()) == " "

    def parts(texts: Iterable[str]) -> set[str]:
        between = " " if lone else "[>=;|,]"
        return {part.strip() for text in texts for part in re.split(between, text)} - {""}

    first, below = grid.row(0), parts(body.values())
    numbers, labels = [], []  # for each cell, whether it could be part of a ballot
    for j, text in enumerate(first):
        if is_number(text):
            numbers.append(text in below or 0 <= float(text.replace(",", ".")) <= len(first))
        elif text:
            under = ranks[:, j] if body.cells[:, j].any() else ranks
            holds_labels = np.isnan(under).sum() > np.sum(under >= 0) or lone
            labels.append((holds_labels and bool(parts([text]) & below)) or text.count(">") > 1)
    votes = labels or numbers
    return 2 * sum(votes) <= len(votes)


def _in_natural_order(labels: Iterable[str]) -> list[str]:
    labels = sorted(labels)
    if all(map(is_number, labels)):
        labels.sort(key=lambda label: float(label.replace(",", ".")))
    return labels


@dataclass
class Layouts:
    """Turns the chosen columns of a sheet into marks: one method for each layout."""

    sheet: Sheet
    report: Report
    items: list[str]  # as the user declared them, if at all
    missing: set[str]
    separator: str | None
    first_rank: int | None

    def _is_missing(self, text: str) -> bool:
        return without_zeros(text) in self.missing

    def rank_of(self, text: str) -> float:
        """Return a cell's rank: -1 for none, NaN if it is no rank."""
        return -1 if self._is_missing(text) else words.parse_rank(text)

    def _ranks(self, columns: list[int], n_items: int) -> np.ndarray:
        """Return the columns' ranks as written, with -1 for none."""
        grid = self.sheet.body.columns(columns)
        names = [self.sheet.names[j] for j in columns]
        ranks = grid.map(self.rank_of, np.float32)
        advice = f"if it means unranked, list it in {arg('missing')}"
        grid.refuse(np.isnan(ranks), f"is not a rank; {advice}", names)
        if ranks.max() > (most := max(n_items, len(self.sheet.names))):
            codes = np.isin(ranks, [77, 88, 97, 98, 99, 998, 999, 9999]) & (ranks > most)
            grid.refuse(codes, f"is too high a rank for {n_items} items; {advice}", names)
        for number in grid.used():
            if self.rank_of(text := grid.texts[number]) < 0 and not self._is_missing(text):
                self.report.note(
                    f"cells of {text!r} read as unranked", np.sum(grid.cells == number)
                )
        return ranks

    def _from_one(self, ranks: np.ndarray) -> np.ndarray:
        """Return each ballot's ranks counted from 1, with 0 or less for none."""
        if self.first_rank == 0:
            return ranks + 1
        n_zeros = np.count_nonzero(ranks == 0, axis=1)[(ranks >= 0).any(axis=1)]
        if (
            self.first_rank is None
            and len(n_zeros)
            and n_zeros.all()
            and np.mean(n_zeros == 1) > 0.8
        ):
            raise ValueError(
                f"every ballot has a rank 0; pass {arg('first_rank', 0)} if that is the best, "
                f"or {arg('first_rank', 1)} if it means unranked"
            )
        self.report.note("cells of '0' read as unranked", n_zeros.sum())
        return ranks

    def _number_items(
        self, grid: Grid, in_file_order: bool = False
    ) -> tuple[list[str], np.ndarray]:
        """Return the items that the cells name, and each cell's item number."""
        label = {text: tidy(text.removeprefix(_TIED)) for text in ["", *grid.values()]}
        special = self._special_labels(grid, label)
        found = [name for name in dict.fromkeys(label.values()) if name not in special]
        items = self.items or (found if in_file_order else _in_natural_order(found))
        check_size(0, len(items))
        codes = {name: code for code, name in enumerate(items)} | special
        if unknown := set(found) - set(items):
            bad = grid.map(lambda text: label[text] in unknown, bool)
            grid.refuse(bad, f"is not in {arg('items')} ({brief(items)})")
        self.report.name("items kept apart though their names are alike", look_alikes(items))
        return items, grid.map(lambda text: codes[label[text]], np.int16)

    def _special_labels(self, grid: Grid, label: dict[str, str]) -> dict[str, int]:
        """Return the labels that name no item, and unify 3.0 with 3 in `label`."""
        names = set(label.values())

        def cells_of(name: str) -> np.ndarray:
            return grid.map(lambda text: label[text] == name, bool)

        listed = self.missing.union(filter(self._is_missing, names))
        blanks = {name for name in names if name.lower() in words.NO_CHOICE} | listed
        if all(map(is_number, names - blanks)):
            if not all(name.endswith(".0") for name in names - blanks):
                label.update({text: name.removesuffix(".0") for text, name in label.items()})
            padding = {name for name in label.values() if name.startswith("-")}
            if (cells_of("0").sum(axis=1) > 1).any():
                padding.add("0")
            blanks |= padding
        for name in sorted(names - blanks - set(self.items)):
            if name.lower() in words.NULLS:
                so_far = (here := cells_of(name)).cumsum(axis=1)
                advice = f"list it in {arg('missing')} if it is no choice, or in {arg('items')}"
                grid.refuse(so_far > 1, f"repeats; {advice}")
                if so_far.shape[1] > 1 and not grid.cells[(so_far > 0) & ~here].any():
                    what = f"ballots that end in {name!r}, read as an item (see missing=)"
                    self.report.note(what, here.sum())
        special = dict.fromkeys(blanks, BLANK)
        for name in names:
            parts = {tidy(part) for part in name.split("|")}
            if name.lower() in words.OVERVOTES or (len(parts) > 1 and parts <= names):
                special[name] = OVERVOTE
        special = {name: code for name, code in special.items() if name not in self.items}
        for name in sorted(blanks.intersection(special, label.values()) - listed - {""}):
            self.report.note(f"cells of {name!r} read as no choice", cells_of(name).sum())
        return special

    def ranks(self, columns: list[int]) -> Marks:
        """Read a column per item."""
        check_size(0, len(columns))
        question, items = words.without_question([self.sheet.captions[j] for j in columns])
        if self.items and not self.sheet.has_header:
            if len(self.items) != len(columns):
                raise ValueError(
                    f"{arg('items')} names {len(self.items)} items for {len(columns)} columns"
                )
            items = self.items
        if question:
            self.report.note(f"items named without their question, {question!r}", len(items))
        items = distinct(items, "items", self.report)
        ranks = self._from_one(self._ranks(columns, len(items)))
        numbers = np.where(ranks > 0, np.arange(len(items), dtype=np.int16), np.int16(BLANK))
        return Marks(items, numbers, ranks, self.sheet.body.lines)

    def orders(self, columns: list[int]) -> Marks:
        """Read a column per rank."""
        items, numbers = self._number_items(self.sheet.body.columns(columns))
        return Marks(items, numbers, np.arange(1, len(columns) + 1), self.sheet.body.lines)

    def cell(self, columns: list[int]) -> Marks:
        """Read one cell that holds the order."""
        if len(columns) != 1:
            raise ValueError(f"with {arg('layout', 'cell')}, {arg('columns')} must name one column")
        body = self.sheet.body.columns(columns[0])
        separator = self.separator or find_separator(body.values()[:SAMPLE]) or ";"
        rows, distinct_cells = pd.factorize(body.cells)
        lines = body.lines[np.unique(rows, return_index=True)[1]]
        orders = (split_order(body.texts[cell], separator) for cell in distinct_cells.tolist())
        grid = Grid.from_rows(zip(lines.tolist(), orders, strict=True))
        items, numbers = self._number_items(grid)
        ranks = grid.map(lambda text: not text.startswith(_TIED), bool).cumsum(1, np.int32)
        return Marks(items, numbers[rows], ranks[rows], body.lines)

    def long(self, columns: list[int]) -> Marks:
        """Read one row per judge and item. Without a column of ranks, rows go best first."""
        if len(columns) not in (2, 3):
            raise ValueError(
                f"with {arg('layout', 'long')}, {arg('columns')} must name the judge, item and rank"
            )
        body = self.sheet.body
        judges = body.columns(columns[:1])
        judges.refuse(judges.cells == 0, "names no judge", [self.sheet.names[columns[0]]])
        ballot = pd.factorize(judges.cells[:, 0])[0]
        place = pd.Series(ballot).groupby(ballot).cumcount().to_numpy()
        named = body.columns(columns[1:2])
        # Numbering the texts afresh puts the items in the order of this column alone.
        cells, numbers = pd.factorize(np.append(0, named.cells))
        named = Grid(cells[1:, None], [body.texts[n] for n in numbers], body.lines, body.widths)
        items, item = self._number_items(named, in_file_order=True)
        rank = self._ranks(columns[2:], len(items))[:, 0] if columns[2:] else place + 1
        shape = (ballot.max() + 1, place.max() + 1)
        check_size(shape[0], 0)
        check_size(math.ceil(math.prod(shape) / max(len(items), 1)), len(items))
        numbers, ranks = np.full(shape, BLANK, np.int16), np.full(shape, -1, np.float32)
        numbers[ballot, place], ranks[ballot, place] = item[:, 0], rank
        if columns[2:]:
            ranks = self._from_one(ranks)
        numbers[ranks <= 0] = BLANK
        return Marks(items, numbers, ranks, body.lines[place == 0])
