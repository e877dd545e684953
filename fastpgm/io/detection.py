"""Telling which columns of a spreadsheet hold the ballots, and in which layout."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from fastpgm.core.checks import brief
from fastpgm.core.errors import arg
from fastpgm.io import words
from fastpgm.io.layouts import SAMPLE, Layouts, find_separator, split_order
from fastpgm.io.sheet import is_number

_RANKS, _ORDERS, _CELL, _LONG = (arg("layout", n) for n in ("ranks", "orders", "cell", "long"))
_LAYOUTS = (
    f"{_RANKS} (a column per item), 'orders' (a column per rank), 'cell' (one cell holds "
    "the order) or 'long' (a row per judge and item)"
)
_BARE_LISTS = (
    f"the numbers could be ranks or items; pass {_CELL} if each line lists items from the "
    f"best down, or {_RANKS} with {arg('delimiter')} if it gives each item's rank"
)


class Found(NamedTuple):
    """Columns that could hold one question's ballots."""

    layout: str
    columns: list[int]
    question: str = ""
    doubt: str = ""  # why they are not read unless the user says so


def _tie_share(ranks: np.ndarray) -> float:
    """Return the share of the ballots with a tie above their last rank."""
    ranks = np.sort(np.where(ranks > 0, ranks, 0), axis=1)
    tied = (ranks[:, 1:] == ranks[:, :-1]) & (ranks[:, 1:] > 0)
    all_equal = (ranks[:, :1] == ranks[:, -1:]) & (ranks[:, :1] > 0)
    n_tied = ((tied & (ranks[:, 1:] < ranks[:, -1:])) | all_equal).any(axis=1).sum()
    return float(n_tied / max(1, ranks.any(axis=1).sum()))


def _fault_share(ranks: np.ndarray) -> float:
    """Return the share of the ballots whose ranks do not run 1, 2, 3 and so on."""
    ranks = np.sort(np.where(ranks > 0, ranks, np.inf), axis=1)
    return float((np.isfinite(ranks) & (ranks != np.arange(ranks.shape[1]) + 1)).any(axis=1).mean())


def _intruder(ranks: np.ndarray) -> int | None:
    """Return the first or last column, if it alone spoils the rankings in the others."""
    if len(ranks) < 8 or ranks.shape[1] < 3 or _tie_share(ranks) < 0.1:
        return None
    little = _fault_share(ranks) / 10
    return next((j for j in (-1, 0) if _fault_share(np.delete(ranks, j, 1)) < little), None)


