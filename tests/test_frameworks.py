from datetime import datetime
from typing import TypedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_tests.integration_tests import (
    RetrieversIntegrationTests,
    VectorStoreIntegrationTests,
)
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from support import NOW, UNRELATED, WordEmbedder

from retrieval import Retriever
from retrieval.integrations.langchain import MemsiftVectorStore
from retrieval.integrations.langgraph import MemsiftStore
from retrieval.store import catalog


class TestLangChainVectorStore(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self):
        return MemsiftVectorStore(Retriever(embedder=self.get_embeddings()))


class TestLangChainRetriever(RetrieversIntegrationTests):
    @property
    def retriever_constructor(self):
        store = MemsiftVectorStore.from_texts(UNRELATED, WordEmbedder())
        return lambda k=4: store.as_retriever(search_kwargs={"k": k})

    @property
    def retriever_query_example(self):
        return "the cat"


def test_langchain_filters_fields_and_thresholds():
    days = {"I cooked risotto": "2026-06-16", "I cooked paella": "2025-01-01"}
    documents = [Document(text, metadata={"day": day}) for text, day in days.items()]
    store = MemsiftVectorStore.from_documents(
        documents, None, fields={"timestamp": "day"}, timezone="UTC"
    )
    for options in ({"filter": {"$or": [{"day": {"$lt": "2026"}}]}}, {"now": "2025-01-02"}):
        assert store.similarity_search("what did I cook yesterday", **options)[
            0
        ].page_content.endswith("paella")
    assert store.similarity_search("what did I cook yesterday", now=NOW)[0].page_content.endswith(
        "risotto"
    )
    strict = store.as_retriever(
        search_type="similarity_score_threshold", search_kwargs={"score_threshold": 0.3}
    )
    assert (strict.invoke("tax return"), len(strict.invoke("cooking rice"))) == ([], 2)
    with pytest.raises(ValueError, match="ids"):
        store.delete()


LABELS = st.sampled_from(["a", "ab", "ü/x"])
NAMESPACES = st.lists(LABELS, min_size=1, max_size=3).map(tuple)
PATTERNS = st.none() | st.lists(LABELS | st.just("*"), min_size=1, max_size=2).map(tuple)
KEYS = st.sampled_from(["k", "l"])
LEAVES = st.sampled_from([None, True, 1, "red", "", [1, "x"], {"deep": 1}, {}])
VALUES = st.fixed_dictionaries({"n": st.integers(0, 3)}, optional={"v": LEAVES})
TESTS = st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), st.integers(0, 3), min_size=1
)
FILTERS = st.none() | st.fixed_dictionaries({}, optional={"v": LEAVES, "n": TESTS})
WRITES = st.lists(
    st.tuples(NAMESPACES, KEYS, st.none() | VALUES, st.sampled_from([None, False, ["v"]])),
    max_size=12,
)


@given(WRITES, NAMESPACES, FILTERS, PATTERNS, PATTERNS, st.none() | st.integers(1, 2))
def test_the_langgraph_store_agrees_with_in_memory_store(
    writes, namespace, wanted, prefix, suffix, depth
):
    ours, theirs = (
        MemsiftStore(Retriever(["not its own"], embedder=WordEmbedder())),
        InMemoryStore(),
    )

    def plain(items):
        return sorted((one.namespace, one.key, repr(one.value)) for one in items if one)

    for own, key, value, index in writes:
        for store in (ours, theirs):
            store.delete(own, key) if value is None else store.put(own, key, value, index=index)
        assert plain([ours.get(own, key)]) == plain([theirs.get(own, key)])
    for start in ((), namespace[:1], namespace):
        for query in (None, "red"):
            found = [
                store.search(start, filter=wanted, query=query, limit=50)
                for store in (ours, theirs)
            ]
            assert plain(found[0]) == plain(found[1])
            assert plain(
                ours.search(start, filter=wanted, query=query, offset=1, limit=2)
            ) == plain(found[0][1:3])
    # InMemoryStore goes on listing a namespace that was emptied, or only looked into.
    tidy = InMemoryStore()
    for item in theirs.search((), limit=50):
        tidy.put(item.namespace, item.key, item.value)
    options = {"prefix": prefix, "suffix": suffix, "max_depth": depth}
    for page in ({}, {"offset": 1, "limit": 2}):
        assert ours.list_namespaces(**options, **page) == tidy.list_namespaces(**options, **page)


