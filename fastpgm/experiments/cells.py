"""Running an experiment in pieces that outlive an interruption."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fastpgm._version import __version__
from fastpgm.core.parallel import parallel_unordered
from fastpgm.core.progress import progress
from fastpgm.persistence.files import replacing
from fastpgm.persistence.values import from_json, to_json

Table = list[dict[str, Any]]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _source_digest(package: Path) -> str:
    """Return a digest of every file that a result can depend on."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*")):
        name = path.relative_to(package)
        if path.suffix in (".py", ".csv", ".txt") and name.parts[0] not in ("cli", "plotting"):
            digest.update(name.as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


# Taken on import, so that it describes the code that runs even if the files change later.
_SOURCE = _source_digest(Path(__file__).parent.parent)


def _compute(function: Callable[..., Table], settings: Mapping[str, Any], source: str) -> str:
    """Return a cell's rows as JSON, so that a fresh cell and a kept one are read alike."""
    if source != _SOURCE:
        raise RuntimeError("a worker has another version of fastpgm; install the same on all")
    return json.dumps(to_json(list(function(**settings))))


class Cells:
    """Runs the independent pieces of an experiment, and keeps those that finish.

    Parameters
    ----------
    folder : path-like, optional
        Where finished cells are kept. A cell is reused only for the same function, settings,
        version and source of fastpgm. Without a folder nothing is kept.
    n_jobs : int, optional
        How many cells run at once; all cores by default.

    Examples
    --------
    >>> def square(x):
    ...     return [{"x": x, "square": x * x}]
    >>> Cells().run(square, [{"x": 2}, {"x": 3}], "squares")
       x  square
    0  2       4
    1  3       9
    """

    def __init__(self, folder: str | PathLike[str] | None = None, n_jobs: int | None = None):
        self.folder = None if folder is None else Path(folder).expanduser()
        self.n_jobs = n_jobs

    def run(
        self,
        function: Callable[..., Table],
        settings: Sequence[Mapping[str, Any]],
        label: str,
        *,
        serial: bool = False,
    ) -> pd.DataFrame:
        """Call a function once for each set of arguments, and join the rows that it returns.

        Parameters
        ----------
        function : callable
            A module-level function that returns a list of rows, each a dict. Its result must
            depend on its arguments alone.
        settings : list of dict
            The keyword arguments of each call: numbers, strings, and lists or dicts of them.
        label : str
            Names the progress bar.
        serial : bool, default False
            Run one cell at a time, free to use all cores itself: for timings and large fits.
            On a cluster the cells are spread all the same.

        Returns
        -------
        DataFrame
            The rows, in the order of `settings`.
        """
        keys = [self._key(function, arguments) for arguments in settings]
        if self.folder is not None:
            if "<" in function.__qualname__:  # two of these can share a name
                raise ValueError(f"only a module-level function's cells can be kept: {function}")
            self.folder.mkdir(parents=True, exist_ok=True)
        texts = {key: text for key in keys if (text := self._read(key)) is not None}
        todo = {key: each for key, each in zip(keys, settings, strict=True) if key not in texts}
        tasks = [(function, arguments, _SOURCE) for arguments in todo.values()]
        waiting = list(todo)
        with progress(label, len(texts) + len(tasks), delay=0.2, done=len(texts)) as bar:
            for index, text in parallel_unordered(_compute, tasks, self.n_jobs, serial=serial):
                self._write(waiting[index], text)
                texts[waiting[index]] = text
                bar.update()
        return pd.DataFrame([row for key in keys for row in from_json(json.loads(texts[key]))])

    @staticmethod
    def _key(function: Callable[..., Table], settings: Mapping[str, Any]) -> str:
        name = f"{function.__module__}.{function.__qualname__}"
        return _digest(json.dumps([name, to_json(sorted(settings.items())), __version__, _SOURCE]))

    def _read(self, key: str) -> str | None:
        """Return a kept cell, or None if it is absent or damaged."""
        if self.folder is None:
            return None
        try:
            check, _, text = (self.folder / key).read_text("ascii").partition("\n")
        except (OSError, UnicodeError):
            return None
        return text if check == _digest(key + text) else None

    def _write(self, key: str, text: str) -> None:
        if self.folder is not None:
            with replacing(self.folder / key) as scratch:
                scratch.write_text(f"{_digest(key + text)}\n{text}", "ascii")
