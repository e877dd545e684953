"""Running work on all cores, or on a cluster, with progress and a prompt Ctrl-C."""

import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

import joblib

from fastpgm.core.cluster import active_backend, run_on_cluster
from fastpgm.core.progress import progress, silenced

T = TypeVar("T")

_task = threading.local()  # .run names the `parallel_map` call that this thread works for
_abandoned: set[str] = set()


def _in_task() -> bool:
    return getattr(_task, "run", None) is not None


@cache
def _n_cores() -> int:
    return int(joblib.cpu_count())


def n_threads(n_jobs: int | None) -> int:
    """Return how many threads to use: one inside a task, whose siblings fill the other cores."""
    if _in_task():
        return 1
    n_jobs = -1 if n_jobs is None else n_jobs
    return max(1, _n_cores() + 1 + n_jobs) if n_jobs < 0 else n_jobs


def checkpoint() -> None:
    """Stop a task whose caller has been interrupted. Call it between kernels."""
    if getattr(_task, "run", None) in _abandoned:
        raise KeyboardInterrupt


def _run_task(run: str, function: Callable[..., T], index: int, *arguments: Any) -> tuple[int, T]:
    outer, _task.run = getattr(_task, "run", None), run
    try:
        checkpoint()
        with silenced():
            return index, function(*arguments)
    finally:
        _task.run = outer


def parallel_unordered(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    serial: bool = False,
) -> Iterator[tuple[int, T]]:
    """Yield ``(i, function(*tasks[i]))`` as the tasks end, on threads or the joblib backend.

    Unless there is a cluster, `serial` tasks run in this thread, each free to use all cores.
    """
    cluster = None if _in_task() or not tasks else active_backend()
    if cluster is None and (_in_task() or serial or len(tasks) <= 1):
        for index, arguments in enumerate(tasks):
            checkpoint()
            yield index, function(*arguments)
        return
    run = uuid.uuid4().hex
    calls = [(run, function, index, *task) for index, task in enumerate(tasks)]
    if cluster is not None:
        yield from run_on_cluster(cluster, _run_task, calls)
        return
    parallel = joblib.Parallel(
        -1 if n_jobs is None else n_jobs, prefer="threads", return_as="generator_unordered"
    )
    try:
        yield from parallel(joblib.delayed(_run_task)(*call) for call in calls)
    except BaseException:
        _abandoned.add(run)
        raise


def parallel_map(
    function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], n_jobs: int | None, label: str
) -> list[T]:
    """Return ``[function(*task) for task in tasks]``, for coarse and picklable work."""
    tasks = list(tasks)
    results = {}
    with progress(label, len(tasks)) as bar:
        for index, result in parallel_unordered(function, tasks, n_jobs):
            results[index] = result
            bar.update()
    return [results[index] for index in range(len(tasks))]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="fastpgm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads


def in_blocks(work: Callable[[slice], object], size: int, block: int, n_jobs: int | None) -> None:
    """Call `work` on consecutive slices of ``range(size)``, on this machine's threads.

    This is for kernels that write into shared arrays. It costs microseconds, where joblib costs
    milliseconds. The slices do not depend on `n_jobs`, so neither does any result.
    """
    starts = iter(range(0, size, block))

    def take_blocks() -> None:
        for start in starts:
            checkpoint()
            work(slice(start, min(start + block, size)))

    n_helpers = min(n_threads(n_jobs), -(-size // block)) - 1
    if n_helpers < 1:
        take_blocks()
        return
    run = uuid.uuid4().hex
    helpers = [_pool().submit(_run_task, run, take_blocks, 0) for _ in range(n_helpers)]
    try:
        take_blocks()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        _abandoned.add(run)
        wait([helper for helper in helpers if not helper.cancel()])  # till their next checkpoint
        raise
