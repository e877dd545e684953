import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import fastpgm
from fastpgm import plotting
from fastpgm.plotting._style import wrapped

QUESTION = (
    "In general, is it rude to knowingly bring unruly children on a plane for Ca$h^ or ca$h_?"
)
ANSWERS = ["never", "_sometimes", "Ca$h^ or ca$h_"]


@pytest.fixture
def fitted():
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=300)
    b, c = (a + (rng.random(300) < share) for share in (0.1, 0.5))
    X = pd.DataFrame({QUESTION: pd.Categorical.from_codes(a, ANSWERS), "b": b, "c": c})
    yield fastpgm.ChowLiuTree().fit(X), X
    plt.close("all")


def words(ax):
    ax.figure.canvas.draw()
    return " ".join(" ".join(text.get_text() for text in ax.figure.findobj(Text)).split())


def test_wrapping_keeps_the_words():
    assert wrapped(QUESTION, 20).split() == QUESTION.split()
    assert max(map(len, wrapped(QUESTION, 20).split("\n"))) <= 20
    assert wrapped("hours_worked_per_week", 13) == "hours_worked_\nper_week"
    assert wrapped("x" * 100).replace("\n", "") == "x" * 100
    assert len(wrapped("word " * 10**4)) == 300


def test_long_labels_are_drawn_whole(fitted):
    model, X = fitted
    hierarchy = fastpgm.Hierarchy.from_nested(({QUESTION}, {"b", "c"}))
    for ax in [
        plotting.plot_network(model),
        plotting.plot_hierarchy(hierarchy),
        plotting.plot_table(model.edges_),
        plotting.plot_heatmap(fastpgm.mutual_information(X)),
        plotting.plot_dots(pd.DataFrame({"x": [1], "y": [QUESTION]}), "x", "y"),
        plotting.plot_associations(model.associations()),
        plotting.plot_comparison(model.compare(X, QUESTION)),
        plotting.plot_comparison(model.compare(X, QUESTION, "b")),
        plotting.plot_comparison(model.compare(X, "b", QUESTION)),
    ]:
        assert QUESTION in words(ax)


def test_a_tree_shows_the_strength_of_each_edge(fitted):
    ax, strengths = plotting.plot_network(fitted[0]), fitted[0].edges_["strength"]
    assert {f"{each:.2f}" for each in strengths} <= {text.get_text() for text in ax.texts}
    assert len(set(ax.collections[0].get_linewidths())) == 1 + len(strengths)


def test_a_comparison_shows_the_frame_in_its_order(fitted):
    model, X = fitted
    frame = model.compare(X, "b", QUESTION)
    ax = plotting.plot_comparison(frame, category=1, ax=(given := plt.subplots()[1]))
    assert ax is given
    assert [label.get_text() for label in ax.get_yticklabels()] == ANSWERS
    own = frame.xs(1, level="b")
    np.testing.assert_allclose(
        [line.get_xdata() for line in ax.lines], own[["observed", "modelled"]].T
    )
    bars = np.array(ax.collections[0].get_segments())
    np.testing.assert_allclose(bars[:, :, 0], own[["low", "high"]])
    assert f"n = {own['n'].iloc[0]}" in words(ax)
    with pytest.raises(ValueError, match="must be among"):
        plotting.plot_comparison(frame, category=9)


def test_bins_are_named_in_words():
    X = pd.DataFrame({"x": np.linspace(0, 3, 90), "y": [0, 1] * 45})
    frame = fastpgm.ChowLiuTree().fit(X).compare(X, "y", "x", bins=[0, 0.1 + 0.2, 3])
    labels = plotting.plot_comparison(frame).get_yticklabels()
    assert [label.get_text() for label in labels] == ["0 to under 0.3", "0.3 to 3"]
    plt.close("all")


def test_missed_pairs_are_marked(fitted):
    pairs = fitted[0].associations(fitted[1])
    assert "missed" not in words(plotting.plot_associations(pairs.assign(missed=False)))
    ax = plotting.plot_associations(pairs.assign(missed=True), max_pairs=2)
    assert "missed by the model" in words(ax)
    assert "2 of 3 pairs" in words(ax)
    np.testing.assert_allclose(ax.lines[1].get_xdata(), pairs["observed"][:2])
