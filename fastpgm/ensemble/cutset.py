"""The ready-made ensemble for tables."""

from typing import Any

import numpy as np

from fastpgm.core.checks import check_number
from fastpgm.core.model import Model
from fastpgm.core.parallel import parallel_map
from fastpgm.core.training import TrainingSet
from fastpgm.cutset.missing import has_missing
from fastpgm.cutset.network import CutsetNetwork
from fastpgm.ensemble.bagging import Bagging
from fastpgm.ensemble.base import Ensemble
from fastpgm.ensemble.recipes import Recipe, budget, choose_shrinkage, recipes
from fastpgm.ensemble.stacking import fit_and_score, stacking_weights

_MAX_EFFORT = 1000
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
        check_number("effort", self.effort, 0, _MAX_EFFORT, strict=True)
        self._template._check_params()

    def _fit(self, train: TrainingSet, rng: np.random.Generator) -> None:
        # The members learn from completed tables, drawn from one network that EM has fitted.
        filler = self._template._spawn(self._encoding)
        if has_missing(train) or has_missing(train.valid):
            filler._fit(train, rng)

        def completed(rows: TrainingSet) -> TrainingSet:
            return rows.recoded(filler._draw(rows.codes, rng)) if has_missing(rows) else rows

        rest, valid = train.split(rng)
        valid = completed(valid)
        self._race([completed(rest).validated_by(valid) for _ in _ROUNDS], valid, rng)
        if train.valid is None:
            self._refit(completed(train).validated_by(valid), rng)

    def _race(
        self, tables: list[TrainingSet], valid: TrainingSet, rng: np.random.Generator
    ) -> None:
        """Spend the budget in rounds, each shared out by the stacking weights so far."""
        n_values, weight = self._encoding.n_values, tables[0].weight
        width = len(n_values) if self._encoding.binary else int(n_values.sum())
        shape = int(np.count_nonzero(weight)), width
        allowed = self.effort * budget(*shape)
        kinds = recipes(*shape, float(weight.sum()), choose_shrinkage(tables[0], valid))
        max_cost = max(allowed / 8, min(kind.cost for kind in kinds))
        kinds = [kind for kind in kinds if kind.cost <= max_cost]
        members: list[list[Model]] = [[] for _ in kinds]
        sums = np.full((len(kinds), len(valid.weight)), -np.inf)
        weights = np.full(len(kinds), 1 / len(kinds))
        for train, part in zip(tables, _ROUNDS, strict=True):
            chosen = []
            for k in np.argsort([-kind.cost for kind in kinds]):  # long tasks first
                wanted = min(
                    allowed * part * weights[k] / kinds[k].cost, _MAX_MEMBERS * self.effort
                )
                chosen += [k] * max(round(wanted), 0 if members[k] else 1)
            tasks = [
                (self._new_member(kinds[k].estimator), train, seed, kinds[k].bootstrap)
                for k, seed in zip(
                    chosen, rng.integers(2**63, size=len(chosen)).tolist(), strict=True
                )
            ]
            fitted = parallel_map(fit_and_score, tasks, self.n_jobs, "CutsetEnsemble")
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
