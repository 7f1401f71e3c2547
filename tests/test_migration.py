"""Stores of format 1, made and kept in use by the code of release 0.1.0."""

import json
import re
import subprocess

import pytest
from servers import PASSWORD
from stores import TokenEmbedder, bytes_of, open_store, stored_tokens, unpack_fixture
from support import ROOT, ids, python_command, sql

from retrieval import StoreError
from retrieval.admin.upgrade import upgrade, why_due
from retrieval.formats import import_file
from retrieval.retriever import store_of

RELEASE = "062c49d"
# Evaluates each line that it is sent, and answers with the value or the error.
OLD_PROCESS = """
    import json, sys
    sys.path[0] = sys.argv[1]
    from support import WordEmbedder
    import retrieval
    assert retrieval.__file__.startswith(sys.argv[1])
    for line in sys.stdin:
        try:
            answer = eval(line)
        except retrieval.StoreError as error:
            answer = f"StoreError: {error}"
        print(json.dumps(answer, default=str), flush=True)
"""
NOTES = [
    {"id": str(n), "text": f"note w{n} " * (1 if n else 400), "session": "s", "metadata": {"n": n}}
    for n in range(600)
]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """Evaluates an expression in one long-running process of release 0.1.0."""
    archive = subprocess.run(
        ["git", "archive", RELEASE, "retrieval", "rerank"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"This checkout lacks the commit {RELEASE}, which has release 0.1.0.")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(python_command(OLD_PROCESS, folder), **pipes) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield evaluate


def open_in(old, location, embedder="WordEmbedder()"):
    options = f"store={str(location)!r}, embedder={embedder}, timezone='UTC'"
    return old(f"bool(store := retrieval.Retriever({options}))")


@pytest.fixture
def aged(old, shared):
    """A store of format 1, which the old process has open as `store`."""
    open_in(old, shared)
    old(f"store.add_many({NOTES!r})")
    old("store.delete(store.add('gone', supersedes='7'))")
    old("store._engine.writer.count_access('default', ['8'])")
    yield shared
    old("store.close()")


def format_of(location):
    is_server = isinstance(location, str)
    return sql(location, "SELECT version FROM format" if is_server else "PRAGMA user_version")[0][0]


def contents(store):
    return store.memories(), [
        ids(store.search("note w7 w9", mode=one)) for one in ("dense", "lexical")
    ]


def test_a_reader_leaves_it_alone_and_carries_on_when_a_writer_migrates_it(memsift, aged):
    reader = open_store(aged, read_only=True)
    before = contents(reader)
    assert len(before[0]) == 600 and stored_tokens(reader, "1") == [None]
    assert reader.count({"metadata.n": 5}) == 1 and reader.search("note w5", 1)[0].id == "5"
    memsift("verify", "--store", aged)
    assert format_of(aged) == 1

    writer = open_store(aged, embedder=(embedder := TokenEmbedder()))
    assert (format_of(aged), embedder.embedded) == (2, [])
    assert contents(writer) == contents(reader) == before
    writer.add("a later note", id="later", tags="new", pinned=True)
    assert reader.search("later", 1, mode="lexical")[0].memory.tags == ("new",)
    memsift("verify", "--store", aged)


def test_a_process_of_the_last_release_fails_every_call_and_changes_nothing(old, aged):
    assert old("len(store.search('note'))") == 10
    store = open_store(aged)
    store.add("with token data", id="new")
    before = contents(store)
    for call in (
        "search('note')",
        "get('1')",
        "add('more')",
        "update('new', text='changed')",
        "_engine.writer.count_access('default', ['1'])",
        "delete('new')",
        "erase('default')",
        "reembed(WordEmbedder(salt='other'))",
    ):
        assert re.match(r"StoreError: .*column.*life", old(f"store.{call}"))
    assert contents(store) == before
    assert "has format 2" in open_in(old, aged)


def test_a_killed_migration_leaves_format_1_whole_and_the_next_one_succeeds(memsift, old, aged):
    before = contents(open_store(aged, read_only=True))
    program = """
        import os, signal
        from stores import open_store
        from retrieval.store.postgres.connection import PostgresConnection
        from retrieval.store.sqlite import database
        from retrieval.store.sqlite.connection import SqliteConnection

        # A small cache makes SQLite write pages of the unfinished migration to its log.
        database._FIRST_CACHE_KB = 20

        def dying(execute):
            def run(self, sql, *rest):
                done = execute(self, sql, *rest)
                if fatal in sql:
                    os.kill(os.getpid(), signal.SIGKILL)
                return done
            return run

        for fatal in sys.argv[2:]:
            if (child := os.fork()) == 0:
                for kind in (PostgresConnection, SqliteConnection):
                    kind.execute = dying(kind.execute)
                open_store(sys.argv[1])
                os._exit(0)
            assert os.waitpid(child, 0)[1] == signal.SIGKILL, fatal
    """
    moments = ["RENAME", "TABLE tokens", "INDEX sessions"]
    if isinstance(aged, str):
        moments += ["DELETE FROM snapshots", "UPDATE format"]
    else:
        moments += ["DELETE FROM old_vectors", "DROP TABLE old_memories", "user_version = 2"]
    subprocess.run(python_command(program, aged, *moments), check=True)
    assert format_of(aged) == 1 and old("store.count()") == 600
    assert contents(open_store(aged, read_only=True)) == contents(open_store(aged)) == before
    memsift("verify", "--store", aged)


def test_migration_clears_what_the_last_release_left_of_deleted_text(old, file):
    open_in(old, file, embedder=False)
    old("bool(chance := __import__('random').Random(1))")
    note = "{'id': str(n), 'text': f'zq{n}kv' + ' word' * chance.randint(3, 40)}"
    old(f"bool(store.add_many({note} for n in range(6000)))")
    doomed = old("(doomed := chance.sample(range(6000), 4500))")
    old("[store.delete(map(str, doomed[at : at + 500])) for at in range(0, 4500, 500)]")
    old("store.close()")

    def residue():
        return set(map(int, re.findall(rb"zq([0-9]+)kv", bytes_of(file.parent)))) & set(doomed)

    if not residue():
        pytest.skip("This SQLite left nothing behind.")
    size = file.stat().st_size
    with open_store(file, embedder=False) as store:
        assert residue() == set() and store.count() == 1500
    assert file.stat().st_size < 1.3 * size


def test_upgrade_fills_in_token_data_and_resumes(aged):
    class Interrupting(TokenEmbedder):
        def embed_passages(self, texts):
            if "note w300 " in texts:
                raise KeyboardInterrupt
            return super().embed_passages(texts)

    assert "format 1" in why_due(store_of(open_store(aged, read_only=True)))
    with pytest.raises(KeyboardInterrupt):
        upgrade(store_of(open_store(aged, embedder=Interrupting())))
    store = open_store(aged, embedder=(embedder := TokenEmbedder()))
    assert "344 of its memories" in why_due(store_of(store))
    assert upgrade(store_of(store)) == len(embedder.embedded) == 344
    assert (upgrade(store_of(store)), why_due(store_of(store))) == (0, None)
    assert stored_tokens(store, "599") == [embedder.tokens_of("note w599 ")]
    assert len(long := stored_tokens(store, "0")) > 1 and None not in long
    assert sql(aged, "SELECT count(*) FROM snapshots") == [(1,)]


def test_doctor_names_the_command_until_it_has_run(memsift, file, tmp_path):
    untouched = unpack_fixture(1, file).read_bytes()
    assert "run `memsift upgrade`" in memsift("doctor", "--store", file).out
    memsift("backup", tmp_path / "b.db", "--store", file)
    assert (file.read_bytes(), format_of(tmp_path / "b.db")) == (untouched, 1)
    assert "22 memories got token data" in memsift("upgrade", "--store", file).err
    assert "upgrade" not in memsift("doctor", "--store", file).out.replace(str(file), "")
    assert memsift("export", "--store", file).out == (
        ROOT / "tests/fixtures/format-1.jsonl"
    ).read_text("utf-8")


@pytest.mark.parametrize("shared", ["database"], indirect=True)
def test_roles_keep_their_rights_and_only_the_owner_migrates(aged, caplog):
    sql(aged, f"CREATE ROLE worker LOGIN PASSWORD '{PASSWORD}'")
    sql(aged, "GRANT USAGE ON SCHEMA memsift TO worker")
    sql(aged, "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA memsift TO worker")
    worker = open_store(aged.replace("owner", "worker"))
    assert "stays in format 1" in caplog.text and worker.search("note w5", 1)[0].id == "5"
    with pytest.raises(StoreError, match=r"Only the role owner .* `memsift upgrade`"):
        worker.add("refused")
    open_store(aged).close()
    assert stored_tokens(worker, worker.add("accepted")) != [None]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("keep.csv", 'note,Tags,pinned\nBuy milk,"home, shop",yes\nCall Bo,,\nOdd one,[1],maybe\n'),
        ("keep.jsonl", '{"text": "Buy milk", "tags": ["home", "shop"], "pinned": true}\n'),
    ],
)
def test_a_file_that_the_last_release_imported_adds_nothing(old, file, tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    open_in(old, file)
    old(f"__import__('retrieval.formats').formats.import_file(store, {str(path)!r}), store.close()")
    migrated, fresh = open_store(file), open_store(None)
    assert import_file(migrated, path).unchanged == import_file(fresh, path).added == fresh.count()
    assert [(one.id, one.metadata) for one in migrated.memories()] == [
        (one.id, one.metadata) for one in fresh.memories()
    ]
    assert [(one.tags, one.pinned) for one in fresh.memories()] == [
        (("home", "shop"), True),
        ((), False),
        ((), False),
    ][: fresh.count()]


def test_a_csv_that_the_last_release_exported_imports_as_before(old, file, tmp_path):
    open_in(old, file)
    old("store.add('=1+1', id='-a', metadata={'tags': ['kept']})")
    old(f"__import__('retrieval.formats').formats.export_file(store, '{tmp_path}/out.csv')")
    old("store.close()")
    import_file(fresh := open_store(None), tmp_path / "out.csv")
    assert fresh.memories() == open_store(file).memories()
