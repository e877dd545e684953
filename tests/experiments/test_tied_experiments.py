import numpy as np
import pytest
import ranking_twins as twins

from fastpgm import Rankings, experiments, simulate_rankings
from fastpgm.experiments.riffle_choices import CONTEXTS, choice_model_score


@pytest.mark.parametrize("context", CONTEXTS)
def test_the_choice_model_sums_over_the_orders_of_a_tie(context):
    train = twins.with_ties(twins.small_ballots(4, 100))

    def chance(order):
        return np.exp(choice_model_score(train, Rankings.from_orders([order], range(4)), context))

    assert chance([{0, 2}, 1]) == pytest.approx(chance([0, 2, 1]) + chance([2, 0, 1]))


def test_held_out_ballots_with_ties():
    ballots = simulate_rankings(5, 2, 300)[0]
    ballots = Rankings.from_orders([[set(order[:2]), *order[2:]] for order in ballots])
    frame = experiments.held_out_ballots(ballots=ballots, n_mixtures=1)
    scores = frame.set_index("model")["log_likelihood"]
    assert scores["uniform"] == pytest.approx(np.log(2 / 120))
    assert scores.idxmin() == "uniform"
    curve = experiments.meath_likelihoods([200], 2, ballots=ballots, n_test=60)
    assert (curve["log_likelihood"] / 60 > scores["uniform"]).all()


def test_ties_with_too_many_orders_for_the_choice_model_are_refused():
    ballots = Rankings.from_orders([[set(range(10))]] * 10, range(12))
    with pytest.raises(ValueError, match=r"the ties allow 3\.63e\+07 orders"):
        experiments.held_out_ballots(ballots=ballots)
