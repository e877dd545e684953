import pandas as pd
import pytest
from cell_helpers import draw, draws, traces

from fastpgm.experiments import Cells, cells


@pytest.fixture
def run(tmp_path):
    """Return the rows of n cells, and how many of them had to be computed."""

    def run(n, n_jobs=None):
        before = len(traces(tmp_path))
        frame = draws(n, str(tmp_path), Cells(tmp_path / "kept", n_jobs))
        return frame, len(traces(tmp_path)) - before

    return run


def test_kept_cells_give_the_same_rows_in_order(run, tmp_path):
    fresh = pd.DataFrame([row for seed in range(6) for row in draw(seed, tmp_path)])
    assert run(4, n_jobs=2)[1] == 4
    frame, n_computed = run(6)
    assert n_computed == 2
    pd.testing.assert_frame_equal(frame, fresh, check_exact=True)


def test_an_interrupted_run_resumes(run, tmp_path):
    (tmp_path / "interrupt-3").touch()
    with pytest.raises(KeyboardInterrupt):
        run(5, n_jobs=1)
    (tmp_path / "interrupt-3").unlink()
    assert run(5)[1] == 2


def test_damaged_cells_are_computed_again(run, tmp_path):
    frame, _ = run(5)
    cut, changed, swapped, binary, whole = sorted((tmp_path / "kept").iterdir())
    cut.write_text(cut.read_text()[:-9])
    changed.write_text(changed.read_text().replace("0.", "1."))
    swapped.write_text(whole.read_text())
    binary.write_bytes(b"\xff\0")
    again, n_computed = run(5)
    assert n_computed == 4
    pd.testing.assert_frame_equal(again, frame)


@pytest.mark.parametrize("name", ["__version__", "_SOURCE"])
def test_another_version_reuses_nothing(run, monkeypatch, name):
    run(2)
    monkeypatch.setattr(cells, name, "other")
    assert run(2)[1] == 2


def test_the_digest_follows_all_that_computes(tmp_path):
    (tmp_path / "plotting").mkdir()
    digests = []
    for name in ["a.py", "table.csv", "plotting/b.py"]:
        (tmp_path / name).write_text("1")
        digests.append(cells._source_digest(tmp_path))
    assert digests[0] != digests[1] == digests[2]


def test_functions_without_a_name_of_their_own_are_not_kept(tmp_path):
    with pytest.raises(ValueError, match="module-level"):
        Cells(tmp_path).run(lambda: [], [{}], "Nameless")
