from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn.exceptions import NotFittedError

import fastpgm
from fastpgm.plotting import plot_latent_map, plot_network

CASH = "Ca$h^ or ca$h_"  # as mathematics, it would fail to draw


@pytest.fixture(autouse=True)
def close():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(300, 2))
    X = pd.DataFrame(traits @ rng.normal(size=(2, 100)) + rng.logistic(size=(300, 100)) > 0)
    X = X.add_prefix("question ").set_axis(np.arange(300) * 2)
    X[CASH] = np.where(traits[:, 0] > 0, "$^$", np.where(traits[:, 1] > 0, "_low", None))
    return fastpgm.LatentMixture(64, n_dimensions=3, max_iter=30).fit(X), X


def dots(ax):
    """The rows' places and colours, from left to right."""
    places = np.asarray(ax.collections[0].get_offsets())
    order = np.argsort(places[:, 0])
    return places[order], np.broadcast_to(ax.collections[0].get_facecolor(), (len(order), 4))[order]


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_marks_are_where_the_model_puts_them(fitted):
    model, X = fitted
    ax = plot_latent_map(model, X, dimensions=(2, 0), columns=[CASH], color=CASH)
    places, colours = dots(ax)
    expected = model.transform(X)[:, [2, 0]]
    order = np.argsort(expected[:, 0])
    np.testing.assert_allclose(places, expected[order], atol=1e-9)
    assert len(set(zip(map(tuple, colours), X[CASH].fillna("").iloc[order], strict=True))) == 3
    assert len(np.unique(colours, axis=0)) == 3
    assert legend(ax) == ["$^$", "_low", "missing", "category"]
    categories = model.category_coordinates([CASH]).iloc[:, [2, 0]]
    assert {note.get_text(): tuple(note.xy) for note in ax.texts} == {
        f"{CASH} = {value}": tuple(place) for (_, value), place in categories.iterrows()
    }


@pytest.mark.parametrize("with_rows", [True, False])
def test_labels_keep_apart_and_inside_at_any_size(fitted, with_rows):
    model, X = fitted
    ax = plot_latent_map(model, X if with_rows else None, max_labels=40)
    for size, least in ((10, 7), 20), ((4, 3), 3):
        ax.figure.set_size_inches(size)
        ax.figure.canvas.draw()
        boxes = [Text.get_window_extent(note) for note in ax.texts if note.get_visible()]
        assert len(boxes) >= least
        assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_series_is_matched_by_index(fitted):
    model, X = fitted
    straight, shuffled = (plot_latent_map(model, X, color=c) for c in (X[CASH], X[CASH][::-1]))
    np.testing.assert_array_equal(dots(straight)[1], dots(shuffled)[1])


def test_many_values_get_a_colour_bar_or_are_pooled(fitted):
    model, X = fitted
    numbers = pd.Series(np.arange(300), X.index, name=CASH)
    figure = plot_latent_map(model, X, color=numbers).figure
    figure.canvas.draw()
    assert figure.axes[1].get_xlabel() == CASH
    names = [f"n{i % 10}" for i in range(300)]
    assert legend(plot_latent_map(model, X, color=names, columns=[]))[5:] == ["n5", "4 others"]


def test_a_numeric_column_gets_a_colour_bar_and_its_bins_plain_words():
    days = pd.date_range("2001-01-01", periods=99, freq="37D")
    X = pd.DataFrame({"pay": np.linspace(0.5, 9.5, 99), "day": days, "kind": list("abc") * 33})
    model = fastpgm.LatentMixture(64, max_iter=5).fit(X)
    for column, ends in {"pay": (0.5, 9.5), "day": (2001, 2010.93)}.items():
        ax = plot_latent_map(model, X, color=column)
        assert ax.figure.axes[1].get_xlim() == pytest.approx(ends, abs=0.01)
    tree = plot_network(
        fastpgm.CutsetNetwork(split=lambda rows, _: "day" if "day" in rows else None).fit(X)
    )
    for picture in ax, tree:
        texts = " ".join(note.get_text() for note in picture.texts)
        assert "2001-01-01 to" in texts
        assert "00:00" not in texts


def test_a_sample_is_called_so_and_the_given_axes_is_used(fitted):
    given = plt.subplots()[1]
    assert plot_latent_map(*fitted, max_rows=50, max_labels=0, ax=given) is given
    given.figure.canvas.draw()
    assert len(dots(given)[0]) == 50
    assert given.get_legend().get_title().get_text() == "50 of 300 rows"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dimensions": (0, 3)}, "dimensions"),
        ({"dimensions": (1, 1)}, "two different"),
        ({"columns": ["absent"]}, "no column 'absent'"),
        ({"columns": CASH}, "list of columns"),
        ({"color": "absent"}, "no column 'absent'"),
        ({"color": [1, 2]}, "each of the 300 rows"),
        ({"color": pd.Series(range(300))}, "index"),
        ({"max_labels": 10**6}, "max_labels"),
    ],
)
def test_refusals_leave_no_figure(fitted, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plot_latent_map(*fitted, **settings)
    assert not plt.get_fignums()


def test_other_models_and_other_pictures(fitted):
    model, X = fitted
    with pytest.raises(TypeError, match="expected a LatentMixture"):
        plot_latent_map(fastpgm.ChowLiuTree(), X)
    with pytest.raises(NotFittedError):
        plot_latent_map(fastpgm.LatentMixture(), X)
    with pytest.raises(TypeError, match="got LatentMixture"):
        plot_network(model)
    assert "LatentMixture" in model._repr_mimebundle_()["text/html"]
