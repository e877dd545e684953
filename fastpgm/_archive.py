"""Writing model files. docs/model-files.md describes the format; `fastpgm.io.models` reads it."""

import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fastpgm._values import to_json

FORMAT_VERSION = 1
HEADER = "model.json"


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` in one step if the block ends well."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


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
        "family": model._family,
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
