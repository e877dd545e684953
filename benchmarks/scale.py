"""Time and peak memory of large fits, and the wait on first use. Each runs in its own process."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import fastpgm as fp

ROOT = Path(__file__).parent.parent
MOMENTS = 0.05, 0.2, 0.5, 1, 2, 4, 8  # seconds into a fit at which to press Ctrl-C


def dense_table(n_rows: int) -> Any:
    """Draw rows from a network fitted to baudio, so that they have structure to find."""
    return fp.CutsetNetwork().fit(fp.datasets.load_debd("baudio")[0]).sample(n_rows, random_state=0)


def sparse_table(n_rows: int) -> Any:
    """Draw 2,000 columns, 2% of them set, from 20 topics."""
    rng = np.random.default_rng(0)
    topics = rng.gamma(0.3, 0.02 / 0.3, (20, 2000))
    return sparse.vstack([sparse.csr_array(rng.random((n_rows // 20, 2000)) < p) for p in topics])


def rankings(n_items: int) -> Callable[[int], Any]:
    return lambda n_rows: fp.simulate_rankings(n_items, 4, n_rows)[0]


CASES = {
    "`CutsetNetwork()`, 100 binary columns": (fp.CutsetNetwork, dense_table, 10**6),
    "`CutsetNetwork()`, 2,000 sparse columns": (fp.CutsetNetwork, sparse_table, 20_000),
    "`RiffleModel()`, 16 items": (fp.RiffleModel, rankings(16), 10**6),
    "`RiffleModel()`, 100 items": (fp.RiffleModel, rankings(100), 10_000),
}


def _python(*arguments: str, **options: Any) -> subprocess.Popen[str]:
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, **options)


def _finish(process: subprocess.Popen[str]) -> str:
    output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"{process.args!r} failed")
    return output


def scale() -> list[list[str]]:
    """Run each case at a tenth of its size and in full. The memory includes Python and the data."""
    table = []
    for name, (_, _, n_rows) in CASES.items():
        sizes = n_rows // 10, n_rows
        runs = [json.loads(_finish(_python("-m", __name__, name, str(n)))) for n in sizes]
        (short, small), (long, large) = runs
        growth = f"{long / short:.1f}x time, {large / small:.1f}x memory"
        table.append([name, f"{n_rows:,}", f"{long:.1f} s", f"{large / 1e9:.2f} GB", growth])
    return table


def _time_to_stop(name: str) -> float:
    """Interrupt a fit at several moments, and return the longest wait."""
    process = _python("-m", __name__, name, str(CASES[name][2]), "--interrupted")
    assert process.stdout
    waits = []
    for moment in MOMENTS:
        assert process.stdout.readline() == "fitting\n"
        time.sleep(moment)
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "stopped\n"
        waits.append(time.perf_counter() - start)
    _finish(process)
    return max(waits)


def waiting() -> list[list[str]]:
    """Time the README's example with no compiled kernels and again, and the answer to Ctrl-C."""
    example = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S))
    table = []
    with tempfile.TemporaryDirectory() as cache:
        for run in "first run", "second process":
            start = time.perf_counter()
            _finish(_python("-c", example, env=os.environ | {"NUMBA_CACHE_DIR": cache}))
            table.append([f"the README's example, {run}", f"{time.perf_counter() - start:.1f} s"])
    slowest = max(_time_to_stop(name) for name in CASES)
    return [
        *table,
        ["Ctrl-C at seven moments of each fit above, at the slowest", f"{slowest:.2f} s"],
    ]


def _run_case(name: str, n_rows: int, interrupted: bool) -> None:
    warnings.simplefilter("ignore", fp.DataWarning)
    model, make, _ = CASES[name]
    model().fit(make(1000))  # loads the kernels
    X = make(n_rows)
    if interrupted:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        for _ in MOMENTS:
            try:
                print("fitting", flush=True)
                while True:
                    model().fit(X)
            except KeyboardInterrupt:
                print("stopped", flush=True)
        return
    start = time.perf_counter()
    model().fit(X)
    seconds = time.perf_counter() - start
    # Linux carries the parent's peak into getrusage, so its own figure is better where it exists.
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    size = 1024 * int(peak[1]) if peak else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, size]))


if __name__ == "__main__":
    _run_case(sys.argv[1], int(sys.argv[2]), "--interrupted" in sys.argv)
