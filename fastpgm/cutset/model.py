"""What the single table models share: each is a `Circuit`, and differs only in its learner."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastpgm._base import Data, Rows
from fastpgm._checks import check_choice
from fastpgm.cutset import circuit, gaps, storage
from fastpgm.cutset.clusters import naive_bayes_clusters
from fastpgm.cutset.encoding import Columns
from fastpgm.cutset.grower import Grown
from fastpgm.cutset.packing import PackedSet
from fastpgm.cutset.queries import TableQueries
from fastpgm.kernels.inference import Circuit

_STRUCTURE_ROUNDS = 3  # of stochastic EM with the model's own learner


class TableModel(TableQueries):
    """A model of a discrete table."""

    _family = "table"
    _circuit: Circuit
    handle_unknown: str

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.categorical = accepted.string = accepted.sparse = accepted.allow_nan = True
        return tags

    def _check_params(self) -> None:
        check_choice("handle_unknown", self.handle_unknown, ["error", "missing"])

    def _learn_encoding(self, X: Any, X_val: Any) -> tuple[Columns, np.ndarray]:
        return Columns.learn(X, X_val)

    @abstractmethod
    def _learn(
        self, data: Data, weight: np.ndarray, valid: Rows | None, rng: np.random.Generator
    ) -> Grown:
        """Learn from rows without gaps. `pseudo` is wanted if ``data.cache`` says "filled"."""

    def _relearn(self, data: Data, weight: np.ndarray, rng: np.random.Generator) -> Grown:
        """Learn again, keeping whatever a mixture's M step keeps."""
        return self._learn(data, weight, None, rng)

    def _filled(
        self, net: Circuit, data: Data, weight: np.ndarray, rng: np.random.Generator
    ) -> tuple[Data, np.ndarray]:
        """Return the rows that have weight, with their gaps drawn from `net`, and that weight."""
        used = weight > 0
        rows = gaps.filled(net, Rows(data.codes[used], data.weight[used]), rng, self.n_jobs)
        return Data(self._encoding, *rows, {"filled": True}), weight[used]

    def _fit(
        self, data: Data, weight: np.ndarray, valid: Rows | None, rng: np.random.Generator
    ) -> None:
        valid_gaps = valid is not None and self._validates and valid.codes.min() < 0
        if not gaps.has_gaps(data) and not valid_gaps:
            self._circuit = self._learn(data, weight, valid, rng).circuit
            return
        rows = Rows(data.codes[weight > 0], weight[weight > 0])
        net = gaps.first_guess(self._encoding, rows, self.n_jobs)
        for _ in range(_STRUCTURE_ROUNDS):
            checks = gaps.filled(net, valid, rng, self.n_jobs) if valid and valid_gaps else valid
            grown = self._learn(*self._filled(net, data, weight, rng), checks, rng)
            net = grown.circuit
        self._circuit = gaps.polish(grown, rows, self.n_jobs)[0] if gaps.has_gaps(data) else net

    @property
    def _validates(self) -> bool:
        """Whether `_learn` uses validation rows."""
        return False

    def _update(
        self, data: Data, weight: np.ndarray, valid: Rows | None, rng: np.random.Generator
    ) -> None:
        if gaps.has_gaps(data):
            data, weight = self._filled(self._circuit, data, weight, rng)
        self._circuit = self._relearn(data, weight, rng).circuit

    def _clusters(
        self, data: Data, weight: np.ndarray, n_clusters: int, rng: np.random.Generator
    ) -> np.ndarray:
        if gaps.has_gaps(data):
            rows = Rows(data.codes, data.weight)
            tree = gaps.first_guess(data.encoding, rows, self.n_jobs)
            data = Data(data.encoding, *gaps.filled(tree, rows, rng, self.n_jobs))
        return naive_bayes_clusters(data, weight, n_clusters, rng)

    def _log_evidence(self, codes: np.ndarray) -> np.ndarray:
        return circuit.log_evidence(self._circuit, codes, self.n_jobs)

    def _log_evidence_of(self, data: Data) -> np.ndarray:
        net = self._circuit
        if (
            len(net.split) > 1
            or gaps.has_gaps(data)
            or circuit.table_sizes(net, net.parents).max() > 256
        ):
            return self._log_evidence(data.codes)
        return circuit.log_evidence_by_column(net, PackedSet.of(data))

    def _conditional(self, query: Any, codes: np.ndarray) -> np.ndarray:
        return circuit.marginals(self._circuit, codes, self.n_jobs)

    def _draw(self, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return circuit.complete(self._circuit, codes, rng, self.n_jobs)

    def _most_probable(self, codes: np.ndarray) -> np.ndarray:
        return circuit.complete(self._circuit, codes, None, self.n_jobs)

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
