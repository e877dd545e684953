"""The apostrophe that keeps a spreadsheet from running a text as a formula."""

import re

_FORMULA = re.compile(r"['\s]*[-=+@]")


def escape(text: str) -> str:
    """Put an apostrophe before a text that starts as a formula does, or as an escaped one."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape(text: str) -> str:
    """Undo `escape`."""
    return text.removeprefix("'") if _FORMULA.match(text) else text
