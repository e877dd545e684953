"""What the commands share: options and messages."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm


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
