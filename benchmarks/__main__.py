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
from pathlib import Path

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


def main() -> None:
    cache = tempfile.TemporaryDirectory()
    os.environ.setdefault("NUMBA_CACHE_DIR", cache.name)  # before Numba is imported
    import joblib
    import llvmlite.binding
    import numba
    import numpy as np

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
    )

    comparisons = tables.COMPARISONS | peers.COMPARISONS | rankings.COMPARISONS
    comparisons |= reading.COMPARISONS
    floors = tables.FLOORS | rankings.FLOORS
    known = [*comparisons, *jobs.JOBS, "floors", "categories", "long-queries", "scale", "waiting"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    asked = parser.parse_args().names
    if unknown := set(asked) - set(known):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    names = asked or known

    rows, skipped = [], []
    for name in filter(comparisons.__contains__, names):
        print(f"measuring {name}", file=sys.stderr)
        try:
            job, against, ours, theirs, *scores = comparisons[name]()
        except ModuleNotFoundError as error:
            skipped.append(f'{name} needs {error.name}: pip install ".[benchmarks]"')
            continue
        rows.append([job, against, *versus(ours, theirs, *scores)])
    header = ["job", "against", "ours", "theirs", "speed-up", "test log-likelihood, ours / theirs"]
    parts = {
        "machine": f"{joblib.cpu_count()} cores ({llvmlite.binding.get_host_cpu_name()}), Python "
        f"{platform.python_version()}, Numba {numba.__version__}, NumPy {np.__version__}."
    }
    if rows:
        parts["ratios"] = markdown(header, rows)
    if chosen := [job for name, job in jobs.JOBS.items() if name in names]:
        header = ["job", "now", "the release", "gain", "test log-likelihood, now / the release"]
        rows = [
            [new.job, *versus(new.cost, old.cost, new.score, old.score, unit=new.unit)]
            for new, old in release.compare(chosen)
        ]
        parts["release"] = markdown(header, rows)
    if "floors" in names:
        found = [measure() for measure in floors.values()]
        found += [floor for measure in inference.FLOORS for floor in measure()]
        rows = [
            [f.kernel, f.unit, f"{f.ours:.2f} ns", f"{f.floor:.2f} ns", f"{f.ours / f.floor:.1f}"]
            for f in found
        ]
        parts["floors"] = markdown(["kernel", "per", "ours", "floor", "ours / floor"], rows)
    if "categories" in names:
        header = ["model", "numbers in the model", "time", "against 250 categories"]
        parts["categories"] = markdown(header, inference.categories())
    if "long-queries" in names:
        header = ["query", "time", "cores busy", "memory added", "Ctrl-C"]
        parts["long-queries"] = markdown(header, long_queries.measure())
    if "scale" in names:
        header = ["fit", "rows", "time", "peak memory", "against a tenth of the rows"]
        parts["scale"] = markdown(header, scale.scale())
    if "waiting" in names:
        parts["waiting"] = markdown(["wait", "time"], scale.waiting())
    print(*parts.values(), *skipped, sep="\n\n")

    if not asked and not skipped:
        text = PAGE.read_text()
        for name, table in parts.items():
            text = re.sub(f"(?s)(<!-- {name} -->\n).*?(\n<!-- end -->)", rf"\g<1>{table}\2", text)
        PAGE.write_text(text)


if __name__ == "__main__":
    main()
