"""The formats made for elections: PrefLib, current and legacy, and BLT."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from fastpgm.io.grid import Grid, Row, tidy
from fastpgm.io.policies import BLANK, Marks
from fastpgm.io.source import Report, Source, distinct
from fastpgm.rankings.data import MAX_BALLOTS, check_size

Line = tuple[int, str]

_UNKNOWN = -3
_TIE = re.compile(r"\{([^{}]*)\}")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def election_format(source: Source) -> str | None:
    """Return "preflib" or "blt" if the file's name or its start says so."""
    start = source.text[:5000].lstrip()
    if re.search(r"(?im)^#\s*(NUMBER ALTERNATIVES|ALTERNATIVE NAME \d+)\s*:", start):
        return "preflib"
    if source.suffix in (".soc", ".soi", ".toc", ".toi"):
        return "preflib"
    if source.suffix == ".blt":
        return "blt"
    if source.suffix not in (".csv", ".tsv"):
        if re.match(r"\d+\s*\n[01],.*\n[12],", start):
            return "preflib"
        if re.match(r"\d+ +\d+ *\n", start) and re.search(r'\n0\s*\n\s*"', source.text):
            return "blt"
    return None


def _lines(text: str) -> list[Line]:
    return [(n, line) for n, raw in enumerate(text.split("\n"), 1) if (line := raw.strip())]


def _whole(text: str, line: int, what: str) -> int:
    digits = text.strip()
    if not (digits.isascii() and digits.isdigit()):
        raise ValueError(f"line {line}: {digits[:60]!r} is not {what}")
    if len(digits.lstrip("0")) > 18:
        raise ValueError(f"line {line}: {what} is past the limit of {MAX_BALLOTS:,}")
    return int(digits)


def _marks(rows: Iterable[Row], names: Mapping[int, str], report: Report) -> Marks:
    """Read rows of a count and item numbers, in which "=3" ties item 3 with the one before."""
    grid = Grid.from_rows(rows)
    if not len(grid):
        raise ValueError("there are no ballots")
    voters = grid.columns([0])
    counts = voters.map(lambda t: float(t) if re.fullmatch(r"[0-9]+(\.0*)?", t) else -1, float)
    voters.refuse(counts < 0, "is not a whole number of voters")
    voters.refuse(counts > MAX_BALLOTS, f"voters are more than the limit of {MAX_BALLOTS:,}")
    grid.cells[:, 0] = 0
    known = {str(number): code for code, number in enumerate(names)}

    def code(text: str) -> int:
        text = text.removeprefix("=").strip()
        return BLANK if text in ("", "-") else known.get(text.lstrip("0") or "0", _UNKNOWN)

    numbers = grid.map(code, np.int16)
    grid.refuse(numbers == _UNKNOWN, f"is not the number of an item ({min(names)} to {max(names)})")
    ranks = grid.map(lambda text: not text.startswith("="), bool).cumsum(1, np.int32) - 1
    items = distinct((tidy(name) or str(n) for n, name in names.items()), "items", report)
    return Marks(items, numbers, ranks, grid.lines, counts[:, 0].astype(np.int64))


def _preflib_rows(lines: Iterable[Line], after_count: str) -> Iterator[Row]:
    for line, text in lines:
        count, found, order = text.partition(after_count)
        if not found and after_count == ":":
            raise ValueError(f"line {line}: expected 'count: item,item,...', not {text[:60]!r}")
        if "{" in order:
            order = _TIE.sub(lambda tie: tie[1].replace(",", ",="), order)
        yield line, [count, *order.split(",")]


def _current_header(lines: Iterable[Line]) -> tuple[dict[int, str], int | None]:
    """Return the items' names by number, and how many voters are declared."""
    names: dict[int, str] = {}
    sizes = {}
    for line, text in lines:
        key, _, value = text.lstrip("#").partition(":")
        key = " ".join(key.upper().split())
        if key.startswith("ALTERNATIVE NAME"):
            number = _whole(key.removeprefix("ALTERNATIVE NAME"), line, "the number of an item")
            if names.setdefault(number, value) != value:
                raise ValueError(f"line {line} gives item {number} a second name")
        elif key in ("NUMBER ALTERNATIVES", "NUMBER VOTERS") and value.strip():
            sizes[key] = _whole(value, line, "a count")
        elif key == "DATA TYPE" and value.strip().lower() in ("cat", "wmd"):
            raise ValueError(f"line {line}: PrefLib's type {value.strip()} does not hold rankings")
    n_items = sizes.get("NUMBER ALTERNATIVES", len(names))
    check_size(sizes.get("NUMBER VOTERS", 0), n_items)
    if not n_items:
        raise ValueError("the header has neither '# NUMBER ALTERNATIVES' nor the items' names")
    if len(names) != n_items:
        first = 0 if 0 in names else 1
        names = dict.fromkeys(range(first, first + n_items), "") | names
        if len(names) > n_items:
            raise ValueError(f"the header declares {n_items} items, but names item {max(names)}")
    return dict(sorted(names.items())), sizes.get("NUMBER VOTERS")


