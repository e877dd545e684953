"""Reading model files."""

import json
import math
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fastpgm._archive import FORMAT_VERSION, HEADER
from fastpgm._base import Encoding, Model
from fastpgm._checks import require
from fastpgm._values import from_json
from fastpgm.cutset.encoding import Columns
from fastpgm.cutset.network import CutsetNetwork
from fastpgm.cutset.thin import ThinNetwork
from fastpgm.cutset.tree import ChowLiuTree
from fastpgm.ensemble.bagging import Bagging
from fastpgm.ensemble.base import Ensemble
from fastpgm.ensemble.cutset import CutsetEnsemble
from fastpgm.ensemble.mixture import Mixture
from fastpgm.ensemble.riffle import RiffleEnsemble
from fastpgm.ensemble.stacking import Stacking
from fastpgm.rankings.encoding import Items
from fastpgm.rankings.hierarchy import Hierarchy
from fastpgm.rankings.plackett_luce import PlackettLuce
from fastpgm.rankings.riffle import RiffleModel

# Files hold these names, so a class that is renamed must stay here under its old one.
_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(ChowLiuTree, CutsetNetwork, ThinNetwork, RiffleModel, PlackettLuce, Hierarchy),
        *(Bagging, Mixture, Stacking, CutsetEnsemble, RiffleEnsemble),
    )
}
_ENCODINGS: dict[str, Any] = {"table": Columns, "rankings": Items}
_MAX_BYTES = 2**35  # unpacked


class _NewerFileError(ValueError):
    pass


def _read_array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    """Read an array, allocating no more than the file really holds."""
    with archive.open(f"{number:d}.npy") as file:
        require(np.lib.format.read_magic(file) == (1, 0), f"array {number} has an unknown layout")
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        require(dtype.kind in "biuf", f"array {number} does not hold numbers")
        content = file.read()  # reaching the end checks the CRC
    require(len(content) == math.prod(shape) * dtype.itemsize, f"array {number} has the wrong size")
    array = np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="), order="C")


def _read_model(archive: zipfile.ZipFile, entry: dict[str, Any], encoding: Encoding) -> Model:
    model = from_json(entry["estimator"], _CLASSES)
    require(isinstance(model, Model), "an entry is not a model")
    model._check_all_params()
    name = type(model).__name__
    require(model._family == encoding.family, f"a {name} is among {encoding.family} models")
    require(isinstance(model, Ensemble) == bool(entry["members"]), f"a {name}'s members are amiss")
    model._encoding = encoding
    if entry["members"]:
        model.estimators_ = [_read_model(archive, part, encoding) for part in entry["members"]]
    model._restore({key: _read_array(archive, number) for key, number in entry["arrays"].items()})
    return model


def load(path: str | PathLike[str]) -> Any:
    """Open a model that `save` wrote, in this release or any earlier one.

    No code in the file is run, and every shape and index is checked.

    Parameters
    ----------
    path : path-like

    Returns
    -------
    model
        Fitted, with the same class, parameters, labels and scores.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a newer release.
    """
    with Path(path).expanduser().open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            size = sum(part.file_size for part in archive.infolist())
            require(size <= _MAX_BYTES, f"it unpacks to {size:,} bytes")
            header = json.loads(archive.read(HEADER))
            require(header["format"] == "fastpgm", "it is in another format")
            if header["version"] > FORMAT_VERSION:
                raise _NewerFileError(
                    f"{path} is in format version {header['version']}, and this release reads up "
                    f"to version {FORMAT_VERSION}; upgrade fastpgm"
                )
            require(header["version"] == FORMAT_VERSION, "its version is not valid")
            encoding = _ENCODINGS[header["family"]](**from_json(header["encoding"], {}))
            return _read_model(archive, header["model"], encoding)
        except (_NewerFileError, MemoryError):
            raise
        except Exception as error:  # zip, JSON and NumPy each fail in many ways of their own
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(f"{path} is damaged, or is not a fastpgm model: {cause}") from error
