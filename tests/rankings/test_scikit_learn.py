"""scikit-learn's estimator checks. Those that feed arrays are restated for `Rankings`."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks
from sklearn.utils.validation import check_is_fitted

from fastpgm import (
    Bagging,
    Mixture,
    PlackettLuce,
    Rankings,
    RiffleEnsemble,
    RiffleModel,
    Stacking,
    simulate_rankings,
)

MODELS = {
    "riffle": RiffleModel(),
    "imposed": RiffleModel(hierarchy=({0, 1}, {2, 3, 4})),
    "luce": PlackettLuce(),
    "ensemble": RiffleEnsemble(n_mixtures=1, n_types=2),
    "bagging": Bagging(RiffleModel(), 2),
    "mixture": Mixture(PlackettLuce(), 2, max_iter=2),
    "stacking": Stacking([RiffleModel(), PlackettLuce()]),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


@pytest.fixture(scope="module")
def ballots():
    orders = simulate_rankings(n_items=5, k=2, n_samples=150)[0]
    return Rankings.from_orders([order if i % 5 else order[:2] for i, order in enumerate(orders)])


@pytest.mark.parametrize(
    "check",
    [
        checks.check_do_not_raise_errors_in_init_or_set_params,
        checks.check_estimator_cloneable,
        checks.check_estimator_repr,
        checks.check_estimator_tags_renamed,
        checks.check_get_params_invariance,
        checks.check_mixin_order,
        checks.check_no_attributes_set_in_init,
        checks.check_parameters_default_constructible,
        checks.check_set_params,
        checks.check_valid_tag_types,
    ],
)
def test_checks_that_need_no_data(model, check):
    check(type(model).__name__, model)


def test_an_unfitted_model_says_so(model, ballots, tmp_path):
    for ask in (
        lambda: check_is_fitted(model),
        lambda: model.score(ballots),
        lambda: model.score_samples(ballots),
        lambda: model.second_preferences(ballots),
        lambda: model.save(tmp_path / "model"),
        model.sample,
        model.next_choice,
        model.rank_marginals,
        model.pairwise_marginals,
        model.most_likely,
    ):
        with pytest.raises(NotFittedError):
            ask()
    assert [name for name in dir(model) if is_learned(name) and hasattr(model, name)] == []


def is_learned(name):
    return name.endswith("_") and not name.startswith("_")


def test_fit_returns_self_and_changes_no_argument(model, ballots):
    weight, before = np.arange(len(ballots)) % 3 + 1.0, set(vars(model))
    arguments = [model.get_params(), ballots, weight]
    digest = joblib.hash(arguments)
    assert model.fit(ballots, sample_weight=weight, X_val=ballots) is model
    assert joblib.hash([model.get_params(), ballots, weight]) == digest
    assert all(model.get_params()[name] is value for name, value in arguments[0].items())
    assert all(name[0] == "_" or is_learned(name) for name in set(vars(model)) - before)
    with pytest.raises(NotFittedError):
        check_is_fitted(clone(model))


def test_a_fit_forgets_the_one_before(model, ballots):
    wanted = clone(model).fit(ballots).score_samples(ballots)
    model.fit(Rankings.from_orders([order[::-1] for order in ballots], ballots.items[::-1]))
    np.testing.assert_array_equal(model.fit(ballots).score_samples(ballots), wanted)


def test_scores_survive_copies_and_ignore_other_rows(model, ballots):
    wanted = model.fit(ballots).score_samples(ballots)
    for other in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        np.testing.assert_array_equal(other.score_samples(ballots), wanted)
    rows = np.random.default_rng(0).permutation(len(ballots))[:20]
    np.testing.assert_allclose(model.score_samples(ballots[rows]), wanted[rows])
    np.testing.assert_allclose(model.score_samples(ballots[:1]), wanted[:1])


def test_queries_change_nothing(model, ballots):
    before = dict(vars(model.fit(ballots)))
    wanted = model.score_samples(ballots)
    model.sample(3), model.next_choice([0]), model.rank_marginals(), model.most_likely()
    assert vars(model).keys() == before.keys()
    np.testing.assert_array_equal(model.score_samples(ballots), wanted)


@pytest.mark.parametrize("name", ["riffle", "imposed", "luce"])  # the others draw rows at random
def test_weights_count_as_copies(name, ballots):
    weight = np.arange(len(ballots)) % 3
    weighted = clone(MODELS[name]).fit(ballots, sample_weight=weight.tolist())
    copied = clone(MODELS[name]).fit(ballots[np.repeat(np.arange(len(ballots)), weight)])
    np.testing.assert_allclose(weighted.score_samples(ballots), copied.score_samples(ballots))


@pytest.mark.filterwarnings("ignore::fastpgm.DataWarning")
def test_the_least_data_and_bad_data(model, ballots):
    with pytest.raises(ValueError, match="no ballots"):
        model.fit(ballots[:0])
    with pytest.raises(ValueError, match="shape"):
        model.fit(ballots, sample_weight=[1])
    with pytest.raises(TypeError, match="takes Rankings"):
        model.fit(ballots.to_frame())
    assert np.isfinite(model.fit(ballots[1:2]).score(ballots))


def test_pipelines_and_searches(model, ballots):
    wanted = cross_val_score(model, ballots, cv=2, error_score="raise").mean()
    grid = {f"{type(model).__name__.lower()}__n_jobs": [1]}
    search = GridSearchCV(make_pipeline(model), grid, cv=2, refit=False, error_score="raise")
    assert search.fit(ballots).best_score_ == pytest.approx(wanted)
