"""All that was released is still there. More may be added."""

import json
from pathlib import Path

import pytest
import surface

RELEASED = json.loads((Path(__file__).parent / "data" / "surface.json").read_text())


def accepts(new, old):
    """Whether each call that suited the old parameters means the same under the new."""

    def name(parameter):
        return parameter.lstrip("*/").partition("=")[0]

    now = {name(parameter): (i, parameter) for i, parameter in enumerate(new)}
    for i, before in enumerate(old):
        place, after = now.pop(name(before), (None, None))
        if after is None or (after[0] == "/" != before[0]):
            return False
        if before[0] != "*" and (place != i or after[0] == "*"):
            return False
        if "=" in before and before.lstrip("*/") != after.lstrip("*/"):
            return False
    return all("=" in added for _, added in now.values())


@pytest.mark.filterwarnings("ignore::fastpgm.DataWarning")
def test_the_released_surface_holds():
    current = surface.describe()
    assert [name for name in RELEASED if name not in current] == []
    changed = {
        name: (old, current[name])
        for name, old in RELEASED.items()
        if old is not None and (current[name] is None or not accepts(current[name], old))
    }
    assert changed == {}


@pytest.mark.parametrize(
    ("function", "compatible"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a=0, b=1, d=3, c=2, *, e=4: 0, True),
        (lambda a, b=1: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, d=3, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda a, b=10, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_additions_pass_and_other_changes_fail(function, compatible):
    assert accepts(surface.parameters(function), ["a", "b=1", "*c=2"]) == compatible
