"""What only a server has: its URL, its schema, its locks and PgBouncer."""

import json
import logging
import random
import subprocess
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from relay import CountingRelay
from servers import PASSWORD, PgBouncer, program, url, wait_until
from stores import TokenEmbedder
from support import WordEmbedder, free_port, ids, serving, sql, texts

from retrieval import Retriever, StoreError
from retrieval.retriever import store_of
from retrieval.store import catalog
from retrieval.store.postgres.database import CONNECTIONS
from retrieval.store.reader import ScopeReader
from retrieval.write.writer import Writer


def open_store(address, **options):
    return Retriever(store=address, embedder=TokenEmbedder(), **options)


def test_every_table_of_memories_is_partitioned_and_keyed_by_scope(database):
    open_store(database).add_many({"text": "note", "scope": str(n)} for n in range(200))
    tables = sql(
        database,
        "SELECT relname, pg_get_partkeydef(oid) FROM pg_class WHERE NOT relispartition "
        "AND relnamespace = 'memsift'::regnamespace AND relkind IN ('r', 'p')",
    )
    shared = {name for name, spread in tables if spread != "HASH (scope)"}
    assert shared == {"format", "settings", "embedders", "receipts"}
    indexes = sql(database, "SELECT tablename, indexdef FROM pg_indexes WHERE schemaname='memsift'")
    by_name = {table for table, definition in indexes if "(name COLLATE" in definition}
    assert {
        table for table, definition in indexes if "(scope" not in definition
    } == shared | by_name
    assert {table.partition("_")[0] for table in by_name} == {"scopes"}
    assert sql(database, "SELECT count(DISTINCT tableoid) FROM memories") == [(16,)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE format SET version = 4", "has format 4"),
        ("ALTER TABLE format RENAME TO other", "another program's"),
    ],
)
def test_a_newer_or_foreign_schema_is_refused_untouched(database, statement, message):
    open_store(database).add("kept")
    sql(database, statement)
    with pytest.raises(StoreError, match=message):
        open_store(database)
    assert sql(database, "SELECT text FROM memories") == [("kept",)]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    with (
        postgres.database("ENCODING 'LATIN1' TEMPLATE template0") as address,
        pytest.raises(StoreError, match=r"LATIN1.*UTF8"),
    ):
        open_store(address)


def test_reading_creates_nothing(memsift, database, tmp_path):
    (tmp_path / "notes.txt").write_text("a note")
    assert "There is no store" in memsift("stats", "--store", database, status=1).err
    dry = memsift("import", tmp_path / "notes.txt", "--store", database, "--dry-run")
    assert "1 added" in dry.out
    assert sql(database, "SELECT to_regnamespace('memsift')") == [(None,)]


