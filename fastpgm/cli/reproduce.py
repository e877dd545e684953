"""`fastpgm reproduce`: the papers' figures and tables."""

import argparse
import difflib
import fnmatch
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib

from fastpgm.cli.common import add_jobs, add_out, make_folder, save_picture, tell
from fastpgm.persistence.files import replacing
from fastpgm.results.entry import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="results, or patterns such as 'figure-3*'"
    )
    parser.add_argument("--list", action="store_true", help="name the results, and stop")
    parser.add_argument("--quick", action="store_true", help="use small sizes, for a first look")
    add_out(parser)
    add_jobs(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def all_results() -> list[Result]:
    """Return every figure and table."""
    from fastpgm.results import rankings, tables  # these import Matplotlib

    return [*rankings.RESULTS, *tables.RESULTS]


def _choose(patterns: list[str]) -> list[Result]:
    results = {result.name: result for result in all_results()}
    chosen = []
    for pattern in patterns or ["*"]:
        if not (names := fnmatch.filter(results, pattern.lower())):
            close = difflib.get_close_matches(pattern, results)
            hint = f"did you mean {' or '.join(close)}? " if close else ""
            tell(f"error: there is no result {pattern!r}; {hint}--list names them all")
            raise SystemExit(2)
        chosen += names
    return [results[name] for name in dict.fromkeys(chosen)]


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask", client=client):
        yield


def _make(result: Result, folder: Path, quick: bool, n_jobs: int | None) -> None:
    from fastpgm.experiments import Cells

    start = time.perf_counter()
    sizes = {**result.full, **(result.quick if quick else {})}
    frame = result.run(cells=Cells(folder / ".cells", n_jobs), **sizes)
    with replacing(folder / f"{result.name}.csv") as scratch:
        frame.to_csv(scratch, index=False, lineterminator="\n")
    title = result.description + (" (quick run)" if quick and result.quick else "")
    save_picture(result.draw(frame), folder / f"{result.name}.png", title)
    print(f"  wrote {folder / result.name}.png and .csv in {time.perf_counter() - start:.1f} s")


def run(arguments: argparse.Namespace) -> int:
    """Write the papers' figures and tables, each as a PNG and a CSV."""
    from fastpgm.datasets import DataUnavailableError

    results = _choose(arguments.names)
    if arguments.list:
        width = max(len(result.name) for result in results)
        print("\n".join(f"{result.name:{width}}  {result.description}" for result in results))
        return 0
    folder = make_folder(arguments.out)
    skipped, failed = {}, []
    with _cluster(arguments.scheduler):
        for number, result in enumerate(results, 1):
            print(f"[{number}/{len(results)}] {result.name}: {result.description}")
            try:
                _make(result, folder, arguments.quick, arguments.jobs)
            except DataUnavailableError as error:
                print("  skipped: its data is not available")
                skipped[result.name] = error
            except KeyboardInterrupt:
                tell(f"finished work is kept in {folder / '.cells'}; the same command resumes")
                raise
            except OSError:  # a full disk or a lost cluster would fail the others too
                raise
            except Exception:
                tell(f"{result.name} failed:\n{traceback.format_exc()}")
                failed.append(result.name)
    if skipped:
        tell(f"skipped for lack of data: {', '.join(skipped)}\n{next(iter(skipped.values()))}")
    if failed:
        tell(f"error: failed: {', '.join(failed)}")
    return int(bool(failed or (skipped and arguments.names)))
