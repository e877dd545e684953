"""The Chow-Liu tree."""

from typing import Any

import numpy as np

from fastpgm.core.checks import check_choice, check_number
from fastpgm.core.display import Drawn
from fastpgm.core.training import TrainingSet
from fastpgm.cutset.grower import Grower, Grown, Settings
from fastpgm.cutset.model import TableModel
from fastpgm.cutset.packing import PackedSet

AUTO_SHRINKAGE = 2.0
MIN_ALPHA = 1e-12  # so that no probability underflows to zero


class ChowLiuTree(Drawn, TableModel):
    """The best tree-shaped Bayesian network over a discrete table (Chow and Liu, 1968).

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The weight of the prior, in rows. A number gives the smoothing of Di Mauro et al. (2015):
        the two options below then default to "marginal" and 0. "auto" is one row.
    prior : {"auto", "marginal", "uniform"}, default="auto"
        What those rows follow: the pair marginals of the whole training set, or the uniform
        distribution (Laplace smoothing; the choice when `alpha` is "auto").
    shrinkage : float or "auto", default="auto"
        Rows added to each conditional distribution, for each two categories of its column. They
        follow the column's own marginal, and so pull weak edges toward independence. It is 2 when
        `alpha` is "auto".
    handle_unknown : {"error", "missing"}, default="error"
        What to do with a category that was neither seen in training nor declared.
    random_state : int or numpy.random.Generator, default=0
        Used only to learn from missing cells.
    n_jobs : int, optional
        The number of threads; all cores by default. It never changes the result.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastpgm import ChowLiuTree
    >>> table = pd.DataFrame({"sky": ["sun", "rain"] * 50, "street": ["dry", "wet"] * 50})
    >>> tree = ChowLiuTree().fit(table)
    >>> tree.marginals(given={"street": "wet"})["sky"].round(2).to_dict()
    {'rain': 0.98, 'sun': 0.02}
    """

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        prior: str = "auto",
        shrinkage: float | str = "auto",
        handle_unknown: str = "error",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.prior = prior
        self.shrinkage = shrinkage
        self.handle_unknown = handle_unknown
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_params(self) -> None:
        super()._check_params()
        check_number("alpha", self.alpha, MIN_ALPHA, also=["auto"])
        check_choice("prior", self.prior, ["auto", "marginal", "uniform"])
        check_number("shrinkage", self.shrinkage, also=["auto"])

    def _learn(self, train: TrainingSet, rng: np.random.Generator, keep_pseudo: bool) -> Grown:
        auto = self.alpha == "auto"
        settings = Settings(
            1.0 if auto else float(self.alpha),
            ("uniform" if auto else "marginal") if self.prior == "auto" else self.prior,
            AUTO_SHRINKAGE * auto if self.shrinkage == "auto" else float(self.shrinkage),
        )
        packed = train.shared(PackedSet)
        return Grower(packed, train.weight, settings, keep_pseudo=keep_pseudo).run()
