import numpy as np
import pytest
import ranking_twins as twins

from fastpgm import Hierarchy, PlackettLuce, Rankings, experiments
from fastpgm.experiments.riffle_choices import CONTEXTS, choice_model_score
from fastpgm.experiments.riffle_summaries import agreement

SMALL = {"k": 2, "sizes": (10, 20_000), "n_trials": 3}


def test_agreement():
    truth = Hierarchy(({1}, ({2}, ({3}, {4, 5}))))
    for nested, expected in [
        (((({4, 5}, {3}), {2}), {1}), [True, True, True]),
        (({1}, ({3}, ({2}, {4, 5}))), [False, True, True]),
        (({2}, ({1}, ({3}, {4, 5}))), [False, False, True]),
        (({1}, {2, 3, 4, 5}), [False, True, False]),
    ]:
        assert list(agreement(Hierarchy(nested), truth).values()) == expected


@pytest.mark.parametrize("k", [2, None])
def test_recovery_needs_samples(k):
    rates = experiments.structure_recovery(8, **SMALL | {"k": k})
    assert rates.groupby("samples")["success_rate"].mean().round().tolist() == [0, 1]
    assert rates["success_rate"].between(rates["low"], rates["high"]).all()


def test_samples_needed_is_missing_where_no_size_is_enough():
    assert experiments.samples_needed([8], **SMALL)["samples_needed"].tolist() == [20_000] * 2
    assert experiments.samples_needed([8], **SMALL | {"sizes": [10]})["samples_needed"].isna().all()


def test_refinement_gain():
    rates = experiments.refinement_gain(sizes=[1000], n_trials=3)["success_rate"]
    assert rates[0] < rates[1] == 1


def test_learned_structure_catches_up_with_the_true_one():
    frame = experiments.simulated_likelihoods(8, **SMALL).query("samples == 20_000")
    true, learned, chain = frame["log_likelihood"]
    assert chain < learned == pytest.approx(true)


@pytest.mark.parametrize("context", CONTEXTS)
def test_choice_models_are_distributions_that_beat_plackett_luce(context):
    ballots = twins.small_ballots(4, 500)
    assert choice_model_score(ballots, ballots, context) > PlackettLuce().fit(ballots).score(
        ballots
    )
    each = [Rankings.from_orders([order]) for order in twins.every_ranking(range(4))]
    assert np.exp(
        [choice_model_score(ballots, one, context) for one in each]
    ).sum() == pytest.approx(1)


def test_elections(real_data):
    for name in ("apa", "meath"):
        assert experiments.election_tree(name, repeats=0)["published_tree"].all()
    stable = experiments.meath_stability([2000], 3).set_index("measure")["success_rate"]
    assert stable["major party leaves"] == stable["top partition"] == 1
    hierarchy, chain = experiments.meath_likelihoods([2000], 3).itertuples()
    assert hierarchy.low > chain.high
    assert experiments.meath_blocs(2).set_index("group")["support"].filter(like="Bruton").max() == 1


def test_held_out_ballots(real_data):
    scores = experiments.held_out_ballots(200, n_mixtures=1).pivot(index="data", columns="model")
    uniform = scores["log_likelihood", "uniform"].round(3)
    assert uniform.tolist() == [-8.025, -11.011, -25.191]
    assert (scores["gain", "RiffleEnsemble"] > scores["gain", "Plackett-Luce"]).all()
