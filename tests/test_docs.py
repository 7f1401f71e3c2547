import doctest
import re

import pytest
from support import ROOT

from retrieval.rank.weights import Weights

PAGES = [
    ROOT / "README.md",
    ROOT / "checkpoints" / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_examples_give_their_output(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert not outcome.failed and bool(outcome.attempted) == (
        "```python" in page.read_text("utf-8")
    )


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [one.lower().replace(" ", "-").strip("?") for one in headings]


def test_every_signal_is_described_and_ablated():
    for name in ("ranking.md", "quality.md"):
        text = (ROOT / "docs" / name).read_text("utf-8")
        assert [signal for signal in Weights.shipped().signals if f"`{signal}`" not in text] == []
