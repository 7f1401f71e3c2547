"""Imports form no circle, and each quirky library has one home."""

import ast
import re
import tomllib
from graphlib import TopologicalSorter

import pytest
from packaging.requirements import Requirement
from support import ROOT, run_python

FOLDERS = {"retrieval": "retrieval", "rerank": "rerank", "eval": "retrieval.eval"}
TOOLS = {
    f"retrieval.eval.{name}"
    for name in (
        "benchmark",
        "soak",
        "datasets.public",
        "fitting.shipped",
        "training.shipped",
    )
}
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


def part(module):
    """The folder, or the loose module, that holds it."""
    return ".".join(module.split(".")[:2])


def test_no_two_folders_and_no_two_modules_import_each_other_in_a_circle():
    modules = {name: set() for name in MODULES if name != "retrieval.__init__"}
    for name, needed in modules.items():
        for imported in imports(MODULES[name]):
            needed |= {imported, imported.rpartition(".")[0]} & modules.keys()
    folders = TopologicalSorter()
    for name, needed in modules.items():
        folders.add(part(name), *set(map(part, needed)) - {part(name)})
    # Each raises CycleError, which names the circle.
    assert [*folders.static_order()] and [*TopologicalSorter(modules).static_order()]


def test_the_reranker_imports_nothing_of_the_rest():
    own = (path for name, path in MODULES.items() if name.startswith("rerank."))
    assert [name for path in own for name in imports(path) if name.startswith("retrieval")] == []


def test_the_ranking_imports_no_store_and_no_index():
    run_python(
        """
        import sys, types
        # A bare package, because the real __init__ imports the Retriever.
        sys.modules["retrieval"] = package = types.ModuleType("retrieval")
        package.__path__ = [sys.argv[1]]
        for name in sys.argv[2:]:
            __import__(name)
        readers = ("retrieval.store", "retrieval.index", "retrieval.embed", "sqlite3", "faiss")
        assert not [name for name in sys.modules if name.startswith(readers)]
    """,
        ROOT / "retrieval",
        *(name for name in MODULES if name.startswith("retrieval.rank.")),
    )


def test_the_agent_layer_and_the_servers_never_reach_the_store():
    callers = ("retrieval.agent", "retrieval.serve", "retrieval.integrations")
    callers += ("retrieval.context.builder", "retrieval.context.prompt")
    below = ("store", "engine", "index", "write", "admin", "retriever.store_of")
    below = tuple(f"retrieval.{name}." for name in below)
    reaching = [
        f"{module} imports {imported}"
        for module, path in MODULES.items()
        for imported in imports(path)
        if module.startswith(callers) and f"{imported}.".startswith(below)
    ]
    assert reaching == []
    private = re.compile(r"retriever\._(?!findings|brief)[a-z]")
    users = {name for name, path in MODULES.items() if private.search(path.read_text("utf-8"))}
    assert users == {"retrieval.retriever"}


@pytest.mark.parametrize(
    ("library", "home"),
    [
        ("faiss", "retrieval.index.dense"),
        ("httpx", "retrieval.client.connection"),
        ("sqlite3", ("retrieval.store.sqlite", "retrieval.eval.vector_cache")),
        ("psycopg", "retrieval.store.postgres"),
        ("onnxruntime", "rerank.runtime"),
    ],
)
def test_a_library_is_imported_in_one_place(library, home):
    users = {name for name, path in MODULES.items() if library in imports(path)}
    assert users and all(name.startswith(home) for name in users)


def test_only_the_store_has_sql():
    sql = re.compile(r"\b(SELECT .* FROM|INSERT INTO|DELETE FROM|PRAGMA)\b")
    users = {name for name, path in MODULES.items() if sql.search(path.read_text("utf-8"))}
    users.remove("retrieval.eval.vector_cache")
    assert {part(name) for name in users} == {"retrieval.store"}


def test_the_wheel_lists_every_package_but_the_developers_tools():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {name.rpartition(".")[0].replace("retrieval.alias", "memsift") for name in MODULES}
    assert set(listed) == (found - TOOLS) | {"rerank.checkpoints", "rerank.checkpoints.embedder"}


def test_no_allowed_onnxruntime_reads_unverified_weights_or_refuses_linked_ones():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [runtime] = (one for one in map(Requirement, needed) if one.name == "onnxruntime")
    assert [*runtime.specifier.filter(["1.20.1", "1.24.1", "1.31.1", "1.32.0"])] == ["1.32.0"]
