import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import fastpgm
from fastpgm import plotting
from fastpgm.results import catalogue, list_results

ROOT = Path(fastpgm.__file__).parent.parent
pytestmark = pytest.mark.filterwarnings("error:.*(full run|timings)")


@pytest.fixture
def make(monkeypatch, tmp_path):
    """Make a small stand-in for Figure 3(a), whose timings differ each time."""
    clock = iter(range(100))

    def run(cells, n=5):
        return pd.DataFrame({"x": range(n), "y": 0.5, "seconds": next(clock)})

    def make(quick, sizes=2):
        smaller = {"n": sizes} if sizes else {}
        entry = catalogue.Entry(run, lambda table: plotting.plot_curves(table, "x", "y"), smaller)
        monkeypatch.setitem(catalogue.ENTRIES, "figure-3a", entry)
        return fastpgm.reproduce("figure-3a", quick, out=tmp_path)

    return make


def test_a_result_shows_itself_once_and_writes_nothing(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    before = plt.get_fignums()
    result = fastpgm.reproduce("network-growth")
    assert result.table.equals(fastpgm.experiments.network_growth())
    assert result._repr_png_().startswith(b"\x89PNG")
    assert plt.get_fignums() == before
    assert not os.listdir()


def test_importing_waits_for_neither_matplotlib_nor_pooch():
    code = "from fastpgm import *; import sys; assert not {'matplotlib', 'pooch'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("figure3a", {}, "did you mean figure-3a"),
        ("zzz", {}, "there are figure-3a, "),
        ("figure-4*", {}, "among figure-4a, figure-4b"),
        ("figure-3a", {"ballots": []}, "takes no ballots; figure-4a"),
        ("figure-3a", {"n_trials": 10**12}, "n_trials"),
        ("figure-3a", {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_refusals(name, settings, message):
    with pytest.raises(ValueError, match=message):
        fastpgm.reproduce(name, **settings)


def test_every_entry_is_listed():
    assert list(list_results()) == list(catalogue.ENTRIES)


def test_own_ballots_get_their_own_sizes_title_and_files(tmp_path):
    ballots, _ = fastpgm.simulate_rankings(n_items=6, k=3, n_samples=100)
    result = fastpgm.reproduce("figure-4b", True, ballots=ballots, out=tmp_path, n_trials=2)
    assert result.table["samples"].max() == 80
    assert "Meath" not in result.figure.get_suptitle()
    assert [path.name for path in result.files] == ["figure-4b-custom.png", "figure-4b-custom.csv"]


def test_a_quick_run_replaces_a_quick_one_and_spares_a_full_one(make):
    files = make(quick=True).files
    assert make(quick=True, sizes=3).files == make(quick=False).files == files
    full = [path.read_bytes() for path in files]
    with pytest.warns(UserWarning, match="full run"):
        assert len(pd.read_csv(make(quick=True).files[1])) == 2
    assert [path.read_bytes() for path in files] == full


@pytest.mark.parametrize("suffixes", [[".png", ".csv"], [".png"], [".csv"]])
def test_a_quick_run_spares_the_committed_figures(make, tmp_path, suffixes):
    names = [f"figure-3a{suffix}" for suffix in suffixes]
    for name in names:
        shutil.copy(ROOT / "figures" / name, tmp_path)
    with pytest.warns(UserWarning, match="full run"):
        assert make(quick=True).files[0].name == "figure-3a-quick.png"
    for name in names:
        assert (tmp_path / name).read_bytes() == (ROOT / "figures" / name).read_bytes()


def test_files_without_a_stamp_are_known_by_their_numbers(make):
    png, csv = make(quick=True).files
    png.write_bytes(b"no stamp")
    assert make(quick=True).files == (png, csv)
    make(quick=False)
    png.write_bytes(b"no stamp")
    with pytest.warns(UserWarning, match="timings .* are replaced"):
        assert make(quick=True, sizes=None).files == (png, csv)
