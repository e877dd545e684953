"""The experiments on tables, at small size."""

import numpy as np
import pandas as pd
import pytest

from fastpgm import CutsetEnsemble, datasets, experiments
from fastpgm.cli import main
from fastpgm.experiments import default_models, slides
from fastpgm.results.catalogue import TITLES

SMALL = {"datasets": ["nltcs"], "max_rows": 600}


@pytest.mark.parametrize("seed", range(3))
def test_the_example_grows_one_split_at_a_time(seed):
    steps = experiments.network_growth(random_state=seed)
    assert steps["or_nodes"].tolist() == [0, 1, 2]
    assert (steps["log_likelihood"].diff()[1:] > 0.1).all()
    assert steps.attrs["networks"][1]._circuit.split[0] == 4


def test_a_row_of_the_slides_table(real_data):
    row = experiments.slides_table(**SMALL, n_estimators=3).set_index("method")
    assert row.index.tolist() == list(slides.METHODS)
    assert row.loc[["CNet", "dCSN", "MCNet"], "slides"].tolist() == [-6.11, -6.04, -6.0]
    assert row["ours"].between(-7, -5.8).all()
    assert ((row["gain"] > 0) == (row["ours"] > row["slides"])).all()


def test_the_test_split_chooses_no_setting(real_data, monkeypatch):
    before = experiments.slides_table(**SMALL, n_estimators=2)
    train, valid, test = datasets.load_debd("nltcs")
    monkeypatch.setattr(slides, "load_debd", lambda _: (train, valid, 1 - test))
    after = experiments.slides_table(**SMALL, n_estimators=2)
    assert after["settings"].equals(before["settings"])
    assert (after["ours"] != before["ours"]).all()


def test_the_bagging_curve_ends_at_the_tables_value(real_data):
    curve = experiments.bagging_curve(**SMALL, n_estimators=3).query("members == 3")
    table = experiments.slides_table(**SMALL, methods=curve["method"].tolist(), n_estimators=3)
    np.testing.assert_allclose(curve["log_likelihood"], table["ours"])


def test_the_ensemble_is_scored_on_the_test_split(real_data):
    train, valid, test = slides.load_splits("nltcs", 600)
    expected = CutsetEnsemble(0.1).fit(train, X_val=valid).score(test)
    assert experiments.ensemble_accuracy(**SMALL, effort=0.1)["ours"].item() == expected


@pytest.mark.parametrize(
    ("dataset", "ours", "matches"),
    [
        ("nltcs", -5.974, True),
        ("nltcs", -5.976, False),
        ("pumsb_star", -22.2514, True),
        ("pumsb_star", -22.2516, False),
    ],
)
def test_a_match_is_judged_at_the_published_precision(dataset, ours, matches, monkeypatch):
    row = {"dataset": dataset, "ours": ours, "seconds": 0.0}
    monkeypatch.setattr(default_models, "_ensemble_cell", lambda **_: [row])
    assert experiments.ensemble_accuracy([dataset])["matches_published"].item() == matches


def test_every_result_is_drawn(real_data, tmp_path):
    names = list(TITLES)[list(TITLES).index("network-growth") :]
    assert main(["reproduce", *names, "--quick", "--out", str(tmp_path)]) == 0
    for name in names:
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert len(pd.read_csv(tmp_path / f"{name}.csv")) > 1
