"""Where and when progress bars appear."""

import io
import sys
from types import SimpleNamespace

import joblib
import pytest
from tqdm import tqdm

from fastpgm.core import progress as bars
from fastpgm.core.parallel import parallel_map
from fastpgm.core.progress import compiling, progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def written(stream, work, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream)
    work()
    return stream.getvalue()


def half_done():
    with progress("Working", 2, delay=0, done=1):
        pass


def test_a_terminal_gets_a_bar_and_a_log_does_not(monkeypatch):
    assert "Working:  50%" in written(Terminal(), half_done, monkeypatch)
    assert written(io.StringIO(), half_done, monkeypatch) == ""


def test_no_stderr_at_all(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    half_done()


def test_a_notebook_gets_a_bar():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    code = "from fastpgm.core.progress import progress; progress('Working', 2, 0, 1).close()"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.NotebookClient(notebook).execute()
    assert "Working:  50%" in "".join(output.text for output in notebook.cells[0].outputs)


def test_workers_leave_the_bars_to_their_caller(monkeypatch):
    def work():
        parallel_map(half_done, [(), ()], 2, "Outer")
        joblib.Parallel(2, prefer="threads")([joblib.delayed(half_done)()] * 2)

    assert "Working" not in written(Terminal(), work, monkeypatch)


@pytest.mark.parametrize(("delay", "done"), [(0, 0), (1000, 1)])
def test_a_message_brings_up_no_bar_that_is_empty_or_early(monkeypatch, delay, done):
    def work():
        with progress("Working", 2, delay, done):
            tqdm.write("A message", file=sys.stderr)

    assert "Working" not in written(Terminal(), work, monkeypatch)


def test_a_bar_says_that_kernels_are_compiling(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress("Working", 2, delay=0, done=1):
        with compiling():
            with compiling():
                pass
            assert "compiling kernels]" in terminal.getvalue().split("\r")[-1]
        assert "compiling" not in terminal.getvalue().split("\r")[-1]


def test_compiling_does_not_count_towards_the_delay(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(bars, "time", SimpleNamespace(monotonic=iter([0, 30]).__next__))
    with progress("Working", 2, delay=2) as bar:
        with compiling():
            pass
        assert bar.delay == 32
