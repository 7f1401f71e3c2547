"""A client gives what its server's Retriever gives, and says so when it cannot."""

import json
import os
import threading
from contextlib import contextmanager
from datetime import date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MappingProxyType

import numpy as np
import pytest
from support import NOW, UNRELATED, WordEmbedder, chat, free_port, served, texts

from rerank import RerankSettings
from retrieval import AgentMemory, EmbedderError, Memory, Retriever, StoreError, connect
from retrieval.integrations.langchain import MemsiftVectorStore
from retrieval.integrations.langgraph import MemsiftStore

TOKEN, ANN = "all-token-0123456789", "ann-token-0123456789"
FIELDS = {
    "timestamp": datetime(2026, 6, 16, 9, 30, 0, 7),
    "expires_at": date(2999, 1, 1),
    "speaker": "Zoë",
    "session": "s",
    "type": "semantic",
    "importance": np.float32(0.5),
    "metadata": MappingProxyType({"n": 2**70, "list": (1.5, None, "备份")}),
    "tags": {"b", "a"},
    "pinned": np.True_,
}


class Fussy(WordEmbedder):
    def embed_query(self, text):
        if "poison" in text:
            raise RuntimeError("no")
        return super().embed_query(text)


@pytest.fixture(scope="module")
def server():
    local = Retriever(UNRELATED, embedder=Fussy(), timezone="Asia/Tokyo")
    local.add("Which kettle is red?", id="k", **FIELDS)
    local.add("The old kettle", id="old", timestamp="2026-01-01")
    local.add("The new kettle", id="new", supersedes="old", session="s", timestamp=NOW)
    local.add_many(
        ({"text": f"kettle {n}", "timestamp": n + 10**9} for n in range(1100)), scope="big"
    )
    with served(local, {TOKEN: None, ANN: ["ann"]}, 1 << 20) as url, connect(url, TOKEN) as client:
        yield local, client, url


def outcome(call, api):
    try:
        found = call(api)
    except Exception as error:
        return type(error), str(error)
    return found, getattr(found, "pool", None), getattr(found, "rerank", None)


READS = [
    lambda api: (api.timezone, api.read_only, api.scope, api.scopes(), api.scopes(prefix="b")),
    lambda api: (api.get("k"), api.get("nobody"), api.history("new"), api.visible(["old", "k"])),
    lambda api: api.memories(scope="big"),
    lambda api: api.memories(None, 1000, 50, scope="big", newest_first=True),
    lambda api: (api.memories(limit=0), api.memories({"id": {"$in": {"k", "old"}}}, np.int64(5))),
    lambda api: api.count({"timestamp": date(2026, 6, 16), "importance": np.float32(0.5)}),
    lambda api: api.search("kettle yesterday", now=NOW, timezone="America/Lima"),
    lambda api: api.search("kettle", 1100, scope=("default", "big"), mode="lexical", exact=1),
    lambda api: api.search("kettle", as_of=date(2026, 1, 1), min_relevance=0),
    lambda api: api.search(chat("a \ud800 kettle", "Which one?", "the red one"), now=NOW),
    lambda api: api.search_many([f"kettle {n}" for n in range(101)], 1, now=NOW),
    lambda api: (api.search_many([]), api.search([]), api.add_many([]), api.delete([])),
    lambda api: api.explain("kettle", "old", now=NOW),
    lambda api: api.related("k", 3, now=NOW),
    lambda api: (api.pins(), api.neighbours("k"), api.clusters(exclude=["k"]), api.warmup()),
    lambda api: api.context(chat("the red kettle?"), now=NOW),
    lambda api: api.context("the red kettle?", 30, lambda text: len(text.split()), now=NOW),
]
MISTAKES = [
    lambda api: api.add(5),
    lambda api: api.add("a\0b"),
    lambda api: api.add("x", tpye="semantic"),
    lambda api: api.add("x", supersedes="nobody"),
    lambda api: api.add("x", scope=["a"]),
    lambda api: api.add_many("one"),
    lambda api: api.add_many(["a", {"text": "b", "importance": 2}]),
    lambda api: api.update("nobody", text="x"),
    lambda api: api.update("old", supersedes="new"),
    lambda api: api.update("k", access_count=1),
    lambda api: api.remember(" "),
    lambda api: api.history("nobody"),
    lambda api: api.erase(None),
    lambda api: api.count({"tpye": 1}),
    lambda api: api.memories(limit=-1),
    lambda api: api.search(["a", "b"]),
    lambda api: api.search("x", None),
    lambda api: api.search("x", 10_001),
    lambda api: api.search("x", scope=[]),
    lambda api: api.search("x", rerank="yes"),
    lambda api: api.search("poison"),
    lambda api: api.search_many("x"),
    lambda api: api.search_many(["x"], mdoe="dense"),
    lambda api: api.related("nobody"),
    lambda api: api.pins(mode="dense"),
    lambda api: api.neighbours("k", scope=["default"]),
    lambda api: api.context("x", -1),
]


