"""Rows of text as a matrix of numbers, so that each distinct text is looked at only once."""

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from typing import Any, Self

import numpy as np

from fastpgm.core.errors import arg
from fastpgm.io.source import Report
from fastpgm.rankings.data import MAX_CELLS

Row = tuple[int, Sequence[str]]  # a line's number and its fields

_DELIMITERS = "\t,;|"
_BLANKS = " \t\n\r\v\f\xa0\u2007\u2009\u202f\u200b\u200e\u200f\u2060\u3000\ufeff"


def tidy(text: str) -> str:
    """Remove the differences that cannot be seen: kinds of space, and how accents are stored."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text.strip(_BLANKS).replace("\xa0", " "))


def look_alikes(labels: Iterable[str]) -> list[str]:
    """Return the labels that differ from another only in case, width, spacing or a full stop."""
    groups = defaultdict(list)
    for label in labels:
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
        groups[plain.rstrip(".") or plain].append(label)
    return [label for group in groups.values() if len(group) > 1 for label in group]


@dataclass
class Grid:
    """A rectangle of cells, each the number of its text. Number 0 is the empty text."""

    cells: np.ndarray  # (n_rows, n_columns)
    texts: list[str]
    lines: np.ndarray  # where each row starts in the file, from 1
    widths: np.ndarray  # how many fields each row had

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> Self:
        """Gather rows of any lengths."""
        raw: dict[str, int] = defaultdict(count().__next__)
        lines: list[int] = []
        widths: list[int] = []

        def fields_of(row: Row) -> Sequence[str]:
            lines.append(row[0])
            widths.append(len(row[1]))
            return row[1]

        flat = np.fromiter(map(raw.__getitem__, chain.from_iterable(map(fields_of, rows))), "i4")
        width = max(widths, default=0)
        if len(lines) * width > MAX_CELLS:
            raise ValueError(
                f"{len(lines):,} rows of up to {width:,} cells (line {lines[widths.index(width)]}) "
                f"are more than the limit of {MAX_CELLS:,} cells"
            )
        texts = {"": 0}
        tidied = np.array([texts.setdefault(tidy(text), len(texts)) for text in raw], np.int32)
        cells = np.zeros((len(lines), max(width, 1)), np.int32)
        cells[np.arange(cells.shape[1]) < np.array(widths)[:, None]] = tidied[flat]
        return cls(cells, list(texts), np.array(lines), np.array(widths))

    def __len__(self) -> int:
        return len(self.cells)

    def rows(self, which: Any) -> Self:
        """Return some of the rows."""
        return replace(
            self, cells=self.cells[which], lines=self.lines[which], widths=self.widths[which]
        )

    def columns(self, which: Any) -> Self:
        """Return some of the columns."""
        return replace(self, cells=self.cells[:, which])

    def row(self, index: int) -> list[str]:
        """Return the texts of one row."""
        return [self.texts[cell] for cell in self.cells[index]]

    def used(self) -> list[int]:
        """Return the numbers of the texts that occur, but for the empty one."""
        if self.cells.size < len(self.texts) / 50:
            return [number for number in np.unique(self.cells).tolist() if number]
        occurs = np.zeros(len(self.texts), bool)
        occurs[self.cells] = True
        return (np.flatnonzero(occurs[1:]) + 1).tolist()

    def values(self) -> list[str]:
        """Return the distinct texts that occur, but for the empty one."""
        return [self.texts[number] for number in self.used()]

    def map(self, function: Callable[[str], Any], dtype: Any) -> np.ndarray:
        """Return ``function(text)`` for every cell."""
        numbers = [0, *self.used()]
        table = np.zeros(len(self.texts), dtype)
        table[numbers] = [function(self.texts[number]) for number in numbers]
        return table[self.cells]

    def refuse(self, bad: np.ndarray, fault: str, names: Sequence[str] = ()) -> None:
        """Raise an error about the first bad cell, if there is one."""
        if bad.any():
            row, column = divmod(int(np.argmax(bad)), bad.shape[1])
            place = f"line {self.lines[row]}" + (f", column {names[column]!r}" if names else "")
            raise ValueError(f"{place}: {self.texts[self.cells[row, column]][:60]!r} {fault}")


def _records(text: str, delimiter: str, quoted: bool = True) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for fields in reader:
            yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a quotation mark that is stray or never closed ({error}); "
            "quote the whole cell, and double the marks inside it"
        ) from None


def _unpad(text: str, delimiter: str) -> str:
    """Remove the spaces after closing quotes, which aligned files have and `csv` refuses."""
    stop = re.escape(delimiter)
    if delimiter == " " or not re.search(rf'" +(?:{stop}|$)', text, re.MULTILINE):
        return text
    return re.sub(rf'((?:^|(?<={stop})) *"[^"]*(?:""[^"]*)*") *', r"\1", text, flags=re.MULTILINE)


def _fit(sample: str, delimiter: str) -> tuple[float, int]:
    """Rate a delimiter by how many rows it splits, and into the same number of fields."""
    widths = []
    try:
        for _, fields in islice(_records(_unpad(sample, delimiter), delimiter), 500):
            if any(fields):
                widths.append(len(fields))
    except ValueError:
        pass  # the rows so far still count: the sample may end inside a cell
    split = Counter(width for width in widths if width > 1)
    if 2 * split.total() <= len(widths):
        return 0, 0
    width, n_alike = split.most_common(1)[0]
    return (split.total() + n_alike) / (len(widths) + 1), width


def read_delimited(text: str, suffix: str, delimiter: str | None, report: Report) -> Grid:
    """Split CSV text, finding its delimiter if none is given."""
    if hint := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE):  # Excel's convention
        text, delimiter = text[hint.end() :], delimiter or hint[1]
    if delimiter is None:
        usual = "\t" if suffix in (".tsv", ".tab") else ","
        sample = text[:200_000]
        delimiter = max(usual + _DELIMITERS, key=lambda each: _fit(sample, each))
    if not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\n\r':
        raise ValueError(
            f"{arg('delimiter')} must be one character, such as ';'; got {delimiter!r}"
        )
    try:
        return Grid.from_rows(_records(_unpad(text, delimiter), delimiter))
    except ValueError:
        if delimiter != "\t":
            raise
    report.note("files whose quotation marks were read as text")  # as plain TSV has it
    return Grid.from_rows(_records(text, delimiter, quoted=False))