async def test_the_langgraph_store_works_in_a_graph():
    class State(TypedDict):
        user: str
        said: str
        recalled: list[str]

    async def turn(state):
        namespace = ("users", state["user"])
        found = await get_store().asearch(namespace, query=state["said"], limit=1)
        await get_store().aput(namespace, state["said"], {"fact": state["said"]})
        return {"recalled": [item.value["fact"] for item in found]}

    store = MemsiftStore(Retriever())
    graph = StateGraph(State).add_node(turn).add_edge(START, "turn").compile(store=store)
    for said in ("I am allergic to peanuts", "Deploys go out on Thursday"):
        await graph.ainvoke({"user": "ann", "said": said})
    answers = [
        await graph.ainvoke({"user": user, "said": "food to avoid"}) for user in ("ann", "bo")
    ]
    assert [one["recalled"] for one in answers] == [["I am allergic to peanuts"], []]
    assert store.search(("users",), query="release day")[0].key == "Deploys go out on Thursday"


def test_langchain_takes_the_documents_that_loaders_make():
    store = MemsiftVectorStore(Retriever(embedder=WordEmbedder()))
    store.add_texts(["an old page"], ids=["blank"])
    metadata = {"made": datetime(2026, 1, 5, 9, 30), "cells": [float("nan"), 1.5]}
    pages = [("a", "first kettle"), ("blank", " \n"), ("a", "last kettle"), ("b", "a stove")]
    names = store.add_documents(
        [Document(text, id=name, metadata=metadata) for name, text in pages]
    )
    assert names == ["a", "blank", "a", "b"]
    first, _ = store.get_by_ids(["a", "blank", "b"])
    assert first.page_content == "last kettle"
    assert first.metadata == {"made": "2026-01-05T09:30:00", "cells": [None, 1.5]}
    scored = store.similarity_search_with_score(
        "kettle", fetch_k=20, filter={"made": metadata["made"]}
    )
    assert len(scored) == 2
    assert store.similarity_search("kettle", score_threshold=scored[0][1] * 0.99) == [first]


def test_a_dotted_langgraph_filter_is_a_key_or_else_a_path():
    store = MemsiftStore(Retriever(embedder=False))
    values = [
        {"user": {"name": "Ann"}},
        {"user.name": "Ann"},
        {"user.name": "Bo", "user": {"name": "Ann"}},
        {"user": 1},
    ]
    for key, value in enumerate(values):
        store.put(("a",), str(key), value)
    assert [one.key for one in store.search(("a",), filter={"user.name": "Ann"})] == ["1", "0"]


def test_a_langgraph_search_lists_only_the_scopes_under_its_prefix(monkeypatch):
    retriever, listed = Retriever(embedder=False), []
    retriever.add_many({"text": "x", "scope": f"langgraph.users.u{n:03}"} for n in range(200))
    store, scope_names = MemsiftStore(retriever), catalog.scope_names

    def counting(*given):
        listed.extend(names := scope_names(*given))
        return names

    monkeypatch.setattr(catalog, "scope_names", counting)
    assert len(store.search(("users", "u007"), query="x")) == 1
    assert store.list_namespaces(prefix=("users", "u008")) == [("users", "u008")]
    assert len(listed) == 2


def test_langgraph_lists_the_latest_writes_first():
    store = MemsiftStore(Retriever(embedder=False))
    for at in (*range(12), 0):
        store.put(("users", "ab"[at % 2]), f"k{at}", {"n": at})
    assert [one.key for one in store.search(("users",), limit=3)] == ["k0", "k11", "k10"]
