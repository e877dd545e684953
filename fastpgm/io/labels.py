"""Choosing a column's labels from its distinct texts, and finding what is in doubt about them."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fastpgm.io.notation import CHOICES, Reading, readings

_FEW = 20  # distinct texts, which are categories whatever they look like
_MOST_STRAYS = 5  # distinct words in what is still a column of numbers or dates

# What a column's texts must all look like to be plain. None of these admits 007 or +1.
_KINDS: list[tuple[str, Callable[[str], Any]]] = [
    (r"(?i)true|false", lambda text: text.lower() == "true"),
    (r"(0|-?[1-9][0-9]{0,17})(\.0+)?", lambda text: int(text.partition(".")[0])),
]
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+")
_CODE = re.compile(r"0\d+")
_MISSING_ANYWHERE = re.compile(r"\?+|[nN]/[aA]|NaN|nan|NULL|\\N|#N/A|#[A-Z/0]+[!?]")
_MISSING_AMONG_VALUES = re.compile(
    r"(?i)n[/.]?a\.?|na[nt]|<na>|null|none|missing|unknown|-?inf|[-\u2013\u2014?.*]+|\\N"
    r"|#[A-Z/0]+[!?]?"
)
_MISSING_NUMBER = re.compile(r"-[19]|-?9+[789]|-77+|-88+|-99+\.9+")


@dataclass
class Labels:
    """A label for each text, and what the user should know of them."""

    values: list[Any]
    missing: list[str] = field(default_factory=list)  # texts that probably mean a missing cell
    remark: str = ""  # completes "columns ..."
    advice: tuple[str, tuple[str, ...]] | None = None  # an argument, and the choices that fit


def _plain(texts: list[str]) -> list[Any]:
    """Return the texts as booleans or numbers, if they all plainly are and nothing is lost."""
    decimals = [text for text in texts if "." in text]
    if decimals and all(re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", text) for text in decimals):
        return texts  # 1.200 is over a thousand in much of the world
    for pattern, convert in _KINDS:
        if all(re.fullmatch(pattern, text) for text in texts):
            return list(map(convert, texts))
    if all(map(_DECIMAL.fullmatch, texts)) and len(set(map(float, texts))) == len(texts):
        return list(map(float, texts))
    return texts


def _too_many_for_categories(texts: list[str], n_cells: int) -> bool:
    """Tell whether every release refuses to fit these texts, so that no program relies on them."""
    if len(texts) > 1000 or len(texts) > max(_FEW, 0.9 * n_cells):
        return True
    return len(texts) > 100 and sum(bool(_FRACTION.fullmatch(text)) for text in texts) > _FEW


def _missing_numbers(values: Mapping[str, Any]) -> list[str]:
    """Return the texts of numbers such as -99 and 999 that lie apart from all the others."""
    codes = {
        text: value
        for text, value in values.items()
        if isinstance(value, int | float)
        and _MISSING_NUMBER.fullmatch(str(value).removesuffix(".0"))
    }
    rest = [value for text, value in values.items() if text not in codes] if codes else []
    if len(rest) < 2:
        return []
    low, high = min(rest), max(rest)
    return [
        text
        for text, code in codes.items()
        if (code < 0 <= low or not 2 * low - high <= code <= 2 * high - low)
        and (code != -1 or len(rest) > 5)  # a short scale may well start at -1
    ]


def _best(found: Mapping[str, Reading]) -> dict[str, Reading]:
    """Return the readings that fit the most texts, without those that repeat another."""
    most = max(len(reading.values) for reading in found.values())
    best: dict[str, Reading] = {}
    for choice, reading in found.items():
        if len(reading.values) == most and all(reading.values != r.values for r in best.values()):
            best[choice] = reading
    return best


def _converted(texts: list[str], reading: Reading, kind: str) -> Labels:
    if reading.conflict:
        return Labels(texts, remark=f"kept as text because {reading.conflict}")
    remark = reading.remark and f"read as {kind} {reading.remark}"
    return Labels([reading.values[t] for t in texts], _missing_numbers(reading.values), remark)


def _written(texts: list[str], n_cells: int, argument: str, given: str | None) -> Labels | None:
    """Return the labels of a column of numbers, or of dates; None if it is not one."""
    if not (found := readings(texts, argument)):
        return None
    kind = "numbers" if argument == "decimal" else "dates or times"
    if given and len(found[given].values) == len(texts):
        return _converted(texts, found[given], kind)
    best, many = _best(found), len(texts) > _FEW
    first, *rivals = best.values()
    if strays := [text for text in texts if text not in first.values]:
        unread = [text for text in strays if all(text not in r.values for r in found.values())]
        if many and not unread:
            return Labels(texts, remark=f"of {kind} kept as text: {strays[0]!r} is unlike the rest")
        is_rare = len(first.values) > _FEW and len(strays) <= _MOST_STRAYS
        if all(map(_MISSING_AMONG_VALUES.fullmatch, strays)) or (
            is_rare and not any(map(_CODE.match, strays))
        ):
            return Labels(texts, strays + _missing_numbers(first.values))
        if many and len(first.values) > 0.9 * len(texts) and not any(map(_CODE.fullmatch, strays)):
            return Labels(texts, remark=f"of {kind} kept as text because of {strays[0]!r}")
        return None
    if many and (first.conflict or (not rivals and _too_many_for_categories(texts, n_cells))):
        return _converted(texts, first, kind)
    if not many:
        return Labels(texts, _missing_numbers(first.values))
    remark = f"of {kind} kept as text" + (" that can be read in several ways" if rivals else "")
    return Labels(texts, _missing_numbers(first.values), remark, (argument, tuple(best)))


def choose_labels(texts: list[str], n_cells: int, given: Mapping[str, str | None]) -> Labels:
    """Label the distinct texts of `n_cells` cells. `given` has `decimal` and `date_order`."""
    plain = _plain(texts)
    if plain is not texts:
        return Labels(plain, _missing_numbers(dict(zip(texts, plain, strict=True))))
    for argument in CHOICES:
        if labels := _written(texts, n_cells, argument, given[argument]):
            return labels
    return as_written(texts)


def as_written(texts: list[str]) -> Labels:
    """Keep the texts as the labels."""
    return Labels(texts, list(filter(_MISSING_ANYWHERE.fullmatch, texts)))
