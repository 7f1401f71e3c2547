"""Lost connections, restarts and failover."""

import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from servers import PgBouncer, Postgres, Relay, url, wait_until
from support import WordEmbedder, serving, sql, texts

from retrieval import Retriever, StoreError
from retrieval.store import retries

COMMIT = b"\0COMMIT\0"
"""The statement, as it stands in a message to the server."""
WAITING_FOR_STANDBY = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


def open_store(address):
    return Retriever(store=address, embedder=WordEmbedder())


@pytest.fixture
def relayed(postgres, database):
    with closing(Relay(postgres.port)) as relay:
        store = open_store(url(relay.port, database=Path(database).name))
        store.add("first note", id="first")
        yield store, relay


@pytest.mark.parametrize("delivered", [False, True])
@pytest.mark.parametrize("marker", [b"BEGIN", b"UPDATE scopes", COMMIT])
def test_a_write_that_loses_its_connection_happens_once(relayed, marker, delivered):
    store, relay = relayed

    def broken(call, *arguments, **fields):
        relay.break_at(marker, delivered=delivered)
        answer = call(*arguments, **fields)
        assert relay.marker is None
        return answer

    name = broken(store.add, "second note")
    broken(store.add_many, ["in a batch"] * 20)
    assert store.count() == 22
    assert broken(store.update, name, text="changed").text == "changed"
    assert texts(store.search("changed", mode="lexical")) == ["changed"]
    assert broken(store.delete, [name, "first"]) == 2
    assert broken(store.erase, "default") == 20


@pytest.mark.parametrize("call", ["add", "update", "erase"])
def test_a_lost_answer_never_undoes_what_another_client_did_since(relayed, database, call):
    (store, relay), other = relayed, open_store(database)

    def meanwhile():
        wait_until(lambda: texts(other.memories()) != ["first note"])
        other.erase("default")
        other.add("written since", id="first")

    relay.break_at(COMMIT, delivered=True, then=meanwhile)
    {
        "add": lambda: store.add("erased since"),
        "update": lambda: store.update("first", text="overwritten since"),
        "erase": lambda: store.erase("default"),
    }[call]()
    assert (relay.marker, texts(store.memories())) == (None, ["written since"])


def test_old_receipts_are_cleared(database, monkeypatch):
    store = open_store(database)
    sql(database, "INSERT INTO receipts VALUES ('old', true, now() - interval '1 hour')")
    sql(database, "INSERT INTO receipts VALUES ('recent', true, now() - interval '1 minute')")
    monkeypatch.setattr(secrets, "token_hex", lambda size: "0" * size)
    store.add("a note")
    assert sql(database, "SELECT token FROM receipts WHERE length(token) < 9") == [("recent",)]


def test_a_bulk_load_is_a_copy_and_survives_a_break(relayed):
    store, relay = relayed
    relay.break_at(b"COPY vectors", delivered=True)
    store.add_many(f"note {number}" for number in range(500))
    assert (relay.marker, store.count()) == (None, 501)


def test_a_read_that_loses_its_connection_is_answered(relayed):
    store, relay = relayed
    for read in (lambda: store.search("note"), store.memories, lambda: store.history("first")):
        relay.break_at(b"FROM memories", delivered=True)
        assert (texts(read()), relay.marker) == (["first note"], None)


@pytest.mark.parametrize("delivered", [False, True])
def test_a_write_that_stays_in_doubt_says_so_and_can_be_repeated(
    relayed, database, monkeypatch, delivered
):
    monkeypatch.setattr(retries, "OUTAGE_SECONDS", 0.3)
    store, relay = relayed
    relay.break_at(COMMIT, delivered=delivered, for_good=True)
    with pytest.raises(StoreError, match=r"may or may not.*'second'.*same ids is safe"):
        store.add("second note", id="second")
    with pytest.raises(StoreError, match=r"cannot be reached \(.*\)\.$"):
        store.search("note")
    direct = open_store(database)
    assert direct.count() == 1 + delivered
    direct.add("second note", id="second")
    assert direct.count() == 2


