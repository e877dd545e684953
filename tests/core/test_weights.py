import warnings
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import fastpgm
from fastpgm import ChowLiuTree, DataWarning, Rankings, RiffleModel, survey_weights

pytestmark = pytest.mark.filterwarnings("error::fastpgm.DataWarning")
SCALES = {
    "equal": lambda rng, n: np.full(n, 2000),
    "fractions": lambda rng, n: rng.lognormal(7, 0.5, n),
    "rounded": lambda rng, n: rng.lognormal(7, 0.5, n).round(),
    "strata": lambda rng, n: rng.choice([20, 50, 80], n),
}


def test_survey_weights_sum_to_the_effective_size():
    raw = pd.Series([100, 300, 0, 600], list("abcd"), name="w")
    scaled = survey_weights(raw)
    pd.testing.assert_series_equal(scaled, raw * 1000 / 460_000)
    for scale in 1e-200, 1e200:
        np.testing.assert_allclose(survey_weights(raw.to_numpy() * scale), scaled)
    np.testing.assert_allclose(survey_weights(scaled), scaled)
    assert survey_weights([0.3] * 7).tolist() == [1] * 7


@pytest.mark.parametrize("bad", [None, 3, [], [[1, 2]], [1, -1], [1, np.nan], [0, 0]])
def test_bad_survey_weights(bad):
    with pytest.raises(ValueError, match=r"^weights "):
        survey_weights(bad)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("n_columns", [4, 20])
def test_the_advice_saves_a_table_model(scale, n_columns):
    rng = np.random.default_rng(0)
    X, test = rng.integers(4, size=(2, 400, n_columns))
    weight = SCALES[scale](rng, 400)
    with pytest.warns(DataWarning, match="survey_weights") as caught:
        wrecked = ChowLiuTree().fit(X, sample_weight=weight)
    assert [each.filename for each in caught] == [__file__]
    saved = ChowLiuTree().fit(X, sample_weight=survey_weights(weight))
    assert len(saved.edges_) < len(wrecked.edges_)
    assert saved.score(test) > wrecked.score(test)


@pytest.mark.parametrize("scale", SCALES)
def test_the_advice_saves_a_ranking_model(scale):
    rng = np.random.default_rng(0)
    noise = Rankings.from_orders([rng.permutation(7).tolist() for _ in range(300)])
    weight = SCALES[scale](rng, 300)
    with pytest.warns(DataWarning, match="survey_weights"):
        model = RiffleModel(n_jobs=1).fit(noise, sample_weight=weight)
    with pytest.warns(DataWarning, match="survey_weights"):
        model.bootstrap_support(noise, 1, sample_weight=weight)
    model.fit(noise, sample_weight=survey_weights(weight))
    support = model.bootstrap_support(noise, 20, sample_weight=survey_weights(weight))
    assert max(share for group, share in support.items() if 1 < len(group) < 6) < 0.8


def test_honest_counts_draw_no_warning():
    rng = np.random.default_rng(0)
    grid = np.array(list(product(range(3), repeat=4)))
    tallies = [
        np.unique(rng.random((20_000, 12)) < 0.1, axis=0, return_counts=True),  # a long tail
        (grid, rng.integers(500, 90_000, len(grid))),  # a census table
        (np.tile(grid, (5, 1)), rng.integers(50, 900, 5 * len(grid))),  # one for each district
        (grid[:3], [6000, 3000, 1000]),
    ]
    for rows, counts in tallies:
        assert ChowLiuTree().fit(rows, sample_weight=counts).n_features_in_ == rows.shape[1]
    for n_items in 4, 5, 6:
        ballots = Rankings.from_orders(list(permutations(range(n_items))))
        fastpgm.PlackettLuce().fit(ballots, sample_weight=rng.integers(10, 200, len(ballots)))


def test_very_unequal_survey_weights_are_not_called_too_light():
    X, raw = [[0], [1]] * 500, [1e4] * 3 + [1] * 997
    with pytest.warns(DataWarning, match="that few"):
        ChowLiuTree().fit(X, sample_weight=np.divide(raw, sum(raw)))
    ChowLiuTree().fit(X, sample_weight=survey_weights(raw))


def test_an_ignored_y_is_pointed_out_once():
    X, y = [[0, 1], [1, 0]] * 20, [0, 1] * 20
    for model, rows in (
        (fastpgm.Bagging(ChowLiuTree(), 2), X),
        (RiffleModel(), Rankings.from_orders(X)),
    ):
        with pytest.warns(DataWarning, match="ignores y") as caught:
            model.fit(rows, y)
        assert len(caught) == 1
    with warnings.catch_warnings(action="error", category=DataWarning):
        make_pipeline(fastpgm.LatentMixture(64, max_iter=1), "passthrough").fit(X, y)
