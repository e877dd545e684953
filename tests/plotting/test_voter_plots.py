"""The pictures of transfers and of voter types."""

from itertools import combinations

import matplotlib.pyplot as plt
import pytest
from matplotlib.colors import same_color
from sklearn.exceptions import NotFittedError

from fastpgm import PlackettLuce, Rankings, StoppingModel, VoterTypes, plotting

ITEMS = ["Ca$h^ or ca$h_", "_rest", "A rather long name of a candidate F.F.", ("a", 1), 7]
BALLOTS = Rankings.from_orders([ITEMS[:3]] * 70 + [ITEMS[::-1][:2]] * 30, ITEMS)
LOOKS = {"labels": {7: "Seven"}, "parties": {7: "Reds"}, "colors": {"Reds": "red"}}


@pytest.fixture(scope="module")
def types():
    yield VoterTypes(random_state=0).fit(BALLOTS)
    plt.close("all")


def words(ax):
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent().padded(-1) for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    return [text.get_text() for text in ax.texts]


def test_transfers_show_every_share(types):
    shares = StoppingModel(types, random_state=0).fit(BALLOTS).transfers(ITEMS[2:4])
    ax = plt.subplots()[1]
    assert plotting.plot_transfers(shares, ax=ax, **LOOKS) is ax
    shown = words(ax)
    assert {*ITEMS[:2], "Seven", "Reds", "exhausted"} <= set(shown)
    assert [w for w in shown if w.endswith("%")] == [f"{s:.0%}" for s in shares.to_numpy().T.flat]
    assert any(same_color(box.get_facecolor(), "red") for box in ax.patches)
    shares.attrs["std_error"] = 0.002
    assert "0.002" in " ".join(words(plotting.plot_transfers(shares)))


def test_types_keep_their_numbers(types):
    shown = words(plotting.plot_voter_types(types, **LOOKS))
    assert [w for w in shown if w.startswith("Type")] == ["Type 0: 70%", "Type 1: 30%"]
    assert shown[shown.index("Seven") + 1 :][:2] == [
        f"{m.worth_[7]:.0%}" for m in types.estimators_
    ]
    assert "and 1 smaller type" in words(plotting.plot_voter_types(types, max_types=1))
    assert {"Type 0", "Type 1", "70%"} <= set(words(plotting.plot_voter_types(types.summary())))


def test_refusals():
    with pytest.raises(NotFittedError):
        plotting.plot_voter_types(VoterTypes())
    with pytest.raises(ValueError, match="lacks 'exhausted'"):
        plotting.plot_transfers(PlackettLuce().fit(BALLOTS).rank_marginals())