@pytest.mark.parametrize("is_bounced", [False, True])
def test_calls_wait_for_a_restart(is_bounced):
    with Postgres() as server, PgBouncer(server) as bouncer, ThreadPoolExecutor() as pool:
        store = open_store(url(bouncer.port if is_bounced else server.port))
        store.add("note before")
        server.stop()
        calls = [pool.submit(store.add, "note during"), pool.submit(store.search, "before", 1)]
        time.sleep(0.3)
        assert not any(call.done() for call in calls)
        server.start()
        assert texts(calls[1].result()) == ["note before"] and calls[0].result()
        assert len(store.search("note")) == 2


@pytest.fixture
def pair():
    with Postgres() as primary, Postgres(primary) as standby:
        yield primary, standby


def test_a_failover_under_load_loses_no_acknowledged_write(memsift, pair):
    primary, standby = pair
    primary.wait_for_standbys()
    address, acknowledged, done = url(standby.port, primary.port), [], threading.Event()

    def load(writer, reader, scope):
        for number in count():
            text = f"entry x{number} of {scope}"
            added = writer.post("/v1/add", json={"scope": scope, "memories": [{"text": text}]})
            [name] = added.raise_for_status().json()["ids"]
            acknowledged.append((scope, name, text))
            found = reader.post("/v1/search", json={"scope": scope, "query": f"x{number}"})
            assert name in found.raise_for_status().json()["pool"]
            if done.is_set():
                return

    def wait_for_writes(more):
        wanted = len(acknowledged) + more
        wait_until(lambda: len(acknowledged) >= wanted or any(one.done() for one in clients))

    with (
        serving("--store", address) as one,
        serving("--store", address) as other,
        ThreadPoolExecutor(6) as pool,
    ):
        ends = [(one, other), (other, one)] * 3
        clients = [pool.submit(load, *two, f"user{at}") for at, two in enumerate(ends)]
        try:
            wait_for_writes(150)
            primary.kill()
            time.sleep(1)
            standby.promote()
            wait_for_writes(150)
        finally:
            done.set()
        for client in clients:
            client.result()
    with Retriever(store=url(standby.port), read_only=True) as store:
        stored = [
            (scope, memory.id, memory.text)
            for scope in store.scopes()
            for memory in store.memories(scope=scope)
        ]
    assert len(stored) >= 300 and sorted(stored) == sorted(acknowledged)
    memsift("verify", "--store", address)


@pytest.mark.parametrize("how", ["pg_cancel_backend", "pg_terminate_backend"])
def test_a_write_that_no_standby_has_is_not_acknowledged(pair, monkeypatch, how):
    primary, standby = pair
    primary.wait_for_standbys()
    # The server's only sign of a cancelled wait is a warning, which this setting would hide.
    store = open_store(f"{url(primary.port)}?options=-cclient_min_messages%3Derror")
    standby.stop()
    with ThreadPoolExecutor() as pool:
        write = pool.submit(store.add, "a note")
        try:
            wait_until(lambda: primary.sql(f"SELECT {how}(pid) {WAITING_FOR_STANDBY}"))
            wait_until(store.count)
            wait_until(lambda: write.done() or primary.sql(f"SELECT 1 {WAITING_FOR_STANDBY}"))
            time.sleep(0.3)
            assert not write.done()
        finally:
            standby.start()
        assert [one.id for one in store.memories()] == [write.result()]
    if how == "pg_cancel_backend":
        # A standby that stays away ends the wait too, and the caller is told what that means.
        monkeypatch.setattr(retries, "OUTAGE_SECONDS", 0.3)
        standby.stop()
        with pytest.raises(StoreError, match=r"standbys\. The write may or may not"):
            store.add("another note")


def test_writes_lost_with_an_asynchronous_standby_leave_no_stale_index(pair):
    primary, standby = pair
    store, reader = (open_store(url(primary.port, standby.port)) for _ in range(2))
    store.add("note kept")
    wait_until(lambda: standby.sql("SELECT to_regclass('memories')") != [(None,)])
    wait_until(lambda: standby.sql("SELECT 1 FROM memories"))
    with pytest.raises(StoreError, match="is read-only"):
        open_store(url(standby.port)).add("refused")
    standby.stop()
    store.add("note lost")
    assert len(reader.search("note")) == 2
    primary.kill()
    standby.start()
    with Retriever(store=url(primary.port, standby.port), embedder=False, read_only=True) as viewer:
        assert texts(viewer.memories()) == ["note kept"]
    standby.promote()
    store.add("note later")
    assert texts(reader.search("later", mode="lexical")) == ["note later"]
