"""Threads, forks, second processes, read-only installs and Ctrl-C."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from table_twins import dependent_codes

import fastpgm as fp
from fastpgm.core.parallel import checkpoint, in_blocks
from fastpgm.cutset import grower

TABLE = dependent_codes([2] * 120, 1500)
PROBE = """
import numpy as np
from fastpgm.kernels.tables.counting import combine
out = np.ones((8, 8))
combine(2.0, out, 3.0, out, out)
print(out[0, 0], sum(combine.stats.cache_hits.values()))
"""


def fit_both(_=None):
    ballots = fp.simulate_rankings(8, 2, 3000)[0]
    net = fp.CutsetNetwork(alpha=10, min_samples_split=700).fit(TABLE)
    bag = fp.Bagging(fp.ChowLiuTree(), 3).fit(TABLE)
    return net.score(TABLE), bag.score(TABLE), fp.RiffleModel().fit(ballots).score(ballots)


def run(code, folder, **variables):
    environment = {name: value for name, value in (os.environ | variables).items() if value}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_fits_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit_both, range(4))) == {fit_both()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_after_a_fork():
    wanted = fit_both()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_both).get(120) == wanted


def test_a_second_process_compiles_nothing():
    wanted = fit_both()
    done = run("from core.test_processes import *; print(fit_both())", Path(__file__).parents[1])
    assert done.stdout.strip() == str(wanted)
    assert "compiling" not in done.stderr


@pytest.fixture
def install(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fp.__file__).parent, tmp_path / "fastpgm", ignore=ignored)
    return tmp_path


def test_an_install_with_nowhere_to_write(install):
    # Files in the place of the cache folders stop even root, which permissions do not.
    (install / "fastpgm" / "kernels" / "tables" / "__pycache__").touch()
    (install / "file").touch()
    nowhere = str(install / "file" / "home")
    done = run(PROBE, install, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR="")
    assert done.stdout == "5.0 0\n"
    assert "compiling kernels on first use" in done.stderr


def test_an_edit_to_a_callee_is_never_served_from_the_cache(install):
    assert run(PROBE, install).stdout == "5.0 0\n"
    with (install / "fastpgm" / "kernels" / "simd.py").open("a") as file:
        file.write("# another release\n")
    assert run(PROBE, install).stdout == "5.0 0\n"


def test_an_interrupted_fit_leaves_the_model_as_it_was(monkeypatch):
    net = fp.CutsetNetwork().fit(TABLE[:, :5])
    before = pickle.dumps(net)

    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(grower, "checkpoint", interrupt)
    with pytest.raises(KeyboardInterrupt):
        net.fit(TABLE)
    assert pickle.dumps(net) == before


def test_an_interrupt_stops_the_other_threads():
    started, stopped = threading.Event(), threading.Event()

    def work(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(60)
            raise KeyboardInterrupt
        started.set()
        with pytest.raises(KeyboardInterrupt):
            while True:
                checkpoint()
        stopped.set()

    with pytest.raises(KeyboardInterrupt):
        in_blocks(work, 2, 1, n_jobs=2)
    assert stopped.is_set()