class Detector:
    """Looks at a sample of a sheet's rows for each of the layouts."""

    def __init__(self, reader: Layouts, columns: list[int], layout: str | None):
        self.sheet, self.columns, self.layout = reader.sheet, columns, layout
        body = self.sheet.body
        picks = np.random.default_rng(0).choice(len(body), min(len(body), SAMPLE), replace=False)
        self.sample = body.rows(np.sort(picks))
        self.ranks = self.sample.map(reader.rank_of, float)
        self.separator = reader.separator
        self.names = self.sheet.names
        self.about_voter = {j for j in columns if words.is_named(self.names[j], words.ABOUT_VOTER)}

    def _named(self, pattern: str) -> list[int]:
        return [j for j in self.columns if words.is_named(self.names[j], pattern)]

    def _holds_ranks(self, columns: list[int], most: float = np.inf) -> bool:
        """Tell whether at least half of the cells that say anything are ranks up to `most`."""
        ranks = self.ranks[:, columns]
        return bool(2 * np.sum((ranks >= 0) & (ranks <= most)) >= np.sum(ranks != -1))

    def _is_counter(self, column: int) -> bool:
        values = self.ranks[:, column]
        return len(values) > 2 and bool(np.all(np.diff(values) > 0) and values[0] >= 0)

    def _is_key(self, column: int, columns: list[int]) -> bool:
        """Tell whether a column numbers the rows, and could not be their first choices."""
        if not self._is_counter(column):
            return False
        own = self.sample.cells[:, [column]]
        rest = self.sample.cells[:, [j for j in columns if j != column]]
        return bool((own == rest).any() or not np.isin(own, rest).all())

    def _fits(self, column: int, others: list[int], n_unsure: int) -> bool:
        """Tell whether a column takes the ranks that the others leave to the unsure columns."""
        own, rest = self.ranks[:, column], self.ranks[:, others]
        clashes = (own[:, None] == rest).any(axis=1)
        strays = own > np.count_nonzero(rest > 0, axis=1) + n_unsure
        misfits = (clashes | strays)[own > 0]
        return bool(len(misfits) and np.all(own % 1 == 0) and misfits.mean() < 0.25)

    def long(self) -> list[Found]:
        """Find a judge, an item and a rank by their names."""
        judges, items, ranks = map(self._named, (words.JUDGE, words.ITEM, words.RANK))
        judges = [j for j in judges if words.plain(self.names[j]) != "id"] or judges
        ranks = [j for j in ranks if self._holds_ranks([j])]
        items = [j for j in items if j not in ranks] or items
        ranks = [j for j in ranks if j not in items]
        if len(ranks) != 1 or not (judges or items):
            plain = self.layout == "long" and len(self.columns) == 3 and not ranks
            return [Found("long", self.columns)] if plain else []
        rest = [j for j in self.columns if j not in judges + items + ranks]
        if len(rest) == 1 and not (judges and items):
            judges, items = judges or rest, items or rest
        if len(judges) == len(items) == 1:
            return [Found("long", judges + items + ranks)]
        columns = arg("columns", ["judge", "item", "rank"])
        doubt = f"pass {_LONG} and {columns} to say which is which"
        return [Found("long", [], doubt=doubt)] if judges and items else []

    def orders(self) -> list[Found]:
        """Find runs of numbered columns, such as "1st choice" and "2nd choice"."""
        runs = defaultdict(list)
        for j in self.columns if self.sheet.has_header else []:
            if parsed := words.parse_position(self.sheet.captions[j]):
                runs[parsed[0], parsed[2]].append((parsed[1], j))
        found = []
        for (question, sure), run in runs.items():
            positions, columns = map(list, zip(*sorted(run), strict=True))
            if len(run) < 2 or positions[0] > 1:
                continue
            if len(set(positions)) < len(run):
                doubt = f"several columns claim one rank; list the right ones in {arg('columns')}"
                found += [Found("orders", columns, question, doubt)] * sure
            elif sure or (
                self.layout == "orders"
                if self._holds_ranks(columns, len(self.columns))
                else self._lists_items(columns)
            ):
                found.append(Found("orders", columns, question))
        return found

    def check_whole(self, run: list[int], readings: list[Found]) -> None:
        """Refuse a run of ranks if a column outside all `readings` seems to go on with it."""
        captions = self.sheet.captions
        taken = {parsed[1] for j in run if (parsed := words.parse_position(captions[j]))}
        if not taken:
            return
        used = {j for each in readings for j in each.columns}
        for j in (j for j in self.columns if j not in used):
            _, position, sure = words.parse_position(captions[j]) or ("", 0, False)
            if (sure and position not in taken) or self._adds_choices(j, run):
                raise ValueError(
                    f"the column {self.names[j]!r} may hold a further choice; list the ranks' "
                    f"columns in {arg('columns')}, best first"
                )

    def _adds_choices(self, column: int, run: list[int]) -> bool:
        """Tell whether a column holds a run's items, and seldom one that its row already has."""
        own, cells = self.sample.cells[:, column], self.sample.cells[:, run]
        filled = (own > 0) & (self.ranks[:, column] != -1)
        if column in self.about_voter or not filled.any():
            return False
        repeats = (own[:, None] == cells).any(axis=1)
        return bool(np.isin(own[filled], cells).mean() > 0.5 and repeats[filled].mean() < 0.1)

    def _lists_items(self, columns: list[int]) -> bool:
        """Tell whether columns draw on one set of labels, with few repeats in a row."""
        cells = np.sort(np.where(self.ranks == -1, 0, self.sample.cells)[:, columns], axis=1)
        repeats = ((cells[:, 1:] == cells[:, :-1]) & (cells[:, 1:] > 0)).any(axis=1)
        return repeats.mean() < 0.5 and len(self._sharing(columns)) > 1

    def _sharing(self, columns: list[int]) -> list[int]:
        """Return the columns whose labels stand in other columns too."""
        used = {j: self.sample.columns(j).used() for j in columns}
        seen = Counter(number for numbers in used.values() for number in numbers)
        return [j for j in columns if 3 * sum(seen[n] > 1 for n in used[j]) >= len(used[j])]

    def unnumbered_orders(self) -> list[Found]:
        """Find columns of labels that go from best to worst without saying so."""
        columns = [j for j in self.columns if j not in self.about_voter]
        if self.layout != "orders":
            columns = [j for j in columns if not self._holds_ranks([j], len(self.columns))]
            if not self._lists_items(columns):
                return []
        shared = self._sharing(columns)
        # Only the first columns can be identifiers: a late one may hold a rare item alone.
        first = next((j for j in shared if not self._is_key(j, columns)), None)
        if first is not None and len(self.sample) > 2:
            columns = [
                j for j in columns if j >= first and (j in shared or not self.sheet.has_header)
            ]
        doubt = ""
        if self.layout is None and any(">" in text for text in self.sample.values()):
            either = f"{arg('delimiter')} or {arg('layout')}"
            doubt = f"the cells hold '>'; pass {either} to say what parts the items"
        elif self.layout is None and self.sheet.has_header:
            doubt = (
                f"the names of {brief(self.names[j] for j in columns)} do not say that they are "
                f"ranks; pass {_ORDERS} if they go from the best item to the worst, or "
                f"{_RANKS} if they are the items"
            )
        return [Found("orders", columns, doubt=doubt)] if columns else []

    def _item_columns(self, columns: list[int]) -> list[int]:
        numeric = [j for j in columns if self._holds_ranks([j])]
        suspects = [j for j in numeric if j in self.about_voter or self._is_counter(j)]
        spaced = self.layout == "ranks" and not self._holds_ranks(numeric, len(numeric))
        most = np.inf if spaced else len(numeric)
        items = [j for j in numeric if j not in suspects and self._holds_ranks([j], most)]
        while suspects:  # the likeliest items first
            j = min(suspects, key=lambda j: (j in self.about_voter, -j))
            is_key = j == self.columns[0] and words.is_named(self.names[j], words.JUDGE)
            items += [j] * (not is_key and self._fits(j, items, len(suspects)))
            suspects.remove(j)
        return sorted(items)

    def _as_ranks(self, columns: list[int], question: str) -> Found:
        names = [self.names[j] for j in columns]
        ranks, doubt = self.ranks[:, columns], ""
        are_ticks = not (ranks > 1).any() and np.mean((ranks == 1).sum(axis=1) > 1) > 0.5
        nameless = r"(v|x|c|r|p|col|column|var|field|q\d*)? ?\d{1,2}"
        if (
            self.layout is None
            and self.sheet.captions == self.names
            and (not self.sheet.has_header or all(words.is_named(name, nameless) for name in names))
        ):
            doubt = (
                f"the numbers could be ranks or items; pass {_RANKS} if each column is an "
                f"item, or {_ORDERS} if each column is a rank"
            )
        elif (len(self.sample) >= 8 and _tie_share(ranks) > 0.5) or are_ticks:
            doubt = (
                f"most rows have ties among {brief(names)}, so these may be ratings or several "
                f"questions; list the items' columns in {arg('columns')}"
            )
        elif (j := _intruder(ranks)) is not None:
            doubt = (
                f"the rows are rankings without {names[j]!r}, and have ties with it, so it may be "
                f"no item; list the items' columns in {arg('columns')}"
            )
        return Found("ranks", columns, question, doubt)

    def item_ranks(self) -> list[Found]:
        """Find columns of ranks: all together, or question by question."""
        questions = defaultdict(list)
        for j in self.columns:
            questions[words.question_of(self.names[j])].append(j)
        groups = []
        for question, members in questions.items():
            columns = [j for j in members if self._holds_ranks([j])]
            if question and len(columns) > 1 and (self.ranks[:, columns] > 0).any():
                caption = words.without_question([self.sheet.captions[j] for j in columns])[0]
                title = question if caption in ("", question) else f"{question}: {caption}"
                if self._holds_ranks(columns, len(columns)):
                    groups.append(self._as_ranks(columns, title))
        columns = self._item_columns(self.columns)
        ranked = [j for j in columns if (self.ranks[:, j] > 0).any()]
        # Items' own names may look like questions: then their ranks interlock across the groups.
        for group in groups:
            outside = [j for j in ranked if j not in group.columns]
            if not outside or not all(self._fits(j, group.columns, len(outside)) for j in outside):
                return groups
        return [self._as_ranks(columns, "")] if ranked and len(columns) > 1 else []

    def cell(self) -> list[Found]:
        """Find columns whose cells list the same few items in different ways."""
        found = []
        columns = [j for j in self.columns if j not in self.about_voter] or self.columns
        for j in columns:
            texts = self.sample.columns(j).values()
            separator = self.separator or find_separator(texts)
            if separator and not self._holds_ranks([j], len(self.columns)):
                parts = [p.strip() for text in texts for p in split_order(text, separator)]
                parts = [part for part in parts if part]
                if len(parts) > len(texts) and (
                    len(columns) == 1 or len(parts) >= 1.3 * len(set(parts))
                ):
                    bare = not (self.sheet.has_header or self.layout or separator == ">")
                    doubt = _BARE_LISTS if bare and all(map(is_number, parts)) else ""
                    found.append(Found("cell", [j], self.sheet.captions[j], doubt))
        if not found and self.layout == "cell" and len(columns) == 1:
            found.append(Found("cell", columns))
        return found

    def title(self, found: Found) -> str:
        """Return a name for columns that state no question."""
        return ", ".join(self.names[j] for j in found.columns[:3])

    def candidates(self) -> list[Found]:
        """Return every reading of the sheet that fits the layout, if the user gave one."""
        finders = {"orders": self.orders, "ranks": self.item_ranks, "cell": self.cell}
        if self.layout in (None, "long") and (found := self.long()):
            return found
        found = []
        for layout, finder in finders.items():
            if self.layout in (None, layout):
                taken = {j for each in found for j in each.columns}
                found += [each for each in finder() if not taken.intersection(each.columns)]
        if not found and self.layout in (None, "orders"):
            found = self.unnumbered_orders()
        return found


