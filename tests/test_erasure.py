"""What is deleted from a file is in none of its bytes, whatever came before."""

import logging
import os
import random
import re
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from hashlib import shake_128

import numpy as np
import pytest
from stores import TokenEmbedder, bytes_of, open_store
from support import MEMSIFT, ids, run_python, sql

from retrieval.index.postings import term_key
from retrieval.store.rows import name_key
from retrieval.store.sqlite import tables
from retrieval.store.sqlite.connection import SqliteConnection

MARKER = re.compile(rb"zq[0-9]{6}kv")


class QuickEmbedder(TokenEmbedder):
    def embed_query(self, text):
        return np.frombuffer(shake_128(text.encode()).digest(96), np.int16).astype(np.float32)


class History:
    """Random writes, with a model of the markers and derived bytes that belong to each memory."""

    def __init__(self, store, seed):
        self.store, self.chance, self.embedder = store, random.Random(seed), QuickEmbedder()
        self.alive, self.derived, self.markers = {}, set(), iter(range(10**6))

    def marker(self):
        return f"zq{next(self.markers):06}kv"

    def fields(self):
        chance, marker = self.chance, self.marker()
        length = chance.choice([1000, 4000]) if chance.random() < 0.01 else chance.randint(3, 40)
        words = (marker if at % 7 == 0 else f"wörd{chance.randrange(500)}" for at in range(length))
        fields = {
            "text": " ".join(words),
            "metadata": {"note": self.marker(), "padding": "x" * chance.choice([0, 30, 300, 5000])},
            "tags": [self.marker()],
            "speaker": self.marker(),
            "session": self.marker(),
        }
        return {
            name: one for name, one in fields.items() if name == "text" or chance.random() < 0.4
        }

    def step(self):
        chance, scope = self.chance, self.chance.choice("ab")
        names = [name for own, name in self.alive if own == scope]
        action = chance.random() if names else 0
        some = chance.sample(names, min(len(names), chance.choice([1, 30, 300])))
        if action < 0.5:
            added = [str(chance.random()) for _ in range(chance.choice([1, 50, 400]))]
            items = {name: self.fields() for name in added + some[:20]}
            self.store.add_many(({"id": name, **one} for name, one in items.items()), scope=scope)
            for name, fields in items.items():
                self.remember(scope, name, fields)
        elif action < 0.6:
            self.store.update(some[0], scope=scope, **(changes := self.fields()))
            self.remember(scope, some[0], self.alive[scope, some[0]] | changes)
        elif action < 0.7:
            # These make rows grow where they are.
            self.store.record_access(some, scope=scope)
            self.store.update(names[-1], scope=scope, supersedes=names[0] if names[1:] else None)
        else:
            if action < 0.98:
                self.store.delete(some, scope=scope)
            else:
                self.store.erase(scope)
            for name in some if action < 0.98 else names:
                del self.alive[scope, name]

    def remember(self, scope, name, fields):
        self.alive[scope, name] = fields
        self.derived |= self.traces(fields)

    def traces(self, fields):
        """Eight bytes each of a short memory's index term, vector and token data."""
        text = f"{fields['speaker']}: {fields['text']}" if "speaker" in fields else fields["text"]
        if len(text) > 500:
            return set()
        vector = self.embedder.embed_query(text).astype(np.float32)
        halves = (vector / np.sqrt(np.vecdot(vector, vector))).astype("<f2").tobytes()
        term = np.int64(term_key(fields["text"].split()[0])).tobytes()
        return {term, halves[:8], self.embedder.tokens_of(text)[-8:]}

    def check(self, content):
        wanted = set(MARKER.findall(repr(self.alive).encode()))
        assert set(MARKER.findall(content)) - wanted == set()
        kept = set().union(*map(self.traces, self.alive.values()))
        found = find(self.derived, content)
        assert found - kept == set()
        # The search does find what should be there, bar what straddles two pages.
        assert len(found) >= 0.6 * len(kept)


