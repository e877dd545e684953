"""The papers' experiments: seeded functions that return tidy DataFrames and draw nothing."""

from fastpgm.experiments.cells import Cells
from fastpgm.experiments.elections import (
    election_tree,
    held_out_ballots,
    meath_blocs,
    meath_likelihoods,
    meath_stability,
)
from fastpgm.experiments.riffle_simulations import (
    refinement_gain,
    samples_needed,
    simulated_likelihoods,
    structure_recovery,
)

__all__ = [
    "Cells",
    "election_tree",
    "held_out_ballots",
    "meath_blocs",
    "meath_likelihoods",
    "meath_stability",
    "refinement_gain",
    "samples_needed",
    "simulated_likelihoods",
    "structure_recovery",
]
