"""Bringing the header of an older model file up to date, one version at a time."""

import re
from collections.abc import Callable
from typing import Any

from fastpgm.persistence.values import zone_name


def _from_version_1(value: Any) -> Any:
    """Rewrite time zones, which version 1 gave as their `str`, whether that names them or not."""
    match value:
        case ["Timestamp", [moment, str(zone)]]:
            if offset := re.fullmatch(r"tzoffset\(.*, (-?\d+)\)|pytz.FixedOffset\((-?\d+)\)", zone):
                return ["Timestamp", [moment, int(offset[1] or 60 * int(offset[2]))]]
            return ["Timestamp", [moment, 0 if zone == "tzutc()" else zone_name(zone)]]
        case list():
            return [_from_version_1(part) for part in value]
        case dict():
            return {key: _from_version_1(part) for key, part in value.items()}
    return value


_STEPS: list[Callable[[Any], Any]] = [_from_version_1]
FORMAT_VERSION = len(_STEPS) + 1


def migrate(header: dict[str, Any]) -> dict[str, Any]:
    """Return a header as this release would have written it."""
    for step in _STEPS[header["version"] - 1 :]:
        header = step(header)
    return header
