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


def _choose(patterns: list[str], results: list[str]) -> list[str]:
    chosen = []
    for pattern in patterns or ["*"]:
        if not (names := fnmatch.filter(results, pattern.lower())):
            close = difflib.get_close_matches(pattern, results)
            hint = f"did you mean {' or '.join(close)}? " if close else ""
            tell(f"error: there is no result {pattern!r}; {hint}--list names them all")
            raise SystemExit(2)
        chosen += names
    return list(dict.fromkeys(chosen))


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


def _make(name: str, folder: Path, quick: bool, n_jobs: int | None) -> None:
    from fastpgm.experiments import Cells
    from fastpgm.results.catalogue import ENTRIES, TITLES

    start, result = time.perf_counter(), ENTRIES[name]
    sizes = result.quick if quick else {}
    frame = result.run(cells=Cells(folder / ".cells", n_jobs), **sizes)
    with replacing(folder / f"{name}.csv") as scratch:
        frame.to_csv(scratch, index=False, lineterminator="\n")
    title = TITLES[name] + (" (quick run)" if quick and result.quick else "")
    save_picture(result.draw(frame), folder / f"{name}.png", title)
    print(f"  wrote {folder / name}.png and .csv in {time.perf_counter() - start:.1f} s")


def run(arguments: argparse.Namespace) -> int:
    """Write the papers' figures and tables, each as a PNG and a CSV."""
    from fastpgm.datasets import DataUnavailableError
    from fastpgm.results.catalogue import TITLES  # imports Matplotlib

    results = _choose(arguments.names, list(TITLES))
    if arguments.list:
        width = max(map(len, results))
        print("\n".join(f"{name:{width}}  {TITLES[name]}" for name in results))
        return 0
    folder = make_folder(arguments.out)
    skipped, failed = {}, []
    with _cluster(arguments.scheduler):
        for number, name in enumerate(results, 1):
            print(f"[{number}/{len(results)}] {name}: {TITLES[name]}")
            try:
                _make(name, folder, arguments.quick, arguments.jobs)
            except DataUnavailableError as error:
                print("  skipped: its data is not available")
                skipped[name] = error
            except KeyboardInterrupt:
                tell(f"finished work is kept in {folder / '.cells'}; the same command resumes")
                raise
            except OSError:  # a full disk or a lost cluster would fail the others too
                raise
            except Exception:
                tell(f"{name} failed:\n{traceback.format_exc()}")
                failed.append(name)
    if skipped:
        tell(f"skipped for lack of data: {', '.join(skipped)}\n{next(iter(skipped.values()))}")
    if failed:
        tell(f"error: failed: {', '.join(failed)}")
    return int(bool(failed or (skipped and arguments.names)))
