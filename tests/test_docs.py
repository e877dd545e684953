"""Every example and link in the README and the docs."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastpgm

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("ignore::fastpgm.DataWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    for block in sorted(blocks, key=lambda block: block.startswith("# needs the real data")):
        if block.startswith("# needs the real data"):
            request.getfixturevalue("real_data")
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_public_names_are_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    for name in set(fastpgm.__all__) - {"__version__"}:
        assert getattr(fastpgm, name).__doc__
        assert name in manual