def _layout_of(detector: Detector) -> str:
    """Return the layout of columns that the user chose."""
    columns = detector.columns
    if len(columns) == 1:
        return "cell"
    if detector.long():
        return "long"
    if detector.orders() or not detector._holds_ranks(columns):
        return "orders"
    if _RANKS in (doubt := detector._as_ranks(columns, "").doubt):
        raise ValueError(doubt)
    return "ranks"


def detect(
    reader: Layouts, columns: list[int], chosen: bool, layout: str | None, question: str | None
) -> Found:
    """Return the one reading of `columns`, all of which count if the user has `chosen` them."""
    detector = Detector(reader, columns, layout)
    if chosen:
        if layout is None and len(columns) == 3 and (found := detector.long()) and found[0].columns:
            return found[0]
        return Found(layout or _layout_of(detector), columns)
    readings = detector.candidates()
    if not readings:
        raise ValueError(
            f"found no ballots among the columns {brief(reader.sheet.names)}; "
            f"name theirs in {arg('columns')}, with {_LAYOUTS}"
        )
    found = [each._replace(question=each.question or detector.title(each)) for each in readings]
    if question is not None and found[0].layout != "long":
        found = [found[words.match_question(question, [each.question for each in found])]]
    found = [each for each in found if not each.doubt] or found[:1]
    if len(found) > 1:
        titles = brief(each.question for each in found)
        advice = f"choose one with {arg('question')}"
        if not reader.sheet.has_header:
            advice += f", or pass {arg('delimiter')} if a line is one order"
        raise ValueError(f"there are several questions ({titles}); {advice}")
    if found[0].doubt:
        raise ValueError(found[0].doubt)
    if found[0].layout == "orders":
        detector.check_whole(found[0].columns, readings)
    return found[0]
