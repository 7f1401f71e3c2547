"""Stores of formats 1 and 2, as releases 0.1.0 and 0.2.0 wrote them."""

import re
import sqlite3
import subprocess
from pathlib import Path

import psycopg
import pytest
from old_stores import TABLES, restore
from servers import PASSWORD
from stores import TokenEmbedder, bytes_of, open_store, stored_tokens, unpack_fixture
from support import ROOT, ids, python_command, run_python, sql

from retrieval import StoreError
from retrieval.admin.upgrade import upgrade, why_due
from retrieval.formats import import_file
from retrieval.index.segment import Segment
from retrieval.retriever import store_of

on_a_server = pytest.mark.parametrize("shared", ["database"], indirect=True)
in_a_file = pytest.mark.parametrize("shared", ["file"], indirect=True)


@pytest.fixture(params=[1, 2])
def format(request):
    return request.param


def only(format):
    return pytest.mark.parametrize("format", [format], indirect=True)


@pytest.fixture
def aged(shared, format, tmp_path):
    return restore(f"notes-{format}", shared, tmp_path / "scratch.db")


def format_of(location):
    is_server = isinstance(location, str)
    return sql(location, "SELECT version FROM format" if is_server else "PRAGMA user_version")[0][0]


def contents(store):
    found = [store.search("note w7 w9 w10", mode=one) for one in ("dense", "lexical")]
    return store.memories(), list(map(ids, found))


@pytest.fixture
def before(format, tmp_path_factory):
    """The contents, read from another copy."""
    path = restore(f"notes-{format}", tmp_path_factory.mktemp("before") / "m.db", None)
    with open_store(path, read_only=True) as store:
        return contents(store)


def test_the_first_writer_migrates_it_whole_and_embeds_nothing(memsift, aged, before):
    store = open_store(aged, embedder=(embedder := TokenEmbedder()))
    assert (format_of(aged), embedder.embedded) == (3, [])
    assert contents(store) == before and len(before[0]) == 600
    assert store.get("8").access_count == 1 and store.get("0").metadata == {"n": 0}
    assert ids(store.visible(["7", "9", "10"])) == ["9"] and ids(store.history("10")) == [
        "10",
        "11",
    ]
    assert sql(aged, "SELECT count(*) FROM items") == sql(aged, "SELECT count(*) FROM memories")
    memsift("verify", "--store", aged)
    assert store.delete("12") == 2 and store.visible("10") == []


def test_its_tables_are_then_those_of_a_new_store(aged, postgres, tmp_path):
    def layout(location):
        open_store(location).close()
        if isinstance(location, Path):
            return sql(
                location,
                "SELECT own.name, field.name, field.type FROM sqlite_master AS own, "
                "pragma_table_info(own.name) AS field UNION SELECT name, type, sql "
                "FROM sqlite_master WHERE type <> 'table' ORDER BY 1, 2",
            )
        return sql(
            location,
            "SELECT relname, attname, atttypid::text, attstattarget FROM pg_class "
            "JOIN pg_attribute ON attrelid = oid WHERE relnamespace = 'memsift'::regnamespace "
            "AND relkind IN ('r', 'p') UNION SELECT indexname, indexdef, '', 0 FROM pg_indexes "
            "WHERE schemaname = 'memsift' ORDER BY 1, 2",
        )

    if isinstance(aged, Path):
        assert layout(aged) == layout(tmp_path / "new.db")
    else:
        with postgres.database() as new:
            assert layout(aged) == layout(new)


@pytest.mark.parametrize(
    ("shared", "format"), [("file", 1), ("file", 2), ("database", 2)], indirect=True
)
def test_a_reader_leaves_it_alone_and_carries_on_when_a_writer_migrates_it(memsift, aged, format):
    reader = open_store(aged, read_only=True)
    before = contents(reader)
    assert len(before[0]) == 600 and stored_tokens(reader, "1") == [None]
    assert reader.count({"metadata.n": 5}) == 1 and reader.search("note w5", 1)[0].id == "5"
    assert ids(reader.history("11")) == ["10", "11"] and ids(reader.exchanges("12")) == ["11", "12"]
    memsift("verify", "--store", aged)
    assert format_of(aged) == format

    writer = open_store(aged)
    assert contents(writer) == contents(reader) == before
    writer.add("a later note", id="later", tags="new", pinned=True)
    assert reader.search("later", 1, mode="lexical")[0].memory.tags == ("new",)
    memsift("verify", "--store", aged)


