"""Writers that meet: each wait ends, each retry is bounded, and a planned write is atomic."""

import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest
from servers import wait_until
from stores import TokenEmbedder, open_store
from support import ids, python_command

from retrieval import StoreError
from retrieval.core.memory import Record
from retrieval.retriever import store_of
from retrieval.store import base
from retrieval.store.locks import FairSemaphore
from retrieval.write.entries import Entry
from retrieval.write.writer import Plan, Writer


@contextmanager
def held(location, scopes):
    """Another process's write to these scopes, which does not end."""
    if isinstance(location, Path):
        with closing(sqlite3.connect(location)) as db:
            yield db.execute("BEGIN IMMEDIATE")
    else:
        with psycopg.connect(location) as db:
            yield db.execute(
                "SELECT FROM memsift.scopes WHERE name = ANY (%s) FOR UPDATE", [scopes]
            )


@pytest.mark.parametrize(
    ("shared", "scopes"), [("file", 1), ("database", 1), ("database", 20)], indirect=["shared"]
)
def test_waiting_writers_hold_up_no_reader_and_give_up_together(shared, monkeypatch, scopes):
    busy = [f"busy{n}" for n in range(scopes)]
    store, second = open_store(shared), open_store(shared)
    store.add_many({"id": "a", "text": "note", "scope": scope} for scope in [*busy, "free"])
    store.search("note", scope="free")
    monkeypatch.setattr(base, "LOCK_SECONDS", 1.5)
    with held(shared, busy), ThreadPoolExecutor(22) as pool:
        writers = [store] * 20 + [second] * 2
        writes = [
            pool.submit(one.add, "more", scope=busy[n % scopes]) for n, one in enumerate(writers)
        ]
        time.sleep(0.2)
        assert ids(store.search("note", scope="free")) == ["a"]
        if isinstance(shared, str) and scopes == 1:
            store.add("another scope's writer", scope="free")
        assert not any(write.done() for write in writes)
        # One after another, they would take more than 30 s.
        assert not wait(writes, 10).not_done
    assert all("stayed locked" in str(write.exception()) for write in writes)
    assert store.count(scope=busy[0]) == 1


def test_a_thread_that_comes_back_at_once_overtakes_no_waiting_one():
    semaphore, order = FairSemaphore("It stayed locked.", limit=1), []

    def enter(name):
        with semaphore.held(base.lock_deadline()):
            order.append(name)

    with ThreadPoolExecutor(3) as pool:
        with semaphore.held(base.lock_deadline()):
            for number in range(3):
                pool.submit(enter, number)
                wait_until(lambda waiting=number + 1: len(semaphore._claims) > waiting)
        enter("again")
    assert order == [0, 1, 2, "again"]


def test_a_write_that_is_overtaken_embeds_what_is_missing_under_the_lock(shared):
    rival, names = open_store(shared), count()

    class Overtaken(TokenEmbedder):
        def embed_passages(self, texts):
            # The rival gets in while the scope is not locked, which is only the first time.
            if next(names) == 0:
                rival.update("a", speaker="rival")
            return super().embed_passages(texts)

    rival.add("first", id="a")
    updated = open_store(shared, embedder=Overtaken()).update("a", text="second")
    assert (updated.text, updated.speaker, next(names)) == ("second", "rival", 2)


def test_a_planned_write_is_atomic_between_writers(shared):
    stores = [open_store(shared) for _ in range(4)]

    def next_turn(scope):
        last = scope.in_session("chat", 1)
        number = int(last[0].record.id) + 1 if last else 0
        turn = Record(str(number), f"turn {number}", session="chat")
        return Plan([Entry("default", turn, "a turn")])

    def write(store):
        writer = Writer(store_of(store))
        return [one.record.id for _ in range(5) for one in writer.write(["default"], next_turn)]

    with ThreadPoolExecutor(4) as pool:
        written = [name for own in pool.map(write, stores) for name in own]
    assert sorted(written, key=int) == ids(stores[0].memories()) == list(map(str, range(20)))

    def last_three(writer):
        return writer.delete([one.record.id for one in writer.in_session("chat", 3)])

    assert Writer(store_of(stores[0])).remove("default", last_three) == 3
    assert ids(stores[1].memories()) == list(map(str, range(17)))


def test_a_store_opens_while_other_processes_close_it(file, monkeypatch):
    open_store(file).close()
    log, stat, calls = Path(f"{file}-wal"), Path.stat, count()

    def vanishing(path, **options):
        """The log is there when it is first looked at, and gone by the next look."""
        return stat(file if path == log and next(calls) == 0 else path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", vanishing)
        open_store(file).close()
    program = """
        from retrieval.store.location import open_database
        for number in range(60):
            database = open_database(sys.argv[1], read_only=number % 3 == 0)
            if number % 3 == 1:
                with database.writing() as db:
                    db.execute("REPLACE INTO settings VALUES ('count', ?)", [number])
            database.size()
            database.close()
    """
    openers = [subprocess.Popen(python_command(program, file)) for _ in range(3)]
    assert [one.wait(120) for one in openers] == [0] * 3


def test_the_page_caches_of_many_threads_stay_small(file):
    with open_store(file) as store, ExitStack() as stack:
        lent = [stack.enter_context(store_of(store).database.reading()) for _ in range(33)]
        kilobytes = [-db.rows("PRAGMA cache_size")[0][0] for db in lent]
    assert sum(kilobytes) < 17_000


def test_a_sqlite_that_is_too_old_is_refused_by_name(file, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.22.0")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(StoreError, match=r"has SQLite 3\.22\.0, but a store needs 3\.24\.0"):
        open_store(file)
    assert not file.exists()
