"""The papers' data sets, downloaded once and checked. docs/datasets.md credits their sources.

A file is looked for in the folder that ``FASTPGM_DATA`` names, then in the user's cache.
With ``FASTPGM_OFFLINE=1`` nothing is downloaded.
"""

import gzip
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pooch

from fastpgm.core.checks import check_choice
from fastpgm.io.ballots import read_rankings
from fastpgm.rankings.data import Rankings

__all__ = [
    "DEBD_NAMES",
    "DataUnavailableError",
    "is_available",
    "load_apa",
    "load_debd",
    "load_dublin_west",
    "load_meath",
]

#: The twenty binary benchmarks, from the fewest columns to the most.
DEBD_NAMES = (
    *("nltcs", "msnbc", "kdd", "plants", "baudio", "jester", "bnetflix", "accidents", "tretail"),
    *("pumsb_star", "dna", "kosarek", "msweb", "book", "tmovie", "cwebkb", "cr52", "c20ng"),
    *("bbc", "ad"),
)

_HOST = "https://raw.githubusercontent.com"
_FOLDERS = {
    "debd": "nicoladimauro/dcsn/dd0f7a43f5fededeeaf37905f48f918a25b8c2c7/data/generative",
    "preflib": "PrefLib/PrefLib-Data/34494be52d14f49f6531d0f67fec4c16daa1ac3f"
    "/datasets/00001%20-%20irish",
    "apa": "cran/PLMIX/72231d008877ef11bc945b17bd103aaa34f8b350/data",
}
_FILES = {
    "meath": ["preflib/00001-00000003.soi"],
    "dublin_west": ["preflib/00001-00000002.soi"],
    "apa": ["apa/d_apa.RData"],
    **{
        name: [f"debd/{name}.{split}.data.gz" for split in ("ts", "valid", "test")]
        for name in DEBD_NAMES
    },
}
_CHECKSUMS = dict(
    map(str.split, Path(__file__).with_name("checksums.txt").read_text().splitlines())
)
_TIMEOUTS = (3, 30)  # seconds to connect, and to wait for more bytes
_PAUSE = 15  # seconds before trying again after a timeout, so that many loads wait only once
_timed_out: dict[str, float] = {}  # when, by host


class DataUnavailableError(OSError):
    """A data set is not on disk and could not be downloaded."""


def _places() -> list[Path]:
    own = os.environ.get("FASTPGM_DATA")
    return [*([Path(own).expanduser()] if own else []), Path(pooch.os_cache("fastpgm"))]


def _find(file: str) -> Path | None:
    """Return a copy on disk that has the right checksum."""
    for path in (place / file for place in _places()):
        if os.access(path, os.R_OK) and path.is_file():  # noqa: SIM102
            if pooch.file_hash(str(path)) == _CHECKSUMS[file]:
                return path
    return None


def _can_write(path: Path) -> bool:
    return os.access(next(p for p in path.absolute().parents if os.path.exists(p)), os.W_OK)


def _download(address: str, file: str) -> Path:
    if os.environ.get("FASTPGM_OFFLINE", "") not in ("", "0"):
        raise OSError("FASTPGM_OFFLINE forbids downloads")
    path = next((place / file for place in _places() if _can_write(place / file)), None)
    if path is None:
        raise OSError("there is no writable folder to keep it in")
    if _HOST in _timed_out and time.monotonic() < _timed_out[_HOST] + _PAUSE:
        raise TimeoutError("a download has just timed out (are you offline?)")
    import requests

    try:
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUTS)
        pooch.retrieve(address, _CHECKSUMS[file], path.name, path.parent, downloader=downloader)
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", "with an error")
        raise OSError(f"the server answered {status}") from error
    except requests.RequestException as error:
        if isinstance(error, requests.Timeout):
            _timed_out[_HOST] = time.monotonic()
        raise ConnectionError("the download failed (are you offline?)") from error
    except ValueError as error:
        raise OSError("the download has the wrong checksum") from error
    return path


def _fetch(file: str) -> Path:
    """Return the path of a checked copy, downloading one if need be."""
    folder, name = file.split("/")
    address = f"{_HOST}/{_FOLDERS[folder]}/{name}"
    try:
        return _find(file) or _download(address, file)
    except OSError as error:
        damaged = [place / file for place in _places() if os.path.exists(place / file)]
        state = f"{damaged[0]} is damaged" if damaged else f"{file} is not on disk"
        raise DataUnavailableError(
            f"{state}, and {error}. To get it, run again with a network, or save {address} as "
            f"{file} in a folder and set FASTPGM_DATA to that folder."
        ) from error


def is_available(name: str) -> bool:
    """Tell whether a data set is on disk and whole, without using the network.

    Parameters
    ----------
    name : str
        "meath", "dublin_west", "apa" or one of `DEBD_NAMES`.

    Returns
    -------
    bool
    """
    check_choice("name", name, _FILES)
    return all(map(_find, _FILES[name]))


def _read_bits(path: Path) -> np.ndarray:
    # The checksum vouches for the form: each digit is followed by one comma or newline.
    text = gzip.decompress(path.read_bytes())
    digits = np.frombuffer(text, np.uint8)[::2] - np.uint8(ord("0"))
    return digits.reshape(-1, (text.index(b"\n") + 1) // 2)


def load_debd(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Load one of the twenty binary density-estimation benchmarks.

    Parameters
    ----------
    name : str
        One of `DEBD_NAMES`.

    Returns
    -------
    train, valid, test : ndarray of uint8, shape (n_rows, n_columns)

    Raises
    ------
    DataUnavailableError
        If the files are not on disk and cannot be downloaded, as with every loader here.
    """
    if name not in DEBD_NAMES:
        raise ValueError(f"name must be one of {', '.join(DEBD_NAMES)}; got {name!r}")
    train, valid, test = (_read_bits(_fetch(file)) for file in _FILES[name])
    return train, valid, test


def load_meath() -> Rankings:
    """Load the 2002 Irish general election in Meath: 64,081 ballots, 14 candidates.

    Returns
    -------
    Rankings
        Each item is a candidate's name and party.
    """
    return read_rankings(_fetch(*_FILES["meath"]))


def load_dublin_west() -> Rankings:
    """Load the 2002 Irish general election in Dublin West: 29,988 ballots, 9 candidates.

    Returns
    -------
    Rankings
        Each item is a candidate's name and party.
    """
    return read_rankings(_fetch(*_FILES["dublin_west"]))


def load_apa() -> Rankings:
    """Load the American Psychological Association's 1980 election: 15,449 ballots.

    Returns
    -------
    Rankings
        The items are Bevan, Iscoe, Kiesler, Siegle and Wright: the paper's 1 to 5.
    """
    path = _fetch(*_FILES["apa"])
    import rdata  # slow to import

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor")  # the plain matrix is wanted
        orders = np.array(rdata.read_rda(path)["d_apa"], np.int16, order="C")
    return Rankings._from_codes(orders - 1, ("Bevan", "Iscoe", "Kiesler", "Siegle", "Wright"))
