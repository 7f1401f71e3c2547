"""The benchmark runs at tiny sizes. Its peers are not installed for the tests."""

import re
import shutil
import subprocess
import sys

from retrieval.eval.benchmark.__main__ import SCENARIOS
from retrieval.eval.datasets import DEMO
from support import ROOT

PAGE = ROOT / "eval/README.md"
SETS = "chat-logs hotpotqa lifebench-en locomo locomo-facts longmemeval memora realtalk".split()


def test_the_page_has_a_table_for_each_scenario():
    marked = re.findall(r"<!-- (\w+) -->\n\n\|", PAGE.read_text("utf-8"))
    assert sorted(marked) == sorted(["summary", *SCENARIOS])


def test_a_trial_fills_the_page(tmp_path):
    for name in SETS:
        shutil.copytree(DEMO, tmp_path / name)
    chat = tmp_path / "chat-logs/memories.jsonl"
    said = chat.read_text("utf-8").replace('"Dana"', '"user"').replace('"Omar"', '"assistant"')
    chat.write_text(said, "utf-8")
    page = shutil.copy(PAGE, tmp_path / "page.md")
    command = [sys.executable, "-m", "retrieval.eval.benchmark", tmp_path, tmp_path / "work"]
    only = [f"--only={name}" for name in ("1m", "context", "observe", "calls")]
    subprocess.run([*command, "--trial", "--page", page, *only], check=True)
    filled, figure = page.read_text("utf-8"), r" [\d.,]+ \|"
    assert re.search(r"RAM for one scope of 600 memories \| 0\.\d\d GB", filled)
    assert re.search(r"chat of 80 messages, whole transcript \| [\d.]+ times", filled)
    for size in (100, 300):
        assert re.search(rf"`observe`, {size} memories \|({figure * 2}  \|){{2}}\n", filled)
        for call in ("context", "remember", "delete"):
            assert re.search(rf"`{call}`, {size} memories \|{figure * 6}\n", filled)
