"""What trees and networks share: each is a `Circuit`, and differs only in its learner."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastpgm.core.training import TrainingSet
from fastpgm.cutset import circuit, missing, storage
from fastpgm.cutset.base import TableModel
from fastpgm.cutset.grower import Grown
from fastpgm.cutset.packing import PackedSet, observation_weight
from fastpgm.kernels.tables.inference import Circuit, Evidence

_MODEL_COST = 1000  # in table entries: what even the smallest model costs to load and to ask
_STRUCTURE_ROUNDS = 3  # of stochastic EM with the model's own learner


class CircuitModel(TableModel):
    """A model that is one circuit."""

    _circuit: Circuit
    _exact_mode = True

    @property
    def _validates(self) -> bool:
        """Whether `_learn` uses validation rows."""
        return False

    @property
    def _penalises(self) -> bool:
        """Whether edges and splits pay for their parameters."""
        return False

    @abstractmethod
    def _learn(self, train: TrainingSet, rng: np.random.Generator, keep_pseudo: bool) -> Grown:
        """Learn from complete rows, and perhaps keep the pseudo-counts, which EM needs."""

    def _relearn(self, train: TrainingSet, rng: np.random.Generator) -> Grown:
        """Learn again, keeping whatever a mixture's M step keeps."""
        return self._learn(train, rng, False)

    def _fit(self, train: TrainingSet, rng: np.random.Generator) -> None:
        incomplete, valid = missing.has_missing(train), train.valid
        fills_valid = self._validates and missing.has_missing(valid)
        if not incomplete and not fills_valid:
            self._circuit = self._learn(train, rng, False).circuit
            return
        used = train.compact()
        rows = TrainingSet(train.encoding, used.codes, used.weight)
        unit = observation_weight(used.weight, used.whole.weight) if self._penalises else 0.0
        net = missing.first_guess(rows, self.n_jobs, unit)
        for _ in range(_STRUCTURE_ROUNDS):
            if valid and fills_valid:
                used = used.validated_by(missing.filled(net, valid, rng, self.n_jobs))
            grown = self._learn(missing.filled(net, used, rng, self.n_jobs), rng, True)
            net = grown.circuit
        self._circuit = missing.fit_em(grown, rows, self.n_jobs)[0] if incomplete else net

    def _refit(self, train: TrainingSet, rng: np.random.Generator) -> None:
        if missing.has_missing(train):
            train = missing.filled(self._circuit, train.compact(), rng, self.n_jobs)
        self._circuit = self._relearn(train, rng).circuit

    @property
    def _query_cost(self) -> float:
        return _MODEL_COST + circuit.n_clique_entries(self._circuit)

    def _infer(
        self, evidence: Evidence, log_weight: float, log_joint: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        return circuit.infer(self._circuit, evidence, log_weight, log_joint)

    def _complete(
        self, evidence: Evidence, rng: np.random.Generator | None, n_jobs: int | None
    ) -> np.ndarray:
        return circuit.complete(self._circuit, evidence, rng, n_jobs)

    def _log_prob_of(self, rows: TrainingSet) -> np.ndarray:
        net = self._circuit
        if (
            len(net.split) > 1
            or missing.has_missing(rows)
            or circuit.table_sizes(net, net.parents).max() > 256
        ):
            return self._log_prob(rows.codes)
        return circuit.log_prob_by_column(net, rows.shared(PackedSet))

    def _arrays(self) -> dict[str, np.ndarray]:
        return storage.to_arrays(self._circuit)

    def _restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._circuit = storage.from_arrays(arrays, self._encoding.n_values)

    def _outline(self, max_depth: int) -> dict[str, Any]:
        """Describe the structure in the user's labels, for drawing."""
        net, labels = self._circuit, self._columns.labels
        n_or_nodes = (net.split >= 0).astype(int)
        for node in np.flatnonzero(n_or_nodes)[::-1]:
            n_or_nodes[node] += n_or_nodes[net.child[node] :][: net.n_values[net.split[node]]].sum()
        root: dict[str, Any] = {}
        pending = [(root, 0, 0)]
        for entry, node, depth in pending:
            column = net.split[node]
            if column < 0:
                start = net.first_factor[node]
                factors = range(start, start + len(labels) - depth)
                entry["columns"] = [labels[net.column[f]] for f in factors]
                entry["edges"] = [
                    (labels[u], labels[net.column[f]])
                    for f in factors
                    for u in net.parents[f]
                    if u >= 0
                ]
            elif depth >= max_depth:
                entry["n_or_nodes"] = int(n_or_nodes[node])
            else:
                entry["column"], entry["branches"] = labels[column], []
                for child, value in enumerate(self._columns.categories[column], net.child[node]):
                    entry["branches"].append((value, float(np.exp(net.log_weight[child])), {}))
                    pending.append((entry["branches"][-1][2], child, depth + 1))
        return root
