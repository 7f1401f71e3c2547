"""An import of a folder leaves out what git would."""

import os
import random
import shutil
import subprocess

import pytest
from support import texts

from retrieval import Retriever
from retrieval.formats import import_file
from retrieval.formats.archives import find_files
from retrieval.formats.input_files import InputFile

PATTERNS = [
    *"* ** */ **/ / *.md x.md /x.md a a/ /a a/* a/** a/**/ a/b a/b/ **/b a/**/x.md */x.md".split(),
    *"[xy].md ?.md y.md/ #x.md [z-a] a\\".split(),
    "x.md  ",
    "x.md\r",
    "",
]


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")


def test_ignored_files_are_counted_and_can_be_imported_by_name(tmp_path, monkeypatch):
    names = ["plan.md", "keys.local.md", "docs/ok.local.md", "docs/draft.md", "build/deep/out.md"]
    rules = {".gitignore": "\ufeff*.local.md\nbuild/", "docs/.gitignore": "!ok.local.md\n/draft.md"}
    write(repo := tmp_path / "repo", {name: name for name in names} | rules)
    listed, scandir, memory = [], os.scandir, Retriever(embedder=False)
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    summary = import_file(memory, repo)
    assert texts(memory.memories()) == ["plan.md", "docs/ok.local.md"]
    assert summary.examples == {
        "a folder that a .gitignore lists": ["repo/build"],
        "a file that a .gitignore lists": ["repo/keys.local.md", "repo/docs/draft.md"],
    }
    assert str(repo / "docs") in listed and str(repo / "build") not in listed
    assert [import_file(memory, repo / name).added for name in ("keys.local.md", "build")] == [1, 1]


@pytest.mark.skipif(not shutil.which("git"), reason="It compares with git.")
def test_random_rules_leave_out_what_git_does(tmp_path):
    chance, folders = random.Random(1), ["", "a/", "b/", "a/b/", "a/b/a/"]
    cases = [f"case{number}" for number in range(100)]
    for case in cases:
        write(tmp_path / case, {f"{at}{name}.md": "" for at in folders for name in "xy"})
        for at in ["", *chance.sample(folders[1:], 2)]:
            rules = [chance.choice(["", "!"]) + one for one in chance.sample(PATTERNS, 4)]
            write(tmp_path / case, {f"{at}.gitignore": "\n".join(rules) + "\n"})
    for command in (["init", "-q"], ["ls-files", "--others", "--exclude-per-directory=.gitignore"]):
        listing = subprocess.check_output(
            ["git", *command], cwd=tmp_path, env={"PATH": os.environ["PATH"]}, text=True
        )
    found = (one for case in cases for one in find_files(tmp_path / case))
    assert {one.name for one in found if isinstance(one, InputFile)} == {
        name for name in listing.split() if name.endswith(".md")
    }
