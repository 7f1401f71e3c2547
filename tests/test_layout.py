"""Imports point down the table in docs/architecture.md, and each quirky library has one home."""

import ast
import re
import tomllib

import pytest
from support import ROOT

LAYERS = [
    ["retrieval.cli"],
    ["retrieval.eval"],
    ["retrieval.serve", "retrieval.integrations", "retrieval.formats"],
    ["retrieval.agent"],
    ["retrieval.retriever"],
    ["retrieval.pipeline"],
    ["retrieval.rank"],
    ["retrieval.index"],
    ["retrieval.store", "retrieval.embed"],
    ["retrieval.text"],
    ["retrieval"],
    ["rerank"],
]
FOLDERS = {"retrieval": "retrieval", "rerank": "rerank", "eval": "retrieval.eval"}
MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]): path
    for folder, package in FOLDERS.items()
    for path in (ROOT / folder).rglob("*.py")
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def place(module):
    found = ((at, name) for at, names in enumerate(LAYERS) for name in names)
    return next(((at, name) for at, name in found if f"{module}.".startswith(f"{name}.")), None)


def test_imports_point_down():
    upward = [
        f"{module} imports {imported}"
        for module, path in MODULES.items()
        for imported in imports(path)
        if module != "retrieval.__init__" and place(imported) not in (None, place(module))
        if place(imported)[0] <= place(module)[0]
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("library", "home"),
    [
        ("faiss", "retrieval.index.dense"),
        ("sqlite3", "retrieval.store.sqlite"),
        ("psycopg", "retrieval.store.postgres"),
        ("onnxruntime", "rerank.runtime"),
    ],
)
def test_a_library_is_imported_in_one_place(library, home):
    users = {name for name, path in MODULES.items() if library in imports(path)}
    # The benchmark's peers use FAISS in their own way.
    users.discard("retrieval.eval.benchmark.systems")
    assert users and all(name.startswith(home) for name in users)


def test_only_the_store_has_sql():
    sql = re.compile(r"\b(SELECT .* FROM|INSERT INTO|DELETE FROM|PRAGMA)\b")
    users = {name for name, path in MODULES.items() if sql.search(path.read_text("utf-8"))}
    assert {place(name)[1] for name in users} == {"retrieval.store"}


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {name.rpartition(".")[0] for name in MODULES} | {"rerank.checkpoints"}
