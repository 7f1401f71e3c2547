"""`import memsift`, and what happens when a program's own files have our packages' names."""

import subprocess
import sys
from importlib import import_module

import pytest


@pytest.mark.parametrize(
    "part", ["", ".formats", ".integrations.langchain", ".integrations.langgraph"]
)
def test_memsift_has_the_names_of_retrieval(part):
    alias, real = import_module(f"memsift{part}"), import_module(f"retrieval{part}")
    assert all(getattr(alias, name) is getattr(real, name) for name in real.__all__)


@pytest.mark.parametrize(
    ("own", "imported"),
    [("retrieval.py", "memsift"), ("rerank.py", "memsift"), ("rerank/__init__.py", "retrieval")],
)
def test_a_file_that_hides_a_package_is_named_and_not_run(tmp_path, own, imported):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).write_text("print('it ran')")
    command = [sys.executable, "-c", f"import {imported}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"ImportError: {tmp_path / own} hides memsift's own package" in done.stderr
    assert not done.stdout
