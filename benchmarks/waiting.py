"""The waits for the compiler, and the cost of a processor without fused multiply-add."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fastpgm as fp
from benchmarks import release
from benchmarks.common import Measure, timed
from benchmarks.release import ROOT

_PLAIN_CPU = {"NUMBA_CPU_NAME": "generic", "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2,-FMA4"}


def _python(*arguments: str, side: Path | str = ROOT, **variables: str) -> tuple[float, bytes]:
    """Time a process, which imports the fastpgm in the folder `side`, and return its output."""
    command, environment = [sys.executable, *arguments], os.environ | variables
    return timed(lambda: subprocess.check_output(command, cwd=side, env=environment), 1)


def first_runs() -> Iterator[tuple[Measure, Measure]]:
    """Run the README's example with no compiled kernels, and again. The sides take turns."""
    example = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S))
    runs = "first run", "second process"
    times: dict[tuple[str, Path | str], list[float]] = {}
    with release.unpacked() as old:
        for side in [ROOT, old] * 5:
            with tempfile.TemporaryDirectory() as cache:
                for run in runs:
                    seconds = _python("-c", example, side=side, NUMBA_CACHE_DIR=cache)[0]
                    times.setdefault((run, side), []).append(seconds)
    for run in runs:
        job = f"the README's example, {run}"
        yield Measure(job, min(times[run, ROOT])), Measure(job, min(times[run, old]))


def compiling() -> str:
    with tempfile.TemporaryDirectory() as cache:
        seconds = _python("-m", "fastpgm", "compile", NUMBA_CACHE_DIR=cache)[0]
    return f"From an empty cache, `fastpgm compile` takes {seconds:.0f} s."


def _default_fits() -> dict[str, float]:
    table, ballots = fp.datasets.load_debd("baudio")[0], fp.simulate_rankings(16, 4, 100_000)[0]
    fits = {
        "`CutsetNetwork()`, baudio": lambda: fp.CutsetNetwork().fit(table),
        "`LatentMixture()`, 2,000 rows of baudio": lambda: fp.LatentMixture().fit(table[:2000]),
        "`RiffleModel()`, 16 items, 100,000 rankings": lambda: fp.RiffleModel().fit(ballots),
    }
    return {name: timed(fit, 3)[0] for name, fit in fits.items()}


def plain_cpu() -> list[list[str]]:
    native, plain = (json.loads(_python("-m", __name__, **own)[1]) for own in ({}, _PLAIN_CPU))
    return [
        [name, f"{seconds:.2f} s", f"{plain[name]:.2f} s", f"{plain[name] / seconds:.1f}x"]
        for name, seconds in native.items()
    ]


if __name__ == "__main__":
    print(json.dumps(_default_fits()))
