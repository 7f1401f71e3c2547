"""What a loaded index saves a search: searches share it, and they read little from the store."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from relay import CountingRelay
from stores import TokenEmbedder, open_store
from support import NOW, ids, sql

from retrieval.embed.tokens import Tokens
from retrieval.index import scope, vectors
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


def test_searches_share_an_index_and_a_change_waits_for_them(shared):
    store = open_store(shared)
    store.add("the first note", id="first")
    with ThreadPoolExecutor(2) as others:
        with store_of(store).indexes.current("default") as (index, _):
            assert ids(others.submit(store.search, "note").result(20)) == ["first"]
            store.add("the second note", id="second")
            later = [others.submit(store.search, "note") for _ in range(2)]
            assert not wait(later, 0.2).done and index.live == 1
        assert [sorted(ids(one.result(20))) for one in later] == [["first", "second"]] * 2


def test_threads_that_fill_an_index_together_rank_as_one_thread_does(file, monkeypatch):
    monkeypatch.setattr(scope, "LARGE", 100)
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


def test_a_warm_search_reads_only_the_revision_and_its_hits():
    store, statements = open_store(None, embedder=Matching()), []
    store.add_many(notes(0, 200))
    store.warmup()
    with store_of(store).database.reading() as db:
        db.set_trace_callback(statements.append)
    assert store.search("w1 w2")[0].signals["tokens"]
    assert [one.split()[0] for one in statements][-4:] == ["BEGIN", "SELECT", "SELECT", "ROLLBACK"]
    assert not any("tokens" in one for one in statements)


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
    monkeypatch.setattr(scope, "LARGE", 20)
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