@only(1)
@in_a_file
def test_the_copy_of_format_1_follows_the_file_and_is_never_left_behind(aged, tmp_path):
    program = """
        import os, sqlite3
        from pathlib import Path
        from stores import open_store
        reader = open_store(sys.argv[1], read_only=True)
        assert reader.search("w5", 1, mode="lexical")[0].id == "5"
        assert os.listdir(os.environ["TMPDIR"]) == []
        with sqlite3.connect(sys.argv[1]) as db:
            db.execute("DELETE FROM memories WHERE id = '5'")
        assert reader.search("w5", mode="lexical") == [] and reader.count() == 599
    """
    (temporary := tmp_path / "temporary").mkdir()
    run_python(program, aged, TMPDIR=str(temporary), SQLITE_TMPDIR=str(temporary))
    assert format_of(aged) == 1 and list(temporary.iterdir()) == []


@only(1)
@on_a_server
def test_a_server_of_format_1_asks_a_reader_for_the_upgrade(memsift, aged):
    with pytest.raises(StoreError, match=r"has format 1.*`memsift upgrade`"):
        open_store(aged, read_only=True)
    assert "`memsift upgrade`" in memsift("doctor", "--store", aged, status=1).out
    memsift("upgrade", "--store", aged)
    assert open_store(aged, read_only=True).count() == 600


@only(2)
def test_an_upgrade_saves_the_analysis_that_format_2_lacks(aged, memsift, monkeypatch):
    memsift("upgrade", "--store", aged)
    store, analysed, analyse = open_store(aged), [], Segment.of
    monkeypatch.setattr(Segment, "of", lambda *given: analysed.extend(given[0]) or analyse(*given))
    assert store.search("note w5", 1)[0].id == "5" and len(analysed) < 16


def test_what_the_earlier_releases_ask_first_of_a_scope_fails(aged):
    """They ask it in each transaction on memories, and so neither read nor change any."""
    open_store(aged).close()
    for column in ("life", "incarnation"):
        with pytest.raises((sqlite3.Error, psycopg.Error), match=f"column.*{column}"):
            sql(aged, f"SELECT scope, {column}, revision, next_serial FROM scopes")