def find(traces, content):
    """Those of the eight-byte `traces` that are anywhere in `content`."""
    wanted, found = np.frombuffer(b"".join(traces), np.uint64), set()
    sieve = np.zeros(1 << 20, bool)
    sieve[wanted >> 44] = True
    for shift in range(8):
        words = np.frombuffer(content, np.uint64, (len(content) - shift) // 8, shift)
        words = words[sieve[words >> 44] & (words != 0)]
        found |= {word.tobytes() for word in np.intersect1d(words, wanted)}
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("ERASURE_SEEDS", 1))))
def test_nothing_that_is_gone_is_in_the_files_after_any_history(file, seed):
    # A second Retriever keeps the log in place, as other processes would.
    with open_store(file, embedder=QuickEmbedder()) as store, open_store(file, embedder=False):
        history = History(store, seed)
        for _ in range(3):
            for _ in range(25):
                history.step()
            history.check(bytes_of(file.parent))
        assert sum(store.count(scope=scope) for scope in "ab") == len(history.alive)


def test_no_id_that_was_deleted_is_in_the_files(file):
    chance = random.Random(0)
    names = [f"notes/{'x' * chance.randrange(60)}/zq{n:06}kv.md" for n in range(3000)]
    chance.shuffle(names)
    with open_store(file, embedder=False) as store:
        store.add_many({"id": name, "text": "a note"} for name in names[:1500])
        store.add_many(
            {"id": name, "text": "a note", chance.choice(["supersedes", "derived_from"]): older}
            for name, older in zip(names[1500:], names, strict=False)
        )
        chance.shuffle(names)
        for at in range(0, 1800, 200):
            store.delete(names[at : at + 200])
        kept = MARKER.findall(" ".join(one.id for one in store.memories()).encode())
        assert set(MARKER.findall(bytes_of(file.parent))) == set(kept) != set()


def test_ids_with_one_key_stay_apart(store):
    one, other = "note-67316", "note-392190"
    assert name_key(one) == name_key(other)
    store.add("the first", id=one, session=one)
    assert store.get(other) is None and store.delete(other) == 0
    with pytest.raises(ValueError, match="has no memory"):
        store.add("a fact", derived_from=other)
    store.add("the second", id=other, session=other)
    store.add("a fact", id="fact", derived_from=other)
    store.add("of both", id="both", derived_from=[one, other])
    store.add("the next", id="next", supersedes=one)
    store.record_access(other)
    assert [store.get(name).access_count for name in (one, other)] == [0, 1]
    assert (ids(store.visible([one, other])), ids(store.history(other))) == ([other], [other])
    assert store.delete(one) == 2 and ids(store.memories()) == [other, "fact", "next"]


def test_sqlite_never_moves_a_slot_and_a_vacant_one_is_used_again():
    """This is what erasure rests on, for every size of value around the limits of a page."""
    with closing(sqlite3.connect(":memory:", factory=SqliteConnection)) as db:
        db.execute("PRAGMA secure_delete = ON")
        tables.create(db)
        sizes = [*range(200), *range(3950, 4250), *range(8100, 8300), 16_400, 2_100_000]
        random.Random(0).shuffle(sizes)

        def fill():
            columns = ["scope", "serial", "generation", "data"]
            db.insert("vectors", columns, ((1, at, 1, b"\xee" * n) for at, n in enumerate(sizes)))

        def leaves():
            pages = "SELECT pageno, ncell, unused FROM dbstat WHERE name = 'vectors_slots'"
            try:
                return db.rows(f"{pages} AND pagetype = 'leaf'")
            except sqlite3.OperationalError:
                pytest.skip("This SQLite was built without dbstat.")

        fill()
        before = leaves()
        db.execute("DELETE FROM vectors")
        assert leaves() == before and b"\xee" * 4 not in db.serialize()
        sizes.reverse()
        fill()
        assert leaves() == before


