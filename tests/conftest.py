import io
import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from servers import Postgres
from support import ROOT, WordEmbedder

from retrieval import Retriever
from retrieval.cli import main
from retrieval.formats import import_file

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Each file runs in one process. The longest start first, so that all processes finish together.
_LONGEST = ["test_quality", "test_training", "test_packaging", "test_http", "test_local_embedders"]
_MARKED_FILES = {
    "browser": "inspector",
    "server": "client hosted_embedders http http_stress mcp outages postgres service signals",
    "soak": "soak",
    "install": "packaging",
    "slow": "benchmark durability erasure fitting fuzzing large_scopes limits local_embedders "
    "loop_quality quality source_histories training",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    order = {name: place for place, name in enumerate(_LONGEST)}
    items.sort(key=lambda item: order.get(item.path.stem, len(order)))
    for item in items:
        for mark, files in _MARKED_FILES.items():
            if item.path.stem.removeprefix("test_") in files.split():
                item.add_marker(mark)
        # The fixtures `location` and `shared` ask for the database by a parameter.
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = {*item.fixturenames, *(one for one in given if isinstance(one, str))}
        if names & {"postgres", "database", "server"}:
            item.add_marker("server")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    # No test may find, or change, what `memsift setup` has done on this machine.
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp() / "no data"))
    for name in list(os.environ):
        if "TRANSFORMER_RERANK" in name or name.startswith("MEMSIFT_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def datasets():
    folder = Path(os.environ.get("DATASETS", ROOT.parent / "shared" / "datasets"))
    if not (folder / "locomo").is_dir():
        pytest.skip("The public data sets are not here. Set DATASETS to their folder.")
    return folder


@pytest.fixture(scope="session")
def vector_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("vectors") / "vectors.db"


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    """The URL of an empty database."""
    with postgres.database() as address:
        yield address


@pytest.fixture
def file(tmp_path):
    return tmp_path / "m.db"


@pytest.fixture(params=["in memory", "file", "database"])
def location(request):
    """A `store=` of each kind."""
    return None if request.param == "in memory" else request.getfixturevalue(request.param)


@pytest.fixture(params=["file", "database"])
def shared(request):
    """A `store=` of each kind that can be opened twice."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def store(location):
    """An empty store, for tests that are not about meaning."""
    with Retriever(store=location, embedder=WordEmbedder(), timezone="UTC") as retriever:
        yield retriever


@pytest.fixture
def memsift(capsys):
    """Runs the command, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


@pytest.fixture
def piped(memsift, monkeypatch):
    """Runs the command with a text, or else a value as JSON, on its standard input."""

    def run(given, *arguments, status=0):
        text = given if isinstance(given, str) else json.dumps(given)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return memsift(*arguments, status=status)

    return run


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty home folder with a space in its name, and no other variable."""
    for name in list(os.environ):
        monkeypatch.delenv(name)
    (folder := tmp_path / "a home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def load(tmp_path):
    """Imports some content into a new store, and gives its memories and the summary."""

    def run(content, name="file", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        store = Retriever(embedder=False, timezone="UTC")
        summary = import_file(store, path, **options)
        return [one for scope in store.scopes() for one in store.memories(scope=scope)], summary

    return run
