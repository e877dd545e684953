import ast
import io
import re

import openpyxl
import pandas as pd
import pytest

from fastpgm import read_table

pytestmark = pytest.mark.filterwarnings("ignore::fastpgm.DataWarning")

NUMBERS = [-1200.5 + 40_000.25 * i for i in range(30)]
TIMES = list(pd.date_range("2020-01-03 00:30", periods=30, freq="271h"))
DAYS = [time.normalize() for time in TIMES]


def read(cells, **options):
    text = pd.DataFrame({"x": cells, "y": "k"}).to_csv(index=False)
    table = read_table(io.StringIO(text), **options)
    assert isinstance(table["x"].dtype, pd.CategoricalDtype)
    return [None if pd.isna(v) else v for v in table["x"]], "; ".join(table.attrs["report"])


def follow(cells, **options):
    """Return the column under each piece of advice."""
    advice = re.findall(r"(\w+)=(\{.*?\})", read(cells, **options)[1])
    return [read(cells, **options | {key: ast.literal_eval(value)})[0] for key, value in advice]


@pytest.mark.parametrize("minus", "-\u2212")
@pytest.mark.parametrize(
    ("gap", "mark"), [("", ","), ",.", " ,", ".,", "'.", "\u202f,", "\xa0,", " ."]
)
def test_numbers(gap, mark, minus):
    marks = str.maketrans({",": gap, ".": mark, "-": minus})
    assert read([f"{n:,}".translate(marks) for n in NUMBERS]) == (NUMBERS, "")


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e3", 1000), ("(5)", -5), ("5-", -5), ("+.5", 0.5), ("1,20,000", 120_000), ("2.", 2)],
)
def test_rarer_numbers(text, value):
    assert read([text, *(f"{n:,}" for n in NUMBERS)]) == ([value, *NUMBERS], "")


@pytest.mark.parametrize(("form", "unit"), [("${:,}", "$"), ("{} €", "€"), ("{}%", "%")])
def test_a_unit_is_dropped_aloud_and_never_mixed(form, unit):
    cells = [form.format(n) for n in NUMBERS]
    values, said = read(cells)
    assert values == NUMBERS
    assert f"without their {unit!r}" in said
    values, said = read([*cells, "£3"])
    assert values == [*cells, "£3"]
    assert "differ in unit" in said


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%Y", "%A, %B %d, %Y"]
)
@pytest.mark.parametrize("clock", ["", " %H:%M", "T%H:%M:%S.%f", " %I:%M %p"])
def test_dates(form, clock):
    assert read([t.strftime(form + clock) for t in TIMES]) == (TIMES if clock else DAYS, "")


def test_zones_short_years_and_bare_times():
    values, said = read([f"{t.isoformat()}+01:00" for t in TIMES])
    assert values == [t.tz_localize("UTC") - pd.Timedelta(hours=1) for t in TIMES]
    assert "23:30:00+00:00" in said
    values, said = read([t.strftime("%m/%d/%y") for t in TIMES])
    assert values == DAYS
    assert "'01/03/20' is 2020-01-03" in said
    values, _ = read([f"2:{minute:02} pm" for minute in range(30)])
    assert values == [pd.Timedelta(hours=14, minutes=minute) for minute in range(30)]


def test_a_workbooks_dates():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["x", "y"], *([t.to_pydatetime(), "k"] for t in TIMES + DAYS)]:
        book.active.append(row)
    book.save(file)
    assert list(read_table(io.BytesIO(file.getvalue()))["x"]) == TIMES + DAYS


def test_a_doubt_keeps_the_text_and_each_advice_works():
    cells = [f"{i},500" for i in range(1, 31)]
    assert read(cells)[0] == cells
    assert follow(cells) == [
        [i * 1000 + 500 for i in range(1, 31)],
        [i + 0.5 for i in range(1, 31)],
    ]
    pairs = [(a, b) for a in range(1, 7) for b in range(1, 7)]
    cells = [f"{a:02}/{b:02}/2020" for a, b in pairs]
    assert read(cells)[0] == cells
    assert follow(cells) == [
        [pd.Timestamp(2020, b, a) for a, b in pairs],
        [pd.Timestamp(2020, a, b) for a, b in pairs],
    ]


def test_what_fits_as_categories_keeps_its_labels_until_asked():
    for values, form in [(NUMBERS, "{:,}"), (DAYS, "{:%Y-%m-%d}")]:
        cells = [form.format(value) for value in values]
        assert read(cells[:20]) == (cells[:20], "")
        assert read(cells * 2)[0] == cells * 2
        assert follow(cells * 2) == [values * 2]


@pytest.mark.parametrize("form", ["{:03}", "+49151123{:04}", "A{}", "10.0.0.{}", "1" * 20 + "{}"])
def test_codes_stay_text(form):
    cells = [form.format(i) for i in range(120)]
    assert read(cells) == (cells, "")


def test_mixed_notations_are_reported():
    cells = [f"{i}{',.'[i % 2]}5" for i in range(30)]
    values, said = read(cells)
    assert values == cells
    assert "unlike the rest" in said


@pytest.mark.parametrize("code", ["?", "n/a", "-99", "-99,0", "9999", "refused"])
def test_missing_codes_among_numbers(code):
    cells = [code, "gone", *(f"{i},5" for i in range(30))]
    assert follow(cells, missing="gone") == [[None, None, *(i + 0.5 for i in range(30))]]


def test_missing_codes_among_words_and_dates():
    assert follow(["a", "?", "b"]) == [["a", None, "b"]]
    assert follow(["-", *map(str, DAYS)]) == [[None, *DAYS]]
    for cells in [["NA", "EU", "None"], [-1, 0, 1], range(-99, 100)]:
        assert not read(cells)[1]


def test_arguments_that_do_not_fit():
    assert "decimal= does not fit" in read(["a", "b"], decimal={"x": ","})[1]
    for options in [{"decimal": ";"}, {"date_order": {"z": "dmy"}}, {"decimal": ",", "as_text": 1}]:
        with pytest.raises(ValueError, match=next(iter(options))):
            read(["1"], **options)
