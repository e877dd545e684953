import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from cell_helpers import draws, traces

import fastpgm
from fastpgm import datasets, plotting
from fastpgm.cli import main, reproduce
from fastpgm.results.entry import Result

PNG = b"\x89PNG"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_data(monkeypatch, tmp_path):
    monkeypatch.setenv("FASTPGM_OFFLINE", "1")
    monkeypatch.setattr(datasets, "_places", lambda: [tmp_path / "cache"])


@pytest.fixture
def results(monkeypatch, tmp_path, no_data):
    """Small stand-ins for the papers' results."""
    small = Result(
        "draws",
        "Some draws",
        draws,
        lambda frame: plotting.plot_curves(frame, "seed", "value"),
        full={"n": 5, "folder": str(tmp_path)},
        quick={"n": 2},
    )
    results = [Result("real", "Needs data", lambda cells: datasets.load_meath(), print), small]
    monkeypatch.setattr(reproduce, "all_results", lambda: results)
    return results


def test_list_names_every_result(capsys):
    assert main(["reproduce", "--list"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert len(names) == len(set(names)) == len(reproduce.all_results())
    assert not Path("results").exists()


def test_missing_data_loses_no_other_result(results, capsys):
    assert main(["reproduce", "--quick"]) == 0
    assert re.search(r"lack of data: real\n.*FASTPGM_DATA", capsys.readouterr().err)
    assert len(pd.read_csv("results/draws.csv")) == 2
    assert Path("results/draws.png").read_bytes().startswith(PNG)
    assert main(["reproduce", "real", "dr*"]) == 1
    assert len(pd.read_csv("results/draws.csv")) == len(traces(".")) == 5


def test_a_failure_loses_no_other_result(results, capsys):
    results[0] = replace(results[0], run=lambda cells: 1 / 0)
    assert main(["reproduce", "--quick"]) == 1
    assert "failed: real" in capsys.readouterr().err
    assert Path("results/draws.png").exists()


def test_an_interrupted_run_resumes(results, capsys):
    Path("interrupt-3").touch()
    assert main(["reproduce", "draws", "--jobs", "1"]) == 130
    assert "the same command resumes" in capsys.readouterr().err
    Path("interrupt-3").unlink()
    assert main(["reproduce", "draws"]) == 0
    assert len(traces(".")) == 5 + 1


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_real_run_cleanly():
    with subprocess.Popen(
        [sys.executable, "-m", "fastpgm", "reproduce", "refinement"],
        env={**os.environ, "PYTHONPATH": str(Path(fastpgm.__file__).parent.parent)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(Path("results/.cells").glob("[!.]*")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "interrupted" in said
    assert "Traceback" not in said


def test_an_unknown_result_is_bad_usage(results, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["reproduce", "draw"])
    assert "did you mean draws?" in capsys.readouterr().err


def test_groups_prints_plots_and_saves(capsys):
    ballots, truth = fastpgm.simulate_rankings(n_items=6, k=3, n_samples=2000)
    ballots.to_frame().add_prefix("Ca$h ").to_csv("poll.csv", index_label="id")
    options = ["--resamples", "4", "--plot", "g.png", "--save", "g.model"]
    assert main(["groups", "poll.csv", *options]) == 0
    out, err = capsys.readouterr()
    assert "note: poll.csv: columns set aside ('id')" in err
    for leaf in truth.hierarchy_.leaves():
        assert "100%  " + ", ".join(f"Ca$h {item}" for item in sorted(leaf)) in out
    assert Path("g.png").read_bytes().startswith(PNG)
    assert len(fastpgm.load("g.model").hierarchy_.leaves()) == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("groups absent.csv", "absent.csv: No such file"),
        ("groups bare.csv", "pass --layout 'ranks'"),
        ("groups bare.csv --layout ranks --ties error", "line 3 has a tie, and --ties 'error'"),
        ("groups bare.csv --save bare.csv", "the input"),
        ("groups bare.csv --plot absent/g.png", "no folder absent"),
        ("groups bare.csv --plot g.doc", "--plot must name"),
        ("demo --out bare.csv", "no folder bare.csv"),
        ("reproduce --scheduler nonsense://127.0.0.1", "Dask"),
    ],
)
def test_errors_take_one_line(command, message, capsys):
    Path("bare.csv").write_text("1,2,3\n3,1,2\n1,1,3\n")
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("fastpgm: error: ")
    assert message in line


def test_demo_without_data(no_data, capsys):
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert "This is the hierarchy that made the rankings" in out
    assert "FASTPGM_DATA" in out
    tree, network = map(float, re.findall(r"-\d+\.\d{3}", out))
    assert network > tree
    assert sorted(os.listdir("results")) == ["demo-digits.png", "demo-simulated.png"]


def test_demo_with_data(real_data, monkeypatch, capsys):
    monkeypatch.setenv("FASTPGM_DATA", str(real_data))
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert "-6.059  a cutset network with 36 OR nodes" in out
    assert "Johnny Brady F.F., Noel Dempsey F.F., Mary Wallace F.F." in out
    assert len(os.listdir("results")) == 3
