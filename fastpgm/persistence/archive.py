"""A fitted model as a zip of one JSON header and plain arrays."""

import json
import math
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fastpgm.persistence import registry
from fastpgm.persistence.arrays import require
from fastpgm.persistence.files import replacing
from fastpgm.persistence.values import from_json, to_json

FORMAT_VERSION = 1
HEADER = "model.json"
_MAX_BYTES = 2**35  # unpacked


def _describe(model: Any, arrays: list[np.ndarray]) -> dict[str, Any]:
    """Return a model's entry in the header, and append its arrays to `arrays`."""
    own = model._arrays()
    numbers = {name: len(arrays) + i for i, name in enumerate(own)}
    arrays.extend(own.values())
    members = [_describe(member, arrays) for member in getattr(model, "estimators_", [])]
    return {"estimator": to_json(model), "arrays": numbers, "members": members}


def write_model(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model as a zip of one JSON header and plain arrays."""
    arrays: list[np.ndarray] = []
    header = {
        "format": "fastpgm",
        "version": FORMAT_VERSION,
        "family": model._family.name,
        "encoding": to_json(model._encoding.describe()),
        "model": _describe(model, arrays),
    }
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(HEADER, "w") as file:
            file.write(json.dumps(header, allow_nan=False).encode())
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, version=(1, 0), allow_pickle=False)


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


def _read_model(archive: zipfile.ZipFile, entry: dict[str, Any], encoding: Any) -> Any:
    model = from_json(entry["estimator"])
    model._check_all_params()
    name = type(model).__name__
    require(isinstance(encoding, model._family.encoding), f"a {name} is in another family's file")
    require(model._has_members == bool(entry["members"]), f"a {name}'s members are amiss")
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
            encoding = registry.ENCODINGS[header["family"]](**from_json(header["encoding"]))
            return _read_model(archive, header["model"], encoding)
        except (_NewerFileError, MemoryError):
            raise
        except Exception as error:  # zip, JSON and NumPy each fail in many ways of their own
            cause = error if isinstance(error, ValueError) else repr(error)
            raise ValueError(f"{path} is damaged, or is not a fastpgm model: {cause}") from error