def test_a_delete_does_the_same_work_in_a_larger_store(tmp_path):
    def pages_changed(size):
        path = tmp_path / f"{size}.db"
        with open_store(path, embedder=False) as store:
            store.add_many(
                {"id": str(n), "text": "note", "scope": str(n // 500)} for n in range(size)
            )
        before = np.fromfile(path, np.uint8).reshape(-1, 4096)
        with open_store(path, embedder=False) as store:
            store.delete("250", scope="0")
        after = np.fromfile(path, np.uint8).reshape(-1, 4096)
        return (before != after[: len(before)]).any(axis=1).sum() + abs(len(after) - len(before))

    assert 0 < pages_changed(8000) <= pages_changed(1000) + 4


def test_the_space_of_deleted_memories_is_used_again_or_given_back(memsift, file):
    def size_after_filling():
        with open_store(file) as store:
            store.erase("default")
            store.add_many(
                {"id": f"zq{n:06}kv", "text": "word " * (n % 90 + 1)} for n in range(900)
            )
        return file.stat().st_size

    full = size_after_filling()
    assert size_after_filling() <= 1.02 * full
    with open_store(file) as store:
        store.delete(f"zq{n:06}kv" for n in range(20, 900))
        memsift("compact", "--store", file)
        assert file.stat().st_size < full / 4
        assert len(set(MARKER.findall(bytes_of(file.parent)))) == 20
        store.update("zq000003kv", text="changed zq999999kv")
        assert store.delete("zq000003kv") == 1 and b"zq999999kv" not in bytes_of(file.parent)
    memsift("verify", "--store", file)


def test_a_change_that_was_made_on_a_full_disk_returns_and_warns(file):
    program = """
        import logging, os, resource, signal
        from stores import open_store
        logging.basicConfig(stream=sys.stdout)
        with open_store(sys.argv[1]) as store:
            store.add_many(f"early note {number} " * 30 for number in range(1500))
        store = open_store(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]), usual[1]))
        names = store.add_many(f"late note zq{number:06}kv " * 20 for number in range(60))
        assert store.delete(names[0]) == 1
        assert store.update(names[1], text="changed").text == "changed"
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        store.add("There is room again")
        os._exit(sys.stdout.flush() or 0)
    """
    assert run_python(program, file).stdout.count("the old text is still in the files") == 2
    assert min(MARKER.findall(bytes_of(file.parent))) == b"zq000002kv"


def test_a_paused_export_holds_nothing_up(file, caplog):
    with open_store(file, embedder=False) as store:
        names = store.add_many(f"note zq{number:06}kv " * 20 for number in range(1000))
        with subprocess.Popen(
            [*MEMSIFT, "export", "--store", file], stdout=subprocess.PIPE
        ) as export:
            export.stdout.readline()
            store.delete(names[-1])
            assert caplog.text == "" and b"zq000999kv" not in bytes_of(file.parent)
            assert len(export.stdout.readlines()) == 999


def test_a_long_reader_delays_only_the_delete_and_only_until_a_later_write(file, caplog):
    with open_store(file) as store, closing(sqlite3.connect(file, isolation_level=None)) as reader:
        name = store.add("note zq000001kv")
        reader.executescript("BEGIN; SELECT count(*) FROM memories")
        deleting = threading.Thread(target=store.delete, args=[name])
        with caplog.at_level(logging.WARNING):
            deleting.start()
            while sql(file, "SELECT 1 FROM memories"):
                time.sleep(0.005)
            # The delete takes the lock only for moments, so another writer gets it meanwhile.
            with closing(sqlite3.connect(file, timeout=0.3, isolation_level=None)) as writer:
                time.sleep(0.1)
                writer.executescript("BEGIN IMMEDIATE; COMMIT")
            deleting.join(8)
        assert not deleting.is_alive() and "still in the files" in caplog.text
        assert MARKER.search(bytes_of(file.parent))
        reader.execute("COMMIT")
        store.add("a later note")
        assert not MARKER.search(bytes_of(file.parent))
