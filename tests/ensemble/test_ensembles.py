"""Bagging, Mixture and Stacking, on both families."""

import numpy as np
import pytest
import ranking_twins
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from table_twins import dependent_codes

from fastpgm import (
    Bagging,
    ChowLiuTree,
    CutsetEnsemble,
    CutsetNetwork,
    Mixture,
    PlackettLuce,
    RiffleModel,
    Stacking,
)

TABLE = dependent_codes([2, 3, 2, 2, 3, 2], 1200)
BALLOTS = ranking_twins.small_ballots(5, 600)
KINDS = {
    "bagging": lambda part, **options: Bagging(part, 4, **options),
    "mixture": lambda part, **options: Mixture(part, 3, max_iter=4, **options),
    "sampled": lambda part, **options: Mixture(part, 3, assignments="sampled", **options),
    "stacking": lambda part, **options: Stacking([part, Bagging(part, 2)], **options),
    "nested": lambda part, **options: Mixture(Bagging(part, 2), 2, max_iter=2, **options),
}
pytestmark = pytest.mark.filterwarnings("ignore::fastpgm.DataWarning")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("part", "X"), [(CutsetNetwork(), TABLE), (RiffleModel(), BALLOTS)])
def test_an_ensemble_averages_its_members_whatever_the_threads(kind, part, X):
    one, two = (KINDS[kind](part, n_jobs=n).fit(X) for n in (1, 2))
    scores = [member.score_samples(X) for member in one.estimators_]
    average = logsumexp(scores, 0, one.weights_[:, None])
    np.testing.assert_allclose(one.score_samples(X), average, atol=1e-12)  # an empty ballot gives 0
    np.testing.assert_array_equal(one.score_samples(X), two.score_samples(X))
    assert one.weights_.sum() == pytest.approx(1)
    assert not hasattr(part, "_encoding")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("part", [RiffleModel(), PlackettLuce()], ids=repr)
def test_ranking_queries_are_exact(kind, part):
    model = KINDS[kind](part).fit(BALLOTS)
    for given in [], list(BALLOTS.items[1:3]):
        ranking_twins.check_queries(model, BALLOTS.items, given, most_likely=False)


def test_queries_belong_to_the_family():
    assert not hasattr(Bagging(ChowLiuTree()), "next_choice")
    assert not hasattr(Bagging(RiffleModel()), "impute")
    with pytest.raises(ValueError, match=r"estimators\[1\] is a rankings model"):
        Stacking([ChowLiuTree(), RiffleModel()]).fit(TABLE)
    with pytest.raises(TypeError, match="must be a fastpgm model"):
        Bagging(ChowLiuTree).fit(TABLE)


def test_the_slides_weights_are_shares_of_the_log_likelihood():
    bag = Bagging(CutsetNetwork("random", alpha=1), 4, weighting="likelihood").fit(TABLE)
    scores = np.array([member.score(TABLE) for member in bag.estimators_])
    assert len(set(scores)) == 4
    np.testing.assert_allclose(bag.weights_, scores / scores.sum())


def test_em_never_lowers_the_likelihood_without_smoothing():
    mixture = Mixture(ChowLiuTree(1e-9), 3, early_stopping=False, tol=0, max_iter=25).fit(TABLE)
    assert (np.diff(mixture.history_) > -1e-7).all()
    assert mixture.score(TABLE) == pytest.approx(mixture.history_[-1])
    assert mixture.history_[-1] > mixture.history_[0] + 0.005


def test_more_components_than_rows():
    mixture = Mixture(ChowLiuTree(), 30).fit(TABLE[:4])
    assert np.isfinite(mixture.score(TABLE[:4]))


def test_stacking_finds_the_best_weights():
    train, valid = np.split(TABLE, [100])
    stack = Stacking([ChowLiuTree(), CutsetNetwork("entropy", alpha=1, min_samples_split=3)])
    a, b = (np.exp(m.score_samples(valid)) for m in stack.fit(train, X_val=valid).estimators_)
    best = minimize_scalar(lambda w: -np.log(w * a + (1 - w) * b).sum(), bounds=(0, 1)).x
    assert stack.weights_[0] == pytest.approx(best, abs=0.01)


def test_cutset_ensemble_beats_one_network_and_repeats():
    train, test = np.split(dependent_codes([2] * 20, 3000), 2)
    one, two = (CutsetEnsemble(0.3, n_jobs=n).fit(train).score(test) for n in (1, 2))
    assert one == two > CutsetNetwork().fit(train).score(test)
