"""Each table query against enumeration."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_twins import check_queries, check_samples, dependent_codes, with_gaps

from fastpgm import (
    Bagging,
    ChowLiuTree,
    CutsetEnsemble,
    CutsetNetwork,
    LatentMixture,
    Mixture,
    Stacking,
)
from fastpgm.cutset.thin import ThinNetwork

SINGLE = [
    ChowLiuTree(),
    CutsetNetwork(alpha=5, min_samples_split=30),
    CutsetNetwork("random", alpha=5, min_samples_split=30),
    ThinNetwork(32, min_gain=0.01),
]
LATENT = LatentMixture(320, max_iter=30)
ENSEMBLES = [
    LATENT,
    Stacking([Bagging(LATENT, 2), Mixture(LATENT, 2, max_iter=1)]),
    Bagging(SINGLE[2], 3),
    Mixture(ChowLiuTree(), 3, max_iter=3),
    Stacking([SINGLE[1], Mixture(SINGLE[3], 2, max_iter=2)]),
    CutsetEnsemble(0.01),
]
shapes = st.one_of(st.just([2] * 8), st.lists(st.integers(2, 4), min_size=1, max_size=5))


def evidence_for(X, seed):
    return np.vstack([with_gaps(X[:2], share, seed) for share in (0.0, 0.3, 0.7, 1.0)])


@pytest.mark.parametrize("model", SINGLE, ids=repr)
@given(shapes, st.integers(0, 99))
def test_single_models(model, n_values, seed):
    X = dependent_codes(n_values, seed=seed)
    check_queries(model.fit(X), evidence_for(X, seed))


@pytest.mark.parametrize("model", ENSEMBLES, ids=lambda model: type(model).__name__)
@settings(max_examples=5)
@given(shapes, st.integers(0, 99), st.sampled_from([0, 0.2]))
def test_ensembles(model, n_values, seed, missing):
    X = dependent_codes(n_values, seed=seed)
    check_queries(model.fit(with_gaps(X, missing)), evidence_for(X, seed), exact_impute=False)


@pytest.mark.parametrize("model", SINGLE + ENSEMBLES, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("evidence", [{}, {4: 1}, {0: 0, 3: 1}], ids=str)
def test_samples_follow_the_probabilities(model, evidence):
    check_samples(model.fit(dependent_codes([2, 3, 2, 2, 3])), evidence)


def test_many_categories():
    X = dependent_codes([2, 130, 2], 2000)
    check_queries(CutsetNetwork().fit(X), evidence_for(X, 0))


def test_evidence_far_below_the_smallest_float():
    X = np.random.default_rng(0).random((60, 1500)) < 0.01
    tree, row = ChowLiuTree().fit(X), np.ones((3, 1500))
    row[:, 0] = np.nan, 0, 1
    scores = tree.score_samples(row)
    assert scores[0] < -1000
    assert scores[0] == pytest.approx(np.logaddexp(scores[1], scores[2]), abs=1e-9)
    assert tree.marginals(dict(enumerate(row[0])))[0].sum() == pytest.approx(1)


def test_an_ensembles_imputation_is_nearly_always_the_best():
    X = dependent_codes([2, 3, 2, 2, 3], 1000)
    bag, rows = Bagging(CutsetNetwork(), 12).fit(X), X[:200].astype(float)
    rows[:, 4] = np.nan
    assert (bag.impute(rows)[:, 4] == bag.predict_proba(rows, 4).argmax(axis=1)).mean() > 0.97