def test_a_killed_migration_leaves_it_whole_and_the_next_one_succeeds(
    memsift, aged, format, before
):
    program = """
        import os, signal
        from stores import open_store
        from retrieval.store.postgres.connection import PostgresConnection
        from retrieval.store.sqlite import connection
        from retrieval.store.sqlite.connection import SqliteConnection

        # A small cache makes SQLite write pages of the unfinished migration to its log.
        connection._FIRST_CACHE_KB = 20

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
    moments = ["RENAME", "TABLE items", "EXISTS sessions"]
    if isinstance(aged, str):
        moments += ["UPDATE format"]
    else:
        moments += ["FROM memories_slots", "DROP TABLE old_memories", "user_version = 3"]
    rows = [sql(aged, f"SELECT * FROM {table}") for table in ("scopes", "memories", "vectors")]
    subprocess.run(python_command(program, aged, *moments), check=True)
    assert format_of(aged) == format
    assert rows == [sql(aged, f"SELECT * FROM {one}") for one in ("scopes", "memories", "vectors")]
    assert contents(open_store(aged)) == before
    memsift("verify", "--store", aged)


@in_a_file
def test_migration_clears_what_the_earlier_release_left_of_deleted_memories(aged, format):
    def residue():
        return set(re.findall(rb"zq[0-9]+(kv|id)", bytes_of(aged.parent)))

    assert residue() == ({b"kv", b"id"} if format == 1 else {b"id"})
    size = aged.stat().st_size
    with open_store(aged) as store:
        assert residue() == set() and store.count() == 600
    assert aged.stat().st_size < 1.3 * size


@only(2)
@in_a_file
def test_a_store_of_format_2_that_cannot_be_migrated_is_searched_until_it_can(aged):
    program = """
        import logging, resource, signal
        from stores import open_store
        from retrieval import StoreError
        logging.basicConfig(stream=sys.stdout)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1]))
        store = open_store(sys.argv[1])
        assert store.search("note w5", 1)[0].id == "5"
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        store.add("There is room again")
    """
    assert "stays in format 2" in run_python(program, aged).stdout and format_of(aged) == 3


@only(1)
def test_upgrade_fills_in_token_data_and_resumes(aged):
    class Interrupting(TokenEmbedder):
        def embed_passages(self, texts):
            if "note w300 " in texts:
                raise KeyboardInterrupt
            return super().embed_passages(texts)

    with pytest.raises(KeyboardInterrupt):
        upgrade(store_of(open_store(aged, embedder=Interrupting())))
    store = open_store(aged, embedder=(embedder := TokenEmbedder()))
    assert "348 of its memories" in why_due(store_of(store))
    assert upgrade(store_of(store)) == len(embedder.embedded) == 348
    assert (upgrade(store_of(store)), why_due(store_of(store))) == (0, None)
    assert stored_tokens(store, "599") == [embedder.tokens_of("note w599 ")]
    assert len(long := stored_tokens(store, "0")) > 1 and None not in long
    assert sql(aged, "SELECT count(*) FROM snapshots") == [(1,)]


def test_doctor_names_the_command_until_it_has_run(memsift, file, format, tmp_path):
    untouched = unpack_fixture(format, file).read_bytes()
    said = memsift("doctor", "--store", file).out
    assert f"it has format {format}" in said and "run `memsift upgrade`" in said
    memsift("backup", tmp_path / "b.db", "--store", file)
    assert (file.read_bytes(), format_of(tmp_path / "b.db")) == (untouched, format)
    embedded = 22 if format == 1 else 0
    assert f"{embedded} memories got token data" in memsift("upgrade", "--store", file).err
    assert "upgrade" not in memsift("doctor", "--store", file).out.replace(str(file), "")
    assert memsift("export", "--store", file).out == (
        ROOT / f"tests/fixtures/format-{format}.jsonl"
    ).read_text("utf-8")


@on_a_server
def test_roles_keep_their_rights_and_only_the_owner_migrates(aged, format, caplog):
    role, keeper = f"worker{format}", f"keeper{format}"
    sql(aged, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE {keeper}")
    for (table,) in sql(aged, "SELECT tablename FROM pg_tables WHERE schemaname = 'memsift'"):
        sql(aged, f"ALTER TABLE {table} OWNER TO {keeper}")
    sql(aged, f"GRANT USAGE ON SCHEMA memsift TO {role}")
    sql(aged, f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA memsift TO {role}")
    refusal = pytest.raises(StoreError, match=rf"Only the role {keeper} .* `memsift upgrade`")
    if format == 1:
        with refusal:
            open_store(aged.replace("owner", role))
        open_store(aged).close()
    worker = open_store(aged.replace("owner", role))
    assert worker.search("note w5", 1)[0].id == "5"
    if format == 2:
        assert "stays in format 2" in caplog.text
        with refusal:
            worker.add("refused")
        open_store(aged).close()
    assert stored_tokens(worker, name := worker.add("accepted")) != [None]
    assert worker.delete([name, "5"]) == 2 and worker.erase("default") == 599
    owners = sql(aged, "SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'memsift'")
    assert owners == [(keeper,)]


@in_a_file
@pytest.mark.parametrize("name", TABLES)
def test_a_table_that_an_earlier_release_imported_adds_nothing(aged, tmp_path, name):
    (path := tmp_path / name).write_text(TABLES[name])
    migrated, fresh = open_store(aged, scope=name), open_store(None)
    assert import_file(migrated, path).unchanged == import_file(fresh, path).added == fresh.count()
    assert [(one.text, one.metadata) for one in migrated.memories()] == [
        (one.text, one.metadata) for one in fresh.memories()
    ]
    assert [(one.tags, one.pinned) for one in fresh.memories()] == [
        (("home", "shop"), True),
        ((), False),
        ((), False),
    ][: fresh.count()]


def test_a_csv_that_the_first_release_exported_imports_as_before(load):
    [one], _ = load(
        '\ufeff"text","id","scope","timestamp","speaker","session","type","importance","metadata",'
        '"expires_at","supersedes","derived_from","superseded_at","access_count","last_accessed"'
        '\r\n"\'=1+1","\'-a","default","2026-01-02T00:00:00+00:00","","","","",'
        '"{""tags"": [""kept""]}","","","","","",""\r\n',
        "out.csv",
    )
    assert (one.id, one.text, one.metadata, one.tags) == ("-a", "=1+1", {"tags": ["kept"]}, ())
