"""Small files of the kinds that mislead a reader. `expected.json` has each call and result."""

import json
import warnings
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

import fastpgm

CASES = Path(__file__).parents[1] / "data" / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_is_right_or_says_so(name):
    case = EXPECTED[name]
    names = {"fastpgm": fastpgm, "json": json, "np": np, "FILE": CASES / name}
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            result = eval(case["call"], names)
        except ValueError as error:
            assert case.get("refused") or case["or_says"] in str(error)
            return
    if "shape" in case:
        is_right = list(result.shape) == case["shape"]
    else:
        is_right = [[len(list(run)), order] for order, run in groupby(result)] == case["counts"]
    assert is_right or any(case["or_says"] in str(each.message) for each in warned)