@pytest.mark.parametrize("call", READS + MISTAKES)
def test_results_and_errors_are_the_retrievers(server, call):
    local, client, _ = server
    expected = outcome(call, local)
    assert outcome(call, client) == expected
    assert isinstance(expected[0], type) == (call in MISTAKES)


def test_every_field_is_written_as_the_retriever_writes_it(server):
    local, client, _ = server
    for api, scope in ((local, "one"), (client, "other")):
        api.add("a", id="a", scope=scope, **FIELDS)
        api.add_many(
            [Memory("b", id="b", scope=scope), {"text": "c", "id": "c", "scope": scope, **FIELDS}]
        )
        api.update("c", scope=scope, tags=None, metadata={}, derived_from="a", timestamp=None)
    one, other = (
        [vars(m) | {"scope": 0} for m in local.memories(scope=s)] for s in ("one", "other")
    )
    assert one == other and len(one) == 3
    assert local.get(client.add_many(["now"], scope="one")[0], scope="one").timestamp
    with pytest.raises(EmbedderError):
        client.add("poison")


async def test_the_agent_layer_and_the_frameworks_take_a_client(server):
    local, client, _ = server
    vectors, graph = MemsiftVectorStore(client, scope="chain"), MemsiftStore(client)
    vectors.add_texts(["red kettle", "blue stove"], [{"n": 1}, {"n": 2}])
    assert vectors.similarity_search("kettle", filter={"n": 2})[0].page_content == "blue stove"
    graph.put(("users", "ann"), "diet", {"fact": "no peanuts"})
    assert graph.search(("users",), query="peanuts", filter={"fact": "no peanuts"})[0].key == "diet"
    local.add_many([f"I drink my black coffee {n}" for n in range(3)], scope="agent")
    assert len(await AgentMemory(client, scope="agent").consolidate()) == 1


def test_what_only_a_server_can_refuse_is_said_plainly(server):
    _, client, url = server
    with pytest.raises(StoreError, match="Give a token"):
        connect(url, "wrong")
    with connect(url, ANN, scope="ann") as ann, pytest.raises(StoreError, match="scope 'big'"):
        ann.search("kettle", scope=["ann", "big"])
    with pytest.raises(StoreError, match="closed"):
        ann.count()
    with pytest.raises(ValueError, match="at most 1,048,576 bytes"):
        client.add("x" * (8 << 20))
    with pytest.raises(TypeError, match="rerank=True"):
        client.search("x", rerank=RerankSettings())
    with pytest.raises(StoreError, match="is not `memsift serve`"):
        connect(f"{url}/elsewhere")
    with pytest.raises(StoreError, match="cannot be reached"):
        connect(f"http://127.0.0.1:{free_port()}")
    for wrong in ("memory.db", url.replace("//", "//ann:hunter2@")):
        with pytest.raises(ValueError, match="url must") as caught:
            connect(wrong)
        assert "hunter2" not in str(caught.value)


def test_a_child_process_uses_connections_of_its_own(server):
    client = server[1]

    def asks(scope, name):
        return all(client.get(name, scope=scope).id == name for _ in range(20))

    client.count()
    if not (child := os.fork()):
        try:
            os._exit(not asks("default", "k"))
        finally:
            os._exit(2)
    assert asks("default", "old") and os.waitpid(child, 0)[1] == 0


@contextmanager
def unreliable(failure):
    """A server that takes every POST and fails to answer the first."""
    taken, released = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, json.dumps({"timezone": "UTC", "read_only": False}))

        def do_POST(self):
            taken.append(self.rfile.read(int(self.headers["Content-Length"])))
            if len(taken) > 1:
                self.answer(200, json.dumps({"memories": [], "ids": ["a"]}))
            elif failure == "silence":
                released.wait(30)
            elif failure == "proxy":
                self.answer(504, "<h1>Gateway Timeout</h1>")

        def answer(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        timeout = 0.5 if failure == "silence" else 30
        try:
            with connect(f"http://127.0.0.1:{http.server_port}", timeout=timeout) as client:
                yield client, taken
        finally:
            released.set()
            http.shutdown()


@pytest.mark.parametrize("failure", ["hang-up", "silence", "proxy"])
def test_a_write_whose_answer_is_lost_is_not_sent_again(failure):
    with unreliable(failure) as (client, taken):
        with pytest.raises(StoreError, match="may or may not have been made"):
            client.add("once")
        assert len(taken) == 1


def test_a_read_whose_connection_breaks_is_sent_again():
    with unreliable("hang-up") as (client, taken):
        assert texts(client.memories()) == [] and len(taken) == 2
