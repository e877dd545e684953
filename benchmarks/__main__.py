"""Measure speed and memory: ``python -m benchmarks [NAME ...]``.

With no names it measures everything, and rewrites the tables of docs/speed.md.
"""

import argparse
import math
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.common import Comparison, Floor, Measure
from benchmarks.release import TIME_LIMIT

PAGE = Path(__file__).parent.parent / "docs" / "speed.md"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def seconds(value: float) -> str:
    if value < 1e-3:
        return f"{1e6 * value:.3g} µs"
    return f"{value:.3g} s" if value >= 1 else f"{1000 * value:.3g} ms"


def megabytes(value: float) -> str:
    return f"{value / 1e6:.3g} MB"


def versus(ours: float, theirs: float, *scores: float | None, unit: str = "seconds") -> list[str]:
    """Return the cells for both costs, their ratio, and both scores."""
    show = {"seconds": seconds, "bytes": megabytes}[unit]
    costs = [f"over {TIME_LIMIT} s" if math.isinf(cost) else show(cost) for cost in (ours, theirs)]
    over, theirs = ("over ", TIME_LIMIT) if math.isinf(theirs) else ("", theirs)
    ratio = f"**{over}{theirs / ours:,.{0 if theirs > 20 * ours else 1}f}x**"
    both = " / ".join("none" if score is None else f"{score:.3f}" for score in scores)
    return [*costs, "" if math.isinf(ours) else ratio, "" if scores[0] is None else both]


def ratios(comparisons: dict[str, Callable[[], Comparison]]) -> str:
    rows = []
    for name, compare in comparisons.items():
        print(f"measuring {name}", file=sys.stderr)
        job, against, *costs = compare()
        rows.append([job, against, *versus(*costs)])
    header = ["job", "against", "ours", "theirs", "speed-up", "test log-likelihood, ours / theirs"]
    return markdown(header, rows)


def gains(pairs: Iterable[tuple[Measure, Measure]], scored: bool = True) -> str:
    header = ["job", "now", "the release", "gain", "test log-likelihood, now / the release"]
    rows = [[a.job, *versus(a.cost, b.cost, a.score, b.score, unit=a.unit)] for a, b in pairs]
    width = len(header) if scored else -1
    return markdown(header[:width], [row[:width] for row in rows])


def floors(found: Iterable[Floor]) -> str:
    rows = [
        [f.kernel, f.unit, f"{f.ours:.2f} ns", f"{f.floor:.2f} ns", f"{f.ours / f.floor:.1f}"]
        for f in found
    ]
    return markdown(["kernel", "per", "ours", "floor", "ours / floor"], rows)


def machine() -> str:
    import joblib
    import llvmlite.binding
    import numba
    import numpy as np

    return (
        f"{joblib.cpu_count()} cores ({llvmlite.binding.get_host_cpu_name()}), Python "
        f"{platform.python_version()}, Numba {numba.__version__}, NumPy {np.__version__}."
    )


def main() -> None:
    cache = tempfile.TemporaryDirectory()
    os.environ.setdefault("NUMBA_CACHE_DIR", cache.name)  # before Numba is imported
    from benchmarks import (
        inference,
        jobs,
        long_queries,
        peers,
        rankings,
        reading,
        release,
        scale,
        tables,
        waiting,
    )

    comparisons = tables.COMPARISONS | peers.COMPARISONS | rankings.COMPARISONS
    comparisons |= reading.COMPARISONS
    others = {
        "floors": lambda: floors(
            [measure() for measure in (tables.FLOORS | rankings.FLOORS).values()]
            + [floor for measure in inference.FLOORS for floor in measure()]
        ),
        "categories": lambda: markdown(
            ["model", "numbers in the model", "time", "against 250 categories"],
            inference.categories(),
        ),
        "long-queries": lambda: markdown(
            ["query", "time", "cores busy", "memory added", "Ctrl-C"], long_queries.measure()
        ),
        "scale": lambda: markdown(
            ["fit", "rows", "time", "peak memory", "against a tenth of the rows", "Ctrl-C"],
            scale.scale(),
        ),
        "first-run": lambda: gains(waiting.first_runs(), scored=False),
        "compile": waiting.compiling,
        "plain-cpu": lambda: markdown(["fit", "native", "plain", "cost"], waiting.plain_cpu()),
    }
    known = [*comparisons, *jobs.JOBS, *others]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    asked = parser.parse_args().names
    if unknown := set(asked) - set(known):
        parser.error(f"no benchmark is named {', '.join(unknown)}")

    def chosen(named: dict[str, Any]) -> dict[str, Any]:
        return {name: each for name, each in named.items() if name in (asked or known)}

    measures: dict[str, Callable[[], str]] = {"machine": machine}
    if chosen(comparisons):
        measures["ratios"] = lambda: ratios(chosen(comparisons))
    if chosen(jobs.JOBS):
        measures["release"] = lambda: gains(release.compare(chosen(jobs.JOBS).values()))
    parts = {}
    for name, measure in (measures | chosen(others)).items():
        try:
            parts[name] = measure()
        except ModuleNotFoundError as error:
            parser.exit(1, f'{name} needs {error.name}: pip install ".[benchmarks]"\n')
        print(parts[name], end="\n\n", flush=True)

    if not asked:
        text = PAGE.read_text()
        for name, table in parts.items():
            text = re.sub(f"(?s)(<!-- {name} -->\n).*?(\n<!-- end -->)", rf"\g<1>{table}\2", text)
        PAGE.write_text(text)


if __name__ == "__main__":
    main()
