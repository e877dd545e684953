"""What the words in a spreadsheet of ballots mean."""

import math
import re
import unicodedata

from fastpgm.core.checks import brief
from fastpgm.core.errors import arg

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_POSITIONS = {word: number for number, word in enumerate(_ORDINALS.split(), 1)}
_RANK_WORD = r"rank(?:ing|ed)?|choice|pref(?:erence)?|place|pos(?:ition)?|pick|priority|vote"
# Word processors curl these in one name and not in the next.
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
_RANK = re.compile(
    rf"(?:#|no\.?|{_RANK_WORD})?\s*([-+]?[0-9]+(?:[.,][0-9]+)?(?:e[-+]?[0-9]+)?|{'|'.join(_POSITIONS)})"
    rf"(?:st|nd|rd|th|er|e|[.)oa°])?\s*(?:{_RANK_WORD})?\s*(?:[-(=:]\s*[^\W\d].*)?"
)
_ORDINAL = rf"\b(?:([0-9]{{1,5}})(?:st|nd|rd|th)|({'|'.join(_POSITIONS)}))\b"
# The ways to number a column, and whether each surely means a rank.
_NUMBERINGS = {
    rf"{_ORDINAL}(?= (?:{_RANK_WORD})\b|$)": True,
    rf"\b(?:{_RANK_WORD}) ?([0-9]{{1,5}})\b": True,
    _ORDINAL: False,
    r"([0-9]{1,5})": False,
}

#: In place of an item's name. NA and None are left out: they can be names.
NO_CHOICE = {"", "-", "--", "\u2013", "\u2014", "undervote", "under vote", "skipped", "(blank)"}
OVERVOTES = {"overvote", "over vote"}
NULLS = {"na", "n/a", "#n/a", "nan", "null", "none"}
_NO_RANK = NO_CHOICE | NULLS | {".", "unranked", "not ranked"}

_SUFFIX = r"( ?(id|name|no|number|code))?"
JUDGE = (
    "(judge|voter|ballot|respondent|response|participant|person|subject|user|rater|assessor"
    f"|panell?ist|student|reviewer){_SUFFIX}|id"
)
ITEM = f"(item|candidate|option|alternative|object|product|choice|sample|entry){_SUFFIX}"
RANK = f"({_RANK_WORD}|order){_SUFFIX}"
QUESTION = f"(question|contest|race|office){_SUFFIX}"
COUNT = r"counts?|n|freq(uency)?|((num(ber)?|no|n)( of)? ?)?(voters|votes|ballots|respondents)"
#: Columns that are about the voter, unless their cells show them to be items.
ABOUT_VOTER = (
    rf"{JUDGE}|{COUNT}|.*\b(id|date|time|timestamp|e ?mail|comments?|notes?|remarks?|feedback)\b.*"
    r"|(recipient )?(first |last |full |user ?)?name|index|row|no|nr|number|column \d+|unnamed \d+|"
    r"|progress|status|finished|duration.*|ip address|location.*|external.*reference|weights?"
    r"|precinct|ward|district|batch|age|sex|gender|group|year|wave|(total )?(points|score)|total"
)


def plain(name: str) -> str:
    """Return a column's name as lower-case words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def is_named(name: str, pattern: str) -> bool:
    """Tell whether a column's name is one of a kind."""
    return bool(re.fullmatch(pattern, plain(name)))


def parse_rank(text: str) -> float:
    """Return the rank in 2, 2nd, "Second choice" and the like; -1 for none, NaN for other text."""
    text = unicodedata.normalize("NFKC", text).lower().translate(_STRAIGHT)
    if text in _NO_RANK:
        return -1
    if not (match := _RANK.fullmatch(text.removeprefix("'"))):
        return math.nan
    rank = _POSITIONS.get(match[1]) or float(match[1].replace(",", "."))
    if rank < 0:
        return -1
    # Tied items may share a mean rank such as 2.5; any other fraction is a score.
    return rank if rank % 0.5 == 0 and rank != 0.5 and rank < 1e30 else math.nan


def parse_count(text: str) -> float:
    """Return a whole number of voters, or NaN. 1.000 could be one or a thousand, so it is NaN."""
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"[0-9]{1,3}([,' ][0-9]{3})+", text):
        return float(re.sub(r"\D", "", text))
    if re.fullmatch(r"[0-9]+([.,]00?|(\.[0-9]+)?[eE]\+?[0-9]{1,2})?", text):
        count = float(text.replace(",", "."))
        return count if count % 1 == 0 else math.nan
    return math.nan


def parse_position(name: str) -> tuple[str, int, bool] | None:
    """Split a name such as "Mayor, 2nd choice" into its question and its number.

    The last value tells whether the name surely means a rank, as "Option 2" does not.
    """
    words = re.sub(r" (optional|required|mandatory|if any)$", "", plain(name))
    for pattern, sure in _NUMBERINGS.items():
        if matches := list(re.finditer(pattern, words)):
            last = matches[-1]
            number = last[last.lastindex or 0]
            question = " ".join((words[: last.start()] + words[last.end() :]).split())
            return question, _POSITIONS.get(number) or int(number), sure
    return None


def question_of(name: str) -> str:
    """Return the part of "Question [Item]", "Question - Item" or "Q3_1" that is the question."""
    match = re.fullmatch(r"(?s)(.*?)\s*\[.+\]|(.+?) - .+|(.+)_\d+", name.translate(_STRAIGHT))
    return "" if match is None else match[match.lastindex or 0] or "[]"


def without_question(names: list[str]) -> tuple[str, list[str]]:
    """Split off the question that all the names start with, if they do."""
    straight = [name.translate(_STRAIGHT) for name in names]
    for opening, closing in [("[", "]"), (" - ", "")] if len(names) > 1 else []:
        for match in reversed(list(re.finditer(re.escape(opening), straight[0]))):
            start = straight[0][: match.end()]
            items = [name[len(start) :].removesuffix(closing).strip() for name in names]
            if all(items) and all(n.startswith(start) and n.endswith(closing) for n in straight):
                return names[0][: match.start()].strip(), items
    return "", names


def match_question(question: str, titles: list[str]) -> int:
    """Return the position of the one title that is, starts with or holds the question."""
    wanted = plain(question)
    for pattern in ("{}$", r"{}\b", r".*\b{}\b", ".*{}"):
        hits = [
            index
            for index, title in enumerate(titles)
            if re.match(pattern.format(re.escape(wanted)), plain(title))
        ]
        if hits:
            break
    if len(hits) != 1:
        raise ValueError(f"{arg('question', question)} must pick out one of: {brief(titles)}")
    return hits[0]
