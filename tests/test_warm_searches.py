"""What a loaded index saves a search: searches share it, and they read little from the store."""

import copy
import dataclasses
import gc
import json
import pickle
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC

import numpy as np
import pytest
from relay import CountingRelay
from stores import TokenEmbedder, open_store
from support import NOW, ids, sql

from retrieval.core.memory import Stored
from retrieval.core.results import Hit, for_json
from retrieval.core.where import parse_where
from retrieval.embed.tokens import Tokens
from retrieval.index import snapshot, vectors
from retrieval.index.vocabulary import Vocabulary, list_words
from retrieval.retriever import store_of
from retrieval.store.reader import ScopeReader


class Matching(TokenEmbedder):
    """Its queries have token vectors too, so a search reads token data."""

    def embed_turn(self, text):
        own = np.array([self.embed_query(word) for word in text.split()], np.float32)
        own = np.resize(own, (len(own), 96)) + np.float32(0.1)
        return self.embed_query(text), Tokens(own, np.ones(len(own)), [[]] * len(own))


def notes(start, end):
    for n in range(start, end):
        text = " ".join(f"w{word}" for word in random.Random(n).sample(range(60), 5))
        yield {"id": str(n), "text": text, "timestamp": "2026-01-01", "metadata": {"team": n % 7}}


def scores(store, query="w1 w2", **options):
    hits = store.search(query, now=NOW, **options)
    return [(hit.id, pytest.approx(hit.score, abs=1e-5)) for hit in hits]


@pytest.fixture
def token_reads(monkeypatch):
    reads, tokens = [], ScopeReader.tokens
    monkeypatch.setattr(ScopeReader, "tokens", lambda *given: reads.append(1) or tokens(*given))
    return reads


def test_a_search_under_way_holds_up_nobody_and_sees_no_later_change(shared):
    store = open_store(shared)
    store.add_many(one | {"session": "s", "speaker": "Ann"} for one in notes(0, 40))
    store.count({"metadata.team": 1})
    where = parse_where({"metadata.team": {"$gte": 0}}, UTC)

    def everything(view):
        rows = view.matching(where).nonzero()[0]
        columns = {name: column.tolist() for name, column in view.columns.items()}
        return columns, view.ids(rows), view.load(rows), view.vectors(rows).tolist()

    def change():
        store.add("w1 w2", id="new", session="s", speaker="Bo", metadata={"team": 99})
        store.delete("3")
        store.update("4", text="changed")
        return set(ids(store.search("w1 w2", 50, where={"metadata.team": {"$gte": 0}})))

    def work(view):
        before = everything(view)
        with ThreadPoolExecutor(1) as other:
            assert other.submit(change).result(20) == {*map(str, range(40)), "new"} - {"3"}
        assert everything(view) == before

    store_of(store).indexes.read(["default"], work)


def test_a_write_leaves_the_arrays_of_the_index_where_they_are():
    store, indexes = (made := open_store(None)), store_of(made).indexes
    store.add_many(notes(0, 200))
    snapshots = []
    for note in notes(200, 203):
        store.add(**note)
        store.search("w1")
        snapshots.append(indexes.peek("default"))
    old, new = snapshots[-2:]
    assert (old.size, new.size) == (202, 203)
    assert all(np.shares_memory(old.columns[name], new.columns[name]) for name in old.columns)
    assert np.shares_memory(old.vectors._matrix, new.vectors._matrix)


@pytest.mark.parametrize("large", [20_000, 20])
def test_searches_beside_a_writer_see_every_write_that_came_before(shared, monkeypatch, large):
    monkeypatch.setattr(snapshot, "LARGE", large)
    monkeypatch.setattr(vectors, "_UNSCANNED", 4)
    store, done, finished = open_store(shared, embedder=Matching()), [29], threading.Event()
    store.add_many(one | {"session": "s"} for one in notes(0, 30))

    def read():
        while not finished.is_set():
            last, found = done[0], [int(name) for name in ids(store.search("w1 w2", 50))]
            assert min(found) > last - 30 and max(found) >= last and len(found) in (30, 31)

    with ThreadPoolExecutor(3) as threads:
        readers = [threads.submit(read) for _ in range(3)]
        try:
            for done_now, note in enumerate(notes(30, 55), 30):
                store.add(**note, session="s")
                store.delete(str(done_now - 30))
                done[0] = done_now
        finally:
            finished.set()
    assert [one.result() for one in readers] == [None] * 3


def test_a_large_scope_finds_what_is_added_before_and_after_its_scan_is_renewed(monkeypatch):
    monkeypatch.setattr(snapshot, "LARGE", 100)
    monkeypatch.setattr(vectors, "_UNSCANNED", 4)
    store = open_store(None)
    store.add_many(notes(0, 900))
    for count, note in enumerate(notes(900, 912), 901):
        store.add(**note)
        for wanted in notes(900, count):
            assert ids(store.search(wanted["text"], 1, mode="dense")) == [wanted["id"]]


def test_hits_show_the_accesses_that_any_process_has_counted(shared):
    store, other = open_store(shared), open_store(shared)
    store.add("the kettle", id="k")
    for count, counter in enumerate((store, other, other)):
        assert store.search("kettle")[0].memory.access_count == count
        counter.record_access("k")
    assert store.search("kettle")[0].memory == store.get("k")