def _legacy_header(lines: list[Line]) -> tuple[dict[int, str], int]:
    n_items = _whole(lines[0][1], lines[0][0], "the number of items that starts a PrefLib file")
    check_size(0, n_items)
    if not n_items or len(lines) < n_items + 2:
        raise ValueError(f"line {lines[0][0]} declares {n_items} items, which the file lacks")
    names = {}
    for line, text in lines[1 : n_items + 1]:
        number, _, name = text.partition(",")
        names[_whole(number, line, "the number of an item")] = name
    line, text = lines[n_items + 1]
    if len(names) < n_items or text.count(",") != 2:
        raise ValueError(
            f"line {line}: expected 'voters,total,unique orders' after {n_items} distinct items"
        )
    n_voters = _whole(text.split(",")[1], line, "a count")
    check_size(n_voters, n_items)
    return names, n_voters


def read_preflib(text: str, report: Report) -> Marks:
    """Read soc, soi, toc or toi."""
    lines = _lines(text)
    body = [line for line in lines if line[1][0] != "#"]
    if len(body) < len(lines) and not (body and body[0][1].isdigit()):
        names, n_voters = _current_header(line for line in lines if line[1][0] == "#")
        marks = _marks(_preflib_rows(body, ":"), names, report)
    else:
        names, n_voters = _legacy_header(body)
        marks = _marks(_preflib_rows(body[len(names) + 2 :], ","), names, report)
    if n_voters is not None:
        surplus = int(np.sum(marks.counts)) - n_voters  # type: ignore[arg-type]
        which = "beyond" if surplus > 0 else "missing from"
        report.note(f"ballots {which} the {n_voters:,} that the header declares", abs(surplus))
    return marks


def _blt_rows(lines: Iterable[Line]) -> Iterator[Row]:
    for line, text in lines:
        if text[0] == "(":  # the ballot's identifier
            text = text.partition(")")[2]
        fields = (re.sub(r"\s*=\s*", " =", text) if "=" in text else text).split()
        if len(fields) < 2 or fields.pop() != "0":
            raise ValueError(f"line {line}: a ballot is a count, item numbers and a closing 0")
        yield line, fields


def _blt_names(lines: list[Line], n_items: int) -> list[str]:
    """Return the candidates, who stand one to a line or all quoted on fewer lines."""
    parts = [
        [name.replace('""', '"') for name in _QUOTED.findall(text)] if text[0] == '"' else [text]
        for _, text in lines
    ]
    if len(parts) < n_items:
        names = [name for line in parts for name in line]
    else:  # several quoted parts are a name and a party, unless the quotes are nested
        names = [
            text[1:-1]
            if text[0] == '"' and _QUOTED.sub("", text).partition("#")[0].strip()
            else " ".join(part)
            for (_, text), part in zip(lines, parts, strict=True)
        ]
    if len(names) < n_items:
        raise ValueError(
            f"{n_items} candidates are declared, but {len(names)} are named at the end"
        )
    return names[:n_items]


def read_blt(text: str, report: Report) -> Marks:
    """Read the format of STV counting programs."""
    lines = [line for line in _lines(text) if line[1][0] != "#"]
    bare = [(line, text.partition("#")[0].strip()) for line, text in lines]
    end = next((i for i, (_, text) in enumerate(bare) if text == "0"), None)
    if not end:
        raise ValueError("a BLT file has a line with a lone 0 after its ballots; this has none")
    n_items = _whole(bare[0][1].split()[0], bare[0][0], "the number of candidates")
    check_size(0, n_items)
    if not n_items:
        raise ValueError(f"line {bare[0][0]} declares no candidates")
    names = dict(enumerate(_blt_names(lines[end + 1 :], n_items), 1))
    start = 1
    while re.fullmatch(r"(-\d+\s*)+", bare[start][1]):
        withdrawn = (
            names.get(-int(number), number) for number in re.findall(r"-\d+", bare[start][1])
        )
        report.name("withdrawn candidates kept where the voters ranked them", withdrawn)
        start += 1
    return _marks(_blt_rows(bare[start:end]), names, report)
