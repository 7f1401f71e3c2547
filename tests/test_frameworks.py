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
