"""A base install in a clean environment, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

PROGRAM = """
import doctest, importlib.util, sys
from memsift import Retriever
from memsift.formats import import_file
assert importlib.util.find_spec("torch") is None
import retrieval.cli.train, retrieval.cli.tune
tools = "benchmark soak datasets.public fitting.shipped training.shipped".split()
assert not [name for name in tools if importlib.util.find_spec(f"retrieval.eval.{name}")]
assert Retriever([f"kettle {n}" for n in range(30)]).search("kettle").rerank.scores
outcome = doctest.testfile(sys.argv[1], module_relative=False, optionflags=doctest.ELLIPSIS)
assert outcome.attempted and not outcome.failed
"""


def call(*command, cwd, **environment):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """An empty environment, beside a repository that holds what git would commit."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("This is not a git checkout.")
    folder = tmp_path_factory.mktemp("clean")
    listed = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "source" / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call(*git, *command, cwd=folder / "source")
    call(sys.executable, "-m", "venv", "venv", cwd=folder)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_readme_runs_and_the_flag_alone_turns_the_reranker_on(clean, origin, tmp_path):
    pip = (clean / "venv/bin/python", "-m", "pip")
    target = f"git+{(clean / 'source').as_uri()}"
    if origin == "wheel":
        call(*pip, "wheel", "--no-deps", "./source", cwd=clean)
        [target] = clean.glob("memsift-*.whl")
    call(*pip, "uninstall", "--yes", "memsift", cwd=clean)
    call(*pip, "install", "--no-compile", target, cwd=clean)
    no_hub = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    flag = no_hub | {"EXPERIMENTAL_TRANSFORMER_RERANK": "true"}
    call(pip[0], "-c", PROGRAM, ROOT / "README.md", cwd=tmp_path, **flag)
    printed = call(clean / "venv/bin/memsift", "demo", cwd=tmp_path, **no_hub)
    assert "so I cycle to work now" in printed.partition("How do I get to work?")[2]
    assert "memory+rerank" in printed
