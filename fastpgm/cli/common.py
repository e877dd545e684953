"""What the commands share: options, messages and writing pictures."""

import argparse
import os
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fastpgm.persistence.files import replacing


def tell(message: str) -> None:
    """Write a message to stderr, clear of any progress bar."""
    tqdm.write(f"fastpgm: {message}", file=sys.stderr)


def at_least(least: int) -> Callable[[str], int]:
    """Return the type of an option that takes a whole number."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return integer


def add_jobs(parser: argparse.ArgumentParser) -> None:
    """Add the option for the number of threads."""
    parser.add_argument("--jobs", type=at_least(1), metavar="N", help="threads (default: all)")


def add_out(parser: argparse.ArgumentParser) -> None:
    """Add the option for the folder of results."""
    parser.add_argument(
        "--out", type=Path, default="results", metavar="DIR", help="folder (default: results)"
    )


def check_folder(folder: Path) -> None:
    """Refuse a folder that results could not be written to, before the work is done."""
    if not folder.is_dir():
        raise NotADirectoryError(f"there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write in the folder {folder}")


def make_folder(folder: Path) -> Path:
    """Create the folder of results if need be."""
    folder = folder.expanduser()
    if not folder.exists():
        folder.mkdir(parents=True)
    check_folder(folder)
    return folder


def save_picture(drawing: Any, path: Path, title: str) -> None:
    """Write the figure of an Axes or a Figure, with `title` unless it has one, and close it."""
    import matplotlib.pyplot as plt

    figure = drawing.figure
    try:
        if not figure.get_suptitle() and not any(ax.get_title() for ax in figure.axes):
            lines = textwrap.fill(title, max(40, int(11 * figure.get_figwidth())))
            figure.suptitle(lines, fontsize=11, parse_math=False)
        with replacing(path) as scratch:
            dpi = min(max(1000 / figure.get_figwidth(), 120), 220)  # a small figure gets more
            figure.savefig(scratch, dpi=dpi, bbox_inches="tight")
    finally:
        plt.close(figure)
