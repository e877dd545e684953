"""Small models of each class. ``python tests/saved_models.py`` saves those not yet on disk.

A saved file is never replaced: it stands for the release that wrote it.
"""

import json
from pathlib import Path

import pandas as pd

import fastpgm as fp
from fastpgm.persistence.migrations import FORMAT_VERSION

FOLDER = Path(__file__).parent / "data" / "models"
TABLE = pd.DataFrame(
    [
        ["ab"[i % 2], bool(i // 2 % 2), 10 * ((i + i // 2) % 2), [0.5, 2.5, None][i % 7 % 3]]
        for i in range(120)
    ],
    columns=["letter", "flag", 3, "stars"],
)
BALLOTS = fp.Rankings.from_orders(
    [["a", 2, "c", "d"], [2, "a", "d", "c"], ["c", "d", "a", 2], ["d", "c"], ["a"]] * 20
)
MODELS = {
    "ChowLiuTree": fp.ChowLiuTree(),
    "CutsetNetwork": fp.CutsetNetwork(alpha=[1, 2.5]),
    "CutsetEnsemble": fp.CutsetEnsemble(0.001),
    "LatentMixture": fp.LatentMixture(64, max_iter=20),
    "Bagging": fp.Bagging(fp.CutsetNetwork(), 2),
    "Mixture": fp.Mixture(fp.ChowLiuTree(), 2),
    "Stacking": fp.Stacking([fp.PlackettLuce(), fp.RiffleModel()]),
    "RiffleModel": fp.RiffleModel(max_leaf_size=2, factor="table"),
    "RiffleModel-markov": fp.RiffleModel(
        factor="markov", hierarchy=fp.Hierarchy.from_nested(({"a", 2}, {"c", "d"}))
    ),
    "PlackettLuce": fp.PlackettLuce(),
    "RiffleEnsemble": fp.RiffleEnsemble(n_mixtures=1, n_types=2),
    "StoppingModel": fp.StoppingModel(fp.PlackettLuce(), random_state=0),
    "VoterTypes": fp.VoterTypes(2, random_state=0),
}


def data_for(model):
    return TABLE if hasattr(model, "impute") else BALLOTS


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, model in MODELS.items():
        path = FOLDER / f"v{FORMAT_VERSION}-{name}.fastpgm"
        if not path.exists():
            model.fit(data_for(model)).save(path)
            scores = model.score_samples(data_for(model)[:8]).tolist()
            path.with_suffix(".json").write_text(json.dumps(scores) + "\n")
