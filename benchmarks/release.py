"""Running the same jobs on this code and on the release, each in a process of its own.

A job is a generator of `Measure`s, at the top level of a module that either side can import.
It fits its own models, so each side is judged on what its users would get.
"""

import importlib
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.common import Measure, timed

COMMIT = "53770d726d546cef40932e5e857ec28ebff64d41"
ROOT = Path(__file__).parent.parent
TIME_LIMIT = 60  # seconds, for work that is timed by `limited`

Job = Callable[[], Iterator[Measure]]


class _TimeUp(KeyboardInterrupt):
    """Stops a fit and its threads, as Ctrl-C does."""


def limited(work: Callable[[], Any]) -> tuple[float, Any]:
    """Time one call, and return its result too. Past the limit, stop it: (infinity, None)."""

    def stop(*_: Any) -> None:
        raise _TimeUp

    previous = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, TIME_LIMIT)
    try:
        return timed(work, 1)
    except _TimeUp:
        return math.inf, None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _run(job: Job, side: Path | str) -> list[Measure]:
    """Run a job on the fastpgm in the folder `side`, which ``-m`` puts first on the path."""
    command = [sys.executable, "-m", __name__, job.__module__, job.__name__]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    output = subprocess.check_output(command, cwd=side, env=environment)
    return [Measure(*fields) for fields in json.loads(output)]


@contextmanager
def unpacked() -> Iterator[str]:
    """Give a folder that holds the release's package."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT, "fastpgm"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield folder


def compare(jobs: Iterable[Job]) -> Iterator[tuple[Measure, Measure]]:
    """Yield each measure of this code beside the release's."""
    with unpacked() as release:
        for job in jobs:
            print(f"measuring {job.__name__}, here and in the release", file=sys.stderr)
            yield from zip(_run(job, ROOT), _run(job, release), strict=True)


if __name__ == "__main__":
    print(json.dumps(list(getattr(importlib.import_module(sys.argv[1]), sys.argv[2])())))