def test_the_documented_privileges_suffice(database):
    sql(database, f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
    sql(database, f"CREATE ROLE viewer LOGIN PASSWORD '{PASSWORD}'")
    app, viewer = (database.replace("owner", name) for name in ("app", "viewer"))
    with pytest.raises(StoreError, match="permission denied"):
        open_store(app)
    sql(database, "CREATE SCHEMA memsift AUTHORIZATION app")
    open_store(app).add("a note")
    with pytest.raises(StoreError, match="USAGE"):
        open_store(viewer, read_only=True)
    sql(database, "GRANT USAGE ON SCHEMA memsift TO viewer")
    sql(database, "GRANT SELECT ON ALL TABLES IN SCHEMA memsift TO viewer")
    assert texts(open_store(viewer, read_only=True).search("note")) == ["a note"]


def test_a_database_that_is_fenced_off_takes_no_write(database):
    open_store(database).add("a note")
    sql(database, f"ALTER DATABASE {Path(database).name} SET default_transaction_read_only = on")
    store = open_store(database)
    with pytest.raises(StoreError, match="is read-only"):
        store.add("more")
    assert texts(store.search("note")) == ["a note"]


@pytest.fixture
def stall(monkeypatch):
    """Holds the first write to the scope "slow" just before its commit."""
    reached, released, due = threading.Event(), threading.Event(), Writer._due

    def stalled(self, writer):
        if writer.name == "slow" and not reached.is_set():
            reached.set()
            released.wait(60)
        return due(self, writer)

    monkeypatch.setattr(Writer, "_due", stalled)
    yield reached, released
    released.set()


def test_a_slow_commit_holds_up_only_its_own_scope_and_is_not_missed(database, stall):
    store, reader = open_store(database), open_store(database)
    store.add("note zero", scope="fast")
    reached, released = stall
    with ThreadPoolExecutor() as pool:
        first = pool.submit(store.add, "note one", scope="slow")
        assert reached.wait(60)
        second = pool.submit(reader.add, "note two", scope="slow")
        wait_until(lambda: sql(database, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        store.add("note three", scope="fast")
        assert len(reader.search("note", scope="fast")) == 2
        assert reader.search("note", scope="slow") == [] and not (first.done() or second.done())
        released.set()
    assert set(ids(reader.search("note", scope="slow"))) == {first.result(), second.result()}


def churn(address):
    """More threads than connections write across scopes, in any order, while another searches."""
    store, reader, scopes = open_store(address), open_store(address), list("abcd")

    def work(seed):
        chance = random.Random(seed)
        for _ in range(12):
            name, scope, action = str(chance.randrange(6)), chance.choice(scopes), chance.random()
            if action < 0.7:
                text = f"note {chance.random()}"
                store.add_many(
                    {"id": f"{name}-{at}", "text": text, "scope": one}
                    for one in chance.sample(scopes, 3)
                    for at in range(5)
                )
            elif action < 0.9:
                store.delete(f"{name}-0", scope=scope)
            else:
                store.erase(scope)
            reader.search("note", scope=scope)

    with ThreadPoolExecutor(CONNECTIONS + 2) as pool:
        list(pool.map(work, range(CONNECTIONS + 2)))
    for scope in scopes:
        stored = {(one.id, one.text) for one in store.memories(scope=scope)}
        for mode in ("lexical", "dense"):
            found = reader.search("note", 100, scope=scope, mode=mode)
            assert {(hit.id, hit.text) for hit in found} == stored
    return store


def test_contending_writers_neither_deadlock_nor_outrun_a_reader(memsift, postgres, database):
    # A stricter default must change nothing.
    name = Path(database).name
    sql(database, f"ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'")
    assert churn(database).scopes()
    memsift("verify", "--store", database)
    assert "deadlock" not in (postgres.folder / "log").read_text()


def test_it_works_behind_pgbouncer(memsift, postgres, database):
    with PgBouncer(postgres) as bouncer:
        address = url(bouncer.port, database=Path(database).name)
        store = churn(address)
        store.add_many(f"note {number}" for number in range(300))
        assert store.reembed(WordEmbedder(salt="new")) >= 300
        assert texts(store.search("note 7", 1, mode="dense")) == ["note 7"]
        memsift("verify", "--store", address)


def test_an_add_and_a_warm_search_take_few_round_trips(database):
    open_store(database).add_many(f"note {number}" for number in range(100))
    with CountingRelay(database) as relay:
        store = open_store(relay.url)

        def trips(call, *arguments, **options):
            before = relay.round_trips
            assert call(*arguments, **options)
            return relay.round_trips - before

        store.add("the first through this connection")
        assert trips(store.add, "a note", id="own", tags=["a"], session="chat") == 5
        assert trips(store.add, "the first of its scope", scope="new") == 6
        # Now and then, an add also saves a snapshot.
        adds = [trips(store.add, f"another note {number}") for number in range(64)]
        assert adds.count(5) == 60 and sum(adds) <= 6 * len(adds)
        store.search("note")
        assert trips(store.search, "another note 7") == 3


def test_a_write_through_one_worker_is_in_the_other_s_next_search(database):
    with serving("--store", database) as one, serving("--store", database) as other:
        for number in range(10):
            writer, reader = (one, other) if number % 2 else (other, one)
            memory = {"id": str(number), "text": f"The gate code is {number}"}
            for route, body in (("add", {"memories": [memory]}), ("delete", {"ids": ["5"]})):
                writer.post(f"/v1/{route}", json={"scope": "s", **body}).raise_for_status()
            found = reader.post("/v1/search", json={"scope": "s", "query": "gate code"}).json()
            assert set(found["pool"]) == {str(n) for n in range(number + 1)} - {"5"}


def test_a_restored_dump_matches_no_stale_index(database, tmp_path):
    store, reader = open_store(database), open_store(database)
    store.add("note kept")
    subprocess.run([program("pg_dump"), "-Fc", "-f", tmp_path / "dump", database], check=True)
    store.add("note undone")
    assert len(reader.search("note")) == 2
    sql(database, "DROP SCHEMA memsift CASCADE")
    subprocess.run([program("pg_restore"), "-d", database, tmp_path / "dump"], check=True)
    store.add("note later")
    assert texts(reader.search("later", mode="lexical")) == ["note later"]


SECRET = "s3cr3t"


@pytest.mark.parametrize(
    "pattern",
    [
        "postgresql://owner:{secret}@127.0.0.1:{port}/postgres",
        "postgres://owner@127.0.0.1:{port}/postgres?password={secret}",
        "postgresql://owner:{secret}@127.0.0.1:{closed},127.0.0.1:{port}/postgres",
        "postgresql://owner:{secret}@127.0.0.1:{closed}/postgres",
        "postgresql://owner:{secret}@127.0.0.1:{port}/postgres?sslmode=wrong",
        "postgresql://owner:{secret}@127.0.0.1:{port}/postgres?unknown=1",
        "postgresql://owner:{secret}@127.0.0.1:{port}/postgres?connect_timeout=soon",
        "postgresql://owner:{secret}%zz@127.0.0.1:{port}/postgres",
        "postgresql://owner:a@{secret}@127.0.0.1:{port}/postgres",
        "postgresql://owner:1/{secret}@127.0.0.1:{port}/postgres",
        "postgresql://owner:{secret}@[::1/postgres",
        "postgresql://127.0.0.1:{secret}",
        "postgresql+psycopg://owner:{secret}@127.0.0.1:{port}/postgres",
        "postgresql:/owner:{secret}@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password={secret}",
    ],
)
def test_no_error_or_log_shows_a_password(
    memsift, postgres, caplog, monkeypatch, tmp_path, pattern
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.chdir(tmp_path)
    address = pattern.format(secret=SECRET, port=postgres.port, closed=free_port())
    with pytest.raises((StoreError, ValueError)) as raised:
        open_store(address)
    printed = [
        *memsift("stats", "--store", address, status=1),
        *memsift("doctor", "--store", address, status=1),
        *memsift("backup", address, "--store", address, status=2),
    ]
    if "@" in address or "password" in address:
        printed += memsift("stats", "--store", "m.db", address, status=2)
    assert SECRET not in "".join([*traceback.format_exception(raised.value), *printed, caplog.text])
    assert list(tmp_path.iterdir()) == []


def test_a_working_store_is_named_without_its_password(memsift, database):
    open_store(database).add("a note")
    facts = json.loads(memsift("stats", "--store", database, "--json").out)
    assert facts["store"] == database.replace(f":{PASSWORD}", "") and facts["bytes"] > 0


def test_a_scope_that_the_planner_has_not_seen_is_not_scanned_for_each_lookup(database):
    def rows_read():
        # A backend reports its counts as it leaves.
        others = "datname = current_database() AND backend_type = 'client backend'"
        others = f"SELECT FROM pg_stat_activity WHERE {others} AND pid <> pg_backend_pid()"
        wait_until(lambda: not sql(database, others))
        return sql(
            database,
            "SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) "
            "+ (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)",
        )[0][0]

    size = 5000
    with open_store(database) as retriever:
        retriever.add_many({"text": f"note {n}", "scope": str(n % 100)} for n in range(2000))
        partitions = "SELECT relname FROM pg_stat_user_tables WHERE relname ~ '_[0-9]+$'"
        for (name,) in sql(database, partitions):
            sql(database, f"ALTER TABLE {name} SET (autovacuum_enabled = off)")
        sql(database, "ANALYZE")
        retriever.add("the first", scope="new", session="short", pinned=True)
        retriever.add_many(
            {"id": str(n), "text": f"note {n}", "scope": "new", "session": "long"}
            for n in range(size)
        )
    before = rows_read()
    with open_store(database) as retriever:
        for number in range(0, size, size // 10):
            assert retriever.get(str(number), scope="new").text == f"note {number}"
            assert len(retriever.history(str(number), scope="new")) == 1
        with store_of(retriever).database.reading() as db:
            scope = ScopeReader(db, "new")
            assert scope.pinned() == scope.in_session("short", 5) == scope.by_serial([0])
            assert [one.record.id for one in scope.in_session("long", 2)] == ["4998", "4999"]
            assert all(scope.tokens([(serial, 0) for serial in range(0, size, 100)]))
            assert catalog.scope_names(db, "ne") == ["new"]
    assert 0 < rows_read() - before < size


def test_the_planner_keeps_no_sample_of_memories(database):
    open_store(database).add_many({"text": "a secret", "scope": "private"} for _ in range(50))
    sql(database, "ANALYZE")
    sampled = sql(database, "SELECT tablename FROM pg_stats WHERE schemaname = 'memsift'")
    assert {name for (name,) in sampled} == {"format", "settings", "embedders", "receipts"}
