"""Snapshots and the approximate path. Their size limits are lowered, so that tests stay quick."""

import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support import MODES, NOW, WordEmbedder, ids, texts

from retrieval import Retriever
from retrieval.index import meaning, segment, snapshot
from retrieval.index import saved as saving
from retrieval.retriever import store_of
from retrieval.store import saved_blocks

WORDS = [f"w{number}" for number in range(300)]
QUERIES = [" ".join(random.Random(seed).sample(WORDS, 3)) for seed in range(20)]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(snapshot, "LARGE", 500)
    monkeypatch.setattr(meaning, "_NARROW", 64)
    for module in (saving, saved_blocks):
        monkeypatch.setattr(module, "BLOCK", 256)


@pytest.fixture
def analysed(monkeypatch):
    """The texts that have been tokenised."""
    seen, original = [], segment.passage_terms
    monkeypatch.setattr(
        segment, "passage_terms", lambda one: seen.append(one.record.text) or original(one)
    )
    return seen


def notes(start, end):
    for number in range(start, end):
        chance = random.Random(number)
        yield {
            "id": str(number),
            "text": " ".join(chance.choices(WORDS, k=400 if number % 97 == 0 else 6)),
            "speaker": chance.choice(["Ann", "Bo"]),
            "session": f"s{number // 10}",
            "timestamp": f"2026-{chance.randint(1, 6):02}-{chance.randint(1, 28):02}",
            "metadata": {"team": number % 50},
        }


def open_store(path, embedder=None, **options):
    return Retriever(
        store=path, embedder=embedder or WordEmbedder(96), **{"timezone": "UTC"} | options
    )


def rankings(store, **options):
    return [
        [(hit.id, pytest.approx(hit.score, abs=1e-5), hit.passage) for hit in results]
        for query in (*QUERIES[:3], "what did Ann say of w1 in March")
        for results in (store.search(query, mode=mode, now=NOW, **options) for mode in MODES)
    ]


class Narrow(WordEmbedder):
    """As with e5, any two texts have a cosine of about 0.8."""

    def embed_query(self, text):
        vector = super().embed_query(text)
        return vector / np.linalg.norm(vector) + 2 * np.eye(self.dimensions)[0]


@pytest.mark.parametrize("embedder", [WordEmbedder(96), WordEmbedder(13), Narrow(96)])
def test_the_approximate_path_finds_what_the_exact_one_does(embedder):
    store = open_store(None, embedder)
    store.add_many(notes(0, 5000))
    for mode in ("dense", "memory"):
        shared = 0
        for query in QUERIES:
            rough, exact = (
                store.search(query, mode=mode, now=NOW, exact=flag) for flag in (False, True)
            )
            shared += len(set(ids(rough)) & set(ids(exact)))
        assert shared >= 0.95 * 10 * len(QUERIES)
    assert store_of(store).indexes.peek("default").is_large


def test_it_never_returns_a_hidden_or_filtered_row(location):
    store = open_store(location)
    store.add_many(notes(0, 2000))
    store.search("w1")
    best = ids(store.search(QUERIES[0], 60, mode="dense"))
    store.delete(best[:20])
    for name in best[20:40]:
        store.update(name, expires_at="2026-01-01")
    store.add_many({"text": "other", "supersedes": name} for name in best[40:])
    for mode in MODES:
        assert set(store.search(QUERIES[0], 100, mode=mode, now=NOW).pool).isdisjoint(best)
    for teams in ([7], list(range(25))):
        found = store.search(QUERIES[0], 30, where={"metadata.team": {"$in": teams}}, now=NOW)
        assert len(found) == 30 and all(hit.memory.metadata["team"] in teams for hit in found)
    assert store.search(QUERIES[0], where={"metadata.team": "none"}) == []


def test_growing_changing_and_shrinking_rank_like_a_fresh_store(shared):
    store, chance = open_store(shared), random.Random(0)
    for start, end, deleted in ((0, 400, 10), (400, 900, 30), (900, 905, 3), (905, 906, 450)):
        store.add_many(notes(start, end))
        store.search("w1")
        for name in chance.sample(ids(store.memories()), 5):
            store.update(name, text=chance.choice(QUERIES), timestamp="2026-03-03")
        store.delete(chance.sample(ids(store.memories()), deleted))
        fresh = open_store(None)
        fresh.add_many(store.memories())
        expected = rankings(fresh, exact=True)
        assert rankings(store, exact=True) == rankings(open_store(shared), exact=True) == expected
        assert (
            store.search(QUERIES[0], 1, mode="dense")[0].id
            == fresh.search(QUERIES[0], 1, mode="dense")[0].id
        )


def test_opening_and_writing_tokenise_only_what_is_new(shared, analysed):
    with open_store(shared) as store:
        store.add_many(notes(0, 1000))
        analysed.clear()
        store.update("5", text="changed")
        store.delete("300")
        store.add("one more", supersedes="600")
    assert len(analysed) == 2
    analysed.clear()
    reopened = open_store(shared)
    assert texts(reopened.search("changed", mode="lexical")) == ["changed"]
    reopened.add("and another")
    assert texts(reopened.search("another", mode="lexical")) == ["and another"]
    assert analysed == ["one more", "and another"]


def test_a_scope_that_grows_one_memory_at_a_time_is_saved_too(shared, analysed):
    store = open_store(shared)
    for note in notes(0, 100):
        store.add(**note)
    analysed.clear()
    store.search("w1")
    assert len(analysed) < 16


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE snapshots_slots SET data = "
        "CAST(substr(data, 1, 9) || x'ff' || substr(data, 11) AS BLOB)",
        "UPDATE snapshots_slots SET data = substr(data, 1, length(data) / 2) "
        "WHERE slot IN (SELECT slot FROM snapshots WHERE block = 1)",
        "UPDATE snapshots SET stamp = 'another version'",
        "DELETE FROM snapshots WHERE block <> 2",
    ],
)
def test_a_damaged_or_foreign_snapshot_is_ignored(tmp_path, damage):
    with open_store(tmp_path / "m.db") as store:
        store.add_many(notes(0, 1000))
        expected = rankings(store)
    with closing(sqlite3.connect(tmp_path / "m.db")) as db, db:
        db.execute(damage)
    assert rankings(open_store(tmp_path / "m.db")) == expected


def test_warmup_saves_missing_snapshots(shared, analysed):
    with open_store(shared, timezone="Asia/Tokyo") as store:
        store.add_many(notes(0, 600))
    open_store(shared).warmup()
    analysed.clear()
    assert open_store(shared).search("w1") and analysed == []


def test_a_snapshot_of_what_changed_meanwhile_is_not_saved(shared, monkeypatch):
    one, other = open_store(shared), open_store(shared)
    original = segment.Segment.to_bytes

    def overtaken(self):
        monkeypatch.setattr(segment.Segment, "to_bytes", original)
        other.update("3", text="overtaken")
        return original(self)

    monkeypatch.setattr(segment.Segment, "to_bytes", overtaken)
    one.add_many(notes(0, 50))
    assert ids(one.search("overtaken", mode="lexical")) == ["3"]
