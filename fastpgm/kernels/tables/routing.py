"""Sending a batch of rows down a network's OR nodes."""

from typing import NamedTuple

import numpy as np

from fastpgm.kernels.jit import compact, lean_kernel
from fastpgm.kernels.tables.inference import Circuit, Evidence

# A row at a node. If it came by a branch that contradicts a wanted cell, `swapped` is that value.
ARRIVAL = np.dtype([("row", np.int32), ("swapped", np.int32), ("log_mass", np.float64)])
SPAN = np.dtype([(name, np.int64) for name in ("start", "stop", "up", "depth")])


class Routes(NamedTuple):
    """Which rows reach which nodes."""

    arrivals: np.ndarray  # ARRIVALs, node after node; at most rows times nodes
    spans: np.ndarray  # [node]: a SPAN of the arrivals, and the node above


@lean_kernel
def route(net: Circuit, evidence: Evidence, routes: Routes) -> None:
    """Fill `routes`."""
    compact()
    arrivals, spans, n = routes.arrivals, routes.spans, len(evidence.codes)
    for r in range(n):
        arrivals[r].row, arrivals[r].swapped, arrivals[r].log_mass = r, -1, 0.0
    spans[0].start, spans[0].stop, spans[0].up, spans[0].depth = 0, n, -1, 0
    for node, j in enumerate(net.split):
        for value in range(net.n_values[j] if j >= 0 else 0):
            child, line = net.child[node] + value, evidence.starts[j] + value
            log_likelihood, span = np.log(evidence.likelihood[line]), spans[child]
            span.start, span.up, span.depth = n, node, spans[node].depth + 1
            for old in arrivals[spans[node].start : spans[node].stop]:
                code, new = evidence.codes[old.row, j], arrivals[n]
                new.row, new.swapped = old.row, old.swapped
                new.log_mass = old.log_mass + net.log_weight[child]
                if code < 0:
                    new.log_mass += log_likelihood
                    n += log_likelihood > -np.inf
                elif code == value:
                    n += 1
                elif evidence.wanted.size and old.swapped < 0 and evidence.wanted[old.row, j]:
                    new.swapped = line
                    n += 1
            span.stop = n
