"""Progress bars."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_silent = ContextVar("silent", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    """Show no bars from this thread: a task leaves the reporting to its caller."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


class _Bar(tqdm):
    monitor_interval = 0  # no watcher thread to outlive the bar


def progress(label: str, total: float | None = None, delay: float = 2.0, done: int = 0) -> Any:
    """Return a progress bar that appears once the work has lasted `delay` seconds."""
    return _Bar(
        desc=label, total=total, initial=done, delay=delay, leave=False, disable=_silent.get()
    )
