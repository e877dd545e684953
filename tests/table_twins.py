"""Naive versions of the table algorithms, and small data to try them on."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import logsumexp, xlogy


def dependent_codes(n_values, n_rows=400, seed=0):
    """Rows in which each column mostly follows two earlier ones; every value occurs."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(k, size=n_rows) for k in n_values])
    for j in range(2, len(n_values)):
        a, b = rng.choice(j, 2, replace=False)
        rule = rng.integers(n_values[j], size=(n_values[a], n_values[b]))
        X[:, j] = np.where(rng.random(n_rows) < 0.8, rule[X[:, a], X[:, b]], X[:, j])
    for j, k in enumerate(n_values):
        X[:k, j] = np.arange(k)
    return X


def with_gaps(X, share=0.3, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def every_row(model):
    return np.array(list(product(*model.categories_.values())))


def joint_counts(X, weight, i, j, n_values):
    counts = np.zeros((n_values[i], n_values[j]))
    np.add.at(counts, (X[:, i], X[:, j]), weight)
    return counts


def mutual_information(joint):
    return xlogy(joint, joint / np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum()


def kruskal(weights, columns):
    group, edges = {column: column for column in columns}, []
    for i, j in sorted(combinations(columns, 2), key=lambda pair: -weights[pair]):
        if group[i] != group[j]:
            edges.append((i, j))
            group = {c: group[i] if g == group[j] else g for c, g in group.items()}
    return edges


class NaiveNetwork:
    """dCSN for weighted rows of k-valued columns, straight from its definition."""

    def __init__(self, X, weight, n_values, alpha, min_size):
        self.X, self.n_values, self.min_size, self.n_or_nodes = X, n_values, min_size, 0
        self.size, columns = weight.sum(), list(range(X.shape[1]))
        self.prior = {}
        for i, j in product(columns, repeat=2):
            counts = joint_counts(X, weight, i, j, n_values)
            flat = np.eye(n_values[i]) if i == j else np.ones_like(counts)
            self.prior[i, j] = (counts + flat / flat.sum()) / (self.size + 1)
        self.score_samples = self.grow(weight, columns, alpha)

    def tree(self, weight, columns, alpha):
        joint = {
            pair: (joint_counts(self.X, weight, *pair, self.n_values) + alpha * self.prior[pair])
            / (weight.sum() + alpha)
            for pair in product(columns, repeat=2)
        }
        information = {pair: mutual_information(joint[pair]) for pair in combinations(columns, 2)}
        edges = kruskal(information, columns)

        def score(X):
            single = {i: np.log(joint[i, i].diagonal()[X[:, i]]) for i in columns}
            pairs = (
                np.log(joint[i, j][X[:, i], X[:, j]]) - single[i] - single[j] for i, j in edges
            )
            return sum(single.values()) + sum(pairs)

        return score

    def split(self, weight, columns, alpha, column, learn):
        parts = [weight * (self.X[:, column] == value) for value in range(self.n_values[column])]
        sizes = np.array([part.sum() for part in parts])
        sizes = np.where(sizes > 0, sizes, alpha * self.prior[column, column].diagonal())
        shares, rest = sizes / sizes.sum(), [c for c in columns if c != column]
        below = [learn(p, rest, alpha * share) for p, share in zip(parts, shares, strict=True)]
        return lambda X: (
            np.log(shares[X[:, column]]) + np.choose(X[:, column], [b(X) for b in below])
        )

    def grow(self, weight, columns, alpha):
        tree = self.tree(weight, columns, alpha)
        if weight.sum() < self.min_size or len(columns) < 3:
            return tree
        gains = {
            c: weight @ (self.split(weight, columns, alpha, c, self.tree)(self.X) - tree(self.X))
            - (self.n_values[c] - 1) * np.log(self.size) / 2
            for c in columns
            if len(set(self.X[weight > 0, c])) > 1
        }
        if max(gains.values(), default=0) <= 0:
            return tree
        self.n_or_nodes += 1
        return self.split(weight, columns, alpha, max(gains, key=gains.get), self.grow)


def check_queries(model, evidence, exact_impute=True):
    """Check every query against the enumerated joint, for rows with NaN where a cell is missing."""
    check_cells(model, evidence)
    for seed in range(3):
        check_conditions(model, [seed, int(np.nansum(evidence))])
    rows = every_row(model)
    scores = model.score_samples(rows)
    assert logsumexp(scores) == pytest.approx(0, abs=1e-9)
    batch, imputed = model.score_samples(evidence), model.impute(evidence)
    last = evidence.shape[1] - 1
    predicted = model.predict_proba(evidence, target=last)
    for r, row in enumerate(evidence):
        fits = (rows == row) | np.isnan(row)
        agree = fits.all(axis=1)
        assert batch[r] == pytest.approx(logsumexp(scores[agree]), abs=1e-9)
        posterior = np.exp(scores - batch[r]) * agree
        marginals = model.marginals(dict(enumerate(row)))
        for j, values in model.categories_.items():
            wanted = [posterior[rows[:, j] == value].sum() for value in values]
            np.testing.assert_allclose(marginals[j], wanted, rtol=0, atol=1e-9)
        others = np.exp(scores) * fits[:, :last].all(axis=1)
        wanted = np.array([others[rows[:, last] == v].sum() for v in model.categories_[last]])
        np.testing.assert_allclose(predicted[r], wanted / wanted.sum(), rtol=0, atol=1e-9)
        assert ((imputed[r] == row) | np.isnan(row)).all()
        if exact_impute or np.isnan(row).sum() == 1:
            best = scores[agree].max()
            assert model.score_samples(imputed[[r]])[0] == pytest.approx(best, abs=1e-9)


def check_cells(model, evidence):
    """Check what is said of each cell given the rest of its row, against the enumerated joint."""
    rows, width = every_row(model), evidence.shape[1]
    joint, close = np.exp(model.score_samples(rows)), {"rtol": 0, "atol": 1e-9}
    targets = list(range(width))[::-2]

    def given(row, j, left_out):
        fits = np.delete((rows == row) | np.isnan(row), left_out, axis=1).all(axis=1)
        mass = np.array([joint[fits & (rows[:, j] == v)].sum() for v in model.categories_[j]])
        return mass / mass.sum()

    every, some = model.predict_proba(evidence), model.predict_proba(evidence, targets)
    scores, filled = model.cell_scores(evidence), model.impute(evidence, "marginal")
    for r, row in enumerate(evidence):
        shares = [given(row, j, [j]) for j in range(width)]
        np.testing.assert_allclose(every[r], np.concatenate(shares), **close)
        np.testing.assert_allclose(
            some[r], np.hstack([given(row, j, targets) for j in targets]), **close
        )
        for j, cell in enumerate(row):
            own = shares[j][model.categories_[j].index(filled[r, j])]
            wanted = np.nan if np.isnan(cell) else np.log(own)
            np.testing.assert_allclose(scores.iloc[r, j], wanted, **close)
            assert own > shares[j].max() - 1e-9 if np.isnan(cell) else filled[r, j] == cell


def holds(rows, conditions):
    """Tell which rows meet every condition: a value, a list or a slice."""
    met = np.ones(len(rows), bool)
    for j, c in conditions.items():
        cells = rows[:, j]
        met &= (c.start <= cells) & (cells <= c.stop) if isinstance(c, slice) else np.isin(cells, c)
    return met


def random_conditions(model, rng):
    conditions = {}
    for j, values in model.categories_.items():
        some = sorted(rng.choice(values, rng.integers(len(values)) + 1, replace=False).tolist())
        conditions[j] = [some, some[0], slice(some[0], some[-1] + 0.5)][rng.integers(3)]
    return {j: condition for j, condition in conditions.items() if rng.random() < 0.5}


def check_conditions(model, seed):
    """Check the queries that take sets and ranges, against the enumerated joint."""
    rng, rows = np.random.default_rng(seed), every_row(model)
    given, event = random_conditions(model, rng), random_conditions(model, rng)
    posterior = np.exp(model.score_samples(rows)) * holds(rows, given)
    posterior /= posterior.sum()
    assert model.probability(event, given) == pytest.approx(
        posterior @ holds(rows, event), abs=1e-9
    )
    for j, shares in model.marginals(given).items():
        wanted = [posterior @ (rows[:, j] == value) for value in shares.index]
        np.testing.assert_allclose(shares, wanted, rtol=0, atol=1e-9)
    chosen = rng.permutation(rows.shape[1])[: rng.integers(1, 4)].tolist()
    joint = model.joint(chosen, given)
    wanted = [posterior @ (rows[:, chosen] == values).all(axis=1) for values in joint.index]
    np.testing.assert_allclose(joint, wanted, rtol=0, atol=1e-9)


def check_samples(model, given):
    """Check that each possible row is drawn about as often as it should be."""
    rows, n = every_row(model), 30_000
    chance = np.exp(model.score_samples(rows))
    chance *= holds(rows, given)
    chance /= chance.sum()
    shape = [len(values) for values in model.categories_.values()]
    drawn = model.sample(n, given, random_state=0).astype(int)
    counts = np.bincount(np.ravel_multi_index(drawn.T, shape), minlength=len(rows))
    assert not counts[chance == 0].any()
    assert (np.abs(counts - n * chance) < 5 * np.sqrt(n * chance) + 3).all()