@pytest.mark.parametrize("meanwhile", [False, True])
def test_an_erased_text_is_not_kept_until_the_next_search(file, meanwhile):
    store = open_store(file)
    store.add_many([{"id": "gone", "text": f"zq {file}"}, *notes(0, 5)])

    def work(view):
        if meanwhile:
            store.delete("gone")
        assert view.load(np.arange(6))[0].record.id == "gone"

    store_of(store).indexes.read(["default"], work)
    if not meanwhile:
        store.delete("gone")
    gc.collect()
    held = (one for one in gc.get_objects() if isinstance(one, Stored))
    assert f"zq {file}" not in [one.record.text for one in held]


def test_a_hit_is_an_ordinary_value_before_its_parts_are_read():
    store = open_store(None)
    store.add_many(notes(0, 5))

    def hit():
        return store.search("w1", now=NOW)[0]

    plain = Hit(*(getattr(hit(), field.name) for field in dataclasses.fields(Hit)))
    assert hit() == plain == pickle.loads(pickle.dumps(hit())) == copy.deepcopy(hit())
    assert repr(hit()) == repr(plain) and dataclasses.asdict(hit()) == dataclasses.asdict(plain)
    assert dataclasses.replace(hit(), score=1) == dataclasses.replace(plain, score=1)
    assert json.dumps(hit(), default=for_json) == json.dumps(plain, default=for_json)
    assert sum(plain.signals.values()) == pytest.approx(plain.score)
    assert not hasattr(hit(), "memroy")
    hit().memory.metadata["team"] = "changed"
    assert hit() == plain
    unread = hit()
    store.delete(unread.id)
    store.close()
    assert unread == plain


def test_threads_that_fill_an_index_together_rank_as_one_thread_does(file, monkeypatch):
    monkeypatch.setattr(snapshot, "LARGE", 100)
    monkeypatch.setattr(vectors, "_READ_AHEAD", 16)
    monkeypatch.setattr(vectors, "_SAMPLE", 16)
    alone, store = open_store(file, embedder=Matching()), open_store(file, embedder=Matching())
    alone.add_many(notes(0, 1200))

    def search(store, n):
        return scores(store, f"w{n} w{n + 1}", where={"metadata.team": {"$gte": n % 5}})

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            found = list(threads.map(search, [store] * 40, range(40)))
    finally:
        sys.setswitchinterval(usual)
    assert found == [search(alone, n) for n in range(40)]


def test_a_warm_search_and_a_prompt_each_take_one_transaction_and_read_no_text():
    store, statements = open_store(None, embedder=Matching()), []
    store.add_many(one | {"session": "s"} for one in notes(0, 200))
    store.warmup()
    with store_of(store).database.reading() as db:
        db.set_trace_callback(statements.append)
    assert store.search("w1 w2")[0].signals["tokens"] and store.context("w1 w2", min_relevance=0)
    assert statements.count("BEGIN") == 2
    assert not [one for one in statements if "_slots" in one and "pinned = 1" not in one]


def test_a_warm_search_with_token_matching_takes_two_round_trips(database):
    with CountingRelay(database) as relay:
        store = open_store(relay.url, embedder=Matching())
        store.add_many(notes(0, 200))
        store.warmup()
        store.search("w3")
        before = relay.round_trips
        assert len(store.search("w1 w2")) == 10 and relay.round_trips - before == 2


def test_token_data_stays_in_the_store_if_the_budget_is_too_small(file, token_reads):
    roomy = open_store(file, embedder=Matching())
    roomy.add_many(notes(0, 400))
    expected = scores(roomy)
    assert scores(roomy) == expected and len(token_reads) == 1
    tight = open_store(file, embedder=Matching(), memory_budget_mb=1)
    tight.warmup()
    assert scores(tight) == scores(tight) == expected and len(token_reads) == 3


def test_kept_token_data_follows_a_change_and_a_later_filling(file):
    store = open_store(file, embedder=Matching())
    store.add_many(notes(0, 30))
    sql(file, "UPDATE tokens SET generation = 99")
    without = scores(store)
    sql(file, "UPDATE tokens SET generation = 1")
    assert without != scores(store) == scores(open_store(file, embedder=Matching()))
    store.update(without[0][0], text="w2 w1 w50")
    assert scores(store) == scores(open_store(file, embedder=Matching()))


def test_a_large_scope_may_outgrow_the_room_for_its_vectors(file, monkeypatch):
    monkeypatch.setattr(snapshot, "LARGE", 20)
    monkeypatch.setattr(vectors, "_SPARE", 0)
    store = open_store(file)
    for start, end in ((0, 30), (30, 60), (60, 61), (61, 200)):
        store.add_many(notes(start, end))
        assert scores(store, exact=True) == scores(open_store(file), exact=True)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("kettel", {"kettle": 1}),
        ("ektle", {}),
        ("ekttle", {"kettle": 1}),
        ("meetign", {"meet": 3}),
        ("photo", {"photon": 1, "photonic": 3}),
        ("photonics", {"photon": 3, "photonic": 1}),
        ("zebra", {}),
    ],
)
def test_a_vocabulary_suggests_words_from_all_its_lists(term, expected):
    vocabulary = Vocabulary()
    vocabulary.add(list_words(["apple", "kettle", "photon", "photograph"]))
    vocabulary.resembling(term)
    for words in ([], ["meet", "photon", "photonic", "übung"]):
        vocabulary.add(list_words(words))
    assert vocabulary.resembling(term) == expected
