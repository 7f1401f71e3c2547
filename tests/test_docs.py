import doctest
import json
import re
import shlex
import shutil
import zipfile

import click
import pytest
from retrieval.eval.datasets import DEMO
from support import ROOT

from retrieval import cli
from retrieval.rank.weights import Weights

PAGES = [
    ROOT / "CHANGELOG.md",
    ROOT / "README.md",
    ROOT / "eval/README.md",
    *sorted((ROOT / "checkpoints").rglob("README.md")),
    *sorted((ROOT / "docs").glob("*.md")),
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_examples_give_their_output(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doctest.testfile(
        str(page), module_relative=False, encoding="utf-8", optionflags=doctest.ELLIPSIS
    )
    assert not outcome.failed and bool(outcome.attempted) == (
        "```python" in page.read_text("utf-8")
    )


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    lines = re.findall("^memsift (.*)", "".join(blocks), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_every_command_and_flag_in_the_manual_exists():
    for words in (words for page in PAGES for words in commands(page)):
        command, rest = cli.memsift, words
        while isinstance(command, click.Group):
            command, rest = command.get_command(click.Context(command), rest[0]), rest[1:]
        flags = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
        assert {word for word in rest if word.startswith("-")} <= flags, words


def test_the_everyday_commands_run_in_their_order(memsift, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMSIFT_STORE", "memory.db")
    message = {"author": {"role": "assistant"}, "content": {"parts": ["Get a Dobsonian telescope"]}}
    chat = {"current_node": "a", "mapping": {"a": {"parent": None, "message": message}}}
    with zipfile.ZipFile("chatgpt-export.zip", "w") as export:
        export.writestr("conversations.json", json.dumps([chat]))
    (tmp_path / "notes.csv").write_text("Date,Note\n2026-05-04,Ann lives in Oslo\n")
    memsift("import", DEMO / "memories.jsonl")
    shutil.copy(DEMO / "questions.jsonl", tmp_path)
    printed = {
        words[0]: memsift(*words).out
        for words in commands(ROOT / "README.md")
        # These never return, and have tests of their own.
        if words[0] not in ("serve", "mcp")
    }
    assert printed["search"].startswith(" 1. assistant: Get a Dobsonian")
    assert "memory+rerank" in printed["eval"] and "tuned is" in printed["tune"]
    exported = (tmp_path / "memories.jsonl").read_text("utf-8")
    assert "Deploy day is Monday" in exported and "Ann lives" not in exported
    assert "Ann lives" in memsift("list", "--scope", "ann", "--store", "backup.db").out


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in slugs


def test_every_signal_is_described_and_ablated():
    for name in ("docs/ranking.md", "eval/README.md"):
        text = (ROOT / name).read_text("utf-8")
        assert [
            signal for signal in Weights.shipped(True).signals if f"`{signal}`" not in text
        ] == []


def test_the_manual_stays_short():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    assert sum(len(page.read_text("utf-8").split()) for page in pages) <= 15_000
