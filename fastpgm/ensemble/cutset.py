"""The ready-made ensemble for tables."""

from typing import Any

import numpy as np

from fastpgm._base import Data, Model, Rows, hold_out
from fastpgm._checks import check_number
from fastpgm._parallel import spread
from fastpgm.cutset.gaps import has_gaps
from fastpgm.cutset.network import CutsetNetwork
from fastpgm.ensemble.bagging import Bagging
from fastpgm.ensemble.base import Ensemble
from fastpgm.ensemble.recipes import Recipe, budget, choose_shrinkage, recipes
from fastpgm.ensemble.stacking import fit_and_score, stacking_weights

_ROUNDS = (0.3, 0.35, 0.35)  # shares of the budget
_MAX_MEMBERS = 40  # of one kind in one round, at an effort of 1


class CutsetEnsemble(Ensemble):
    """The most accurate model of a table, with no settings to tune.

    It tries bagged cutset networks, mixtures of Chow-Liu trees and mixtures of networks of bounded
    treewidth. It adds members of whichever kinds help on validation rows, and stacks the kinds.
    Every query but `impute` is exact.

    Parameters
    ----------
    effort : float, default=1.0
        Trades time for accuracy. Fitting and queries take time about in proportion to it.
    handle_unknown : {"error", "missing"}, default="error"
        What to do with a category that was neither seen in training nor declared.
    random_state : int or numpy.random.Generator, default=0
    n_jobs : int, optional
        The number of threads; all cores by default. It never changes the result.

    Attributes
    ----------
    estimators_ : list of Bagging
        One for each kind of member.
    weights_ : ndarray
        The stacking weights.

    Examples
    --------
    >>> from fastpgm import CutsetEnsemble
    >>> X = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]] * 50
    >>> CutsetEnsemble().fit(X).predict_proba([[1, 1, None]], target=2).round(1)
    array([[1., 0.]])
    """

    def __init__(
        self,
        effort: float = 1.0,
        *,
        handle_unknown: str = "error",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.effort = effort
        self.handle_unknown = handle_unknown
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _template(self) -> Model:
        return CutsetNetwork(handle_unknown=self.handle_unknown, n_jobs=self.n_jobs)

    def _check_params(self) -> None:
        check_number("effort", self.effort, strict=True)
        self._template._check_params()

    def _fit(
        self, data: Data, weight: np.ndarray, valid: Rows | None, rng: np.random.Generator
    ) -> None:
        # The members learn from completed tables, drawn from one network that EM has fitted.
        filler = self._template._spawn(self._encoding)
        if has_gaps(data) or (valid is not None and valid.codes.min() < 0):
            filler._fit(data, weight, valid, rng)

        def completed(source: Data) -> Data:
            if not has_gaps(source):
                return source
            return Data(self._encoding, filler._draw(source.codes, rng), source.weight)

        rest, share, aside = data, weight, valid
        if aside is None:
            rest, aside = hold_out(data, weight, rng)
            share = rest.weight
        aside = Rows(completed(Data(self._encoding, *aside)).codes, aside.weight)
        self._race([completed(rest) for _ in _ROUNDS], share, aside, rng)
        if valid is None:
            self._update(completed(data), weight, aside, rng)

    def _race(
        self, tables: list[Data], weight: np.ndarray, valid: Rows, rng: np.random.Generator
    ) -> None:
        """Spend the budget in rounds, each shared out by the stacking weights so far."""
        n_values = self._encoding.n_values
        width = len(n_values) if self._encoding.binary else int(n_values.sum())
        shape = int(np.count_nonzero(weight)), width
        allowed = self.effort * budget(*shape)
        kinds = recipes(*shape, float(weight.sum()), choose_shrinkage(tables[0], weight, valid))
        dearest = max(allowed / 8, min(kind.cost for kind in kinds))
        kinds = [kind for kind in kinds if kind.cost <= dearest]
        members: list[list[Model]] = [[] for _ in kinds]
        sums = np.full((len(kinds), len(valid.weight)), -np.inf)
        weights = np.full(len(kinds), 1 / len(kinds))
        for data, part in zip(tables, _ROUNDS, strict=True):
            chosen = []
            for k in np.argsort([-kind.cost for kind in kinds]):  # long tasks first
                wanted = min(
                    allowed * part * weights[k] / kinds[k].cost, _MAX_MEMBERS * self.effort
                )
                chosen += [k] * max(round(wanted), 0 if members[k] else 1)
            tasks = [
                (
                    self._new_member(kinds[k].estimator),
                    data,
                    weight,
                    valid,
                    seed,
                    kinds[k].bootstrap,
                )
                for k, seed in zip(
                    chosen, rng.integers(2**63, size=len(chosen)).tolist(), strict=True
                )
            ]
            fitted = spread(fit_and_score, tasks, self.n_jobs, "CutsetEnsemble")
            for k, (member, scores) in zip(chosen, fitted, strict=True):
                members[k].append(member)
                sums[k] = np.logaddexp(sums[k], scores)
            sizes = np.array([len(own) for own in members])
            weights = stacking_weights(sums - np.log(sizes)[:, None], valid.weight)
        self.estimators_ = [self._bag(*pair) for pair in zip(kinds, members, strict=True)]
        self.weights_ = weights

    def _bag(self, kind: Recipe, members: list[Model]) -> Model:
        bag = Bagging(kind.estimator, len(members), bootstrap=kind.bootstrap, n_jobs=self.n_jobs)
        bag._encoding, bag.estimators_ = self._encoding, members
        bag.weights_ = np.full(len(members), 1 / len(members))
        return bag
