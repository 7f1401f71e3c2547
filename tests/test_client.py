"""A client gives what its server's Retriever gives, and says so when it cannot."""

import json
import os
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MappingProxyType

import numpy as np
import pytest
from stores import overwrite
from support import NOW, UNRELATED, WordEmbedder, chat, free_port, ids, served, texts, utc

from rerank import RerankSettings
from retrieval import (
    AgentMemory,
    ClassicBlend,
    EmbedderError,
    Memory,
    Retriever,
    StoreError,
    connect,
)
from retrieval.client.connection import Connection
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
    with served(local, {TOKEN: "*", ANN: ["ann"]}, 1 << 20) as url, connect(url, TOKEN) as client:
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
    lambda api: (api.mask_secrets, api.exchanges(["k", "nobody"]), api.exchanges([])),
    lambda api: api.memories({"text": {"$contains": "KETTLE 10"}}, 1001, 3, scope="big"),
    lambda api: (api.memories(offset=10**30), api.memories(limit=10**30, newest_first=1)),
    lambda api: api.search("kettle", now=NOW, where=None, as_of=None, rerank=None, exact=None),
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
    lambda api: api.search("x", mode=None),
    lambda api: api.add_many(Memory("one")),
    lambda api: api.add_many([{"text": "a", "id": "x"}, {"text": "b", "id": "x"}]),
    lambda api: api.add("x", derived_from="nobody"),
    lambda api: api.remember("x", supersedes="nobody"),
    lambda api: api.update("k", text=None),
    lambda api: api.delete("k", exchange="yes"),
    lambda api: api.delete_where({"id": "k"}, keep_derived=None),
    lambda api: api.delete_where({"text": {"$contains": " "}}),
    lambda api: api.exchanges(5),
    lambda api: api.observe(chat("a"), session="s", tag="x"),
    lambda api: api.observe(chat("a"), session="s", pinned=True),
    lambda api: api.observe(chat("a"), session="s", expires_at="soon"),
    lambda api: api.observe(chat("a"), session="s", facts="one"),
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


PIN = {"text": "Lives in Oslo", "id": "pin", "pinned": True, "timestamp": "2026-01-01"}
SAID = [
    {"role": "user", "content": "I have a cat", "id": "m1", "timestamp": "2026-03-01T09:00"},
    {"role": "assistant", "content": "Lovely", "id": 2, "timestamp": datetime(2026, 3, 1, 9, 1)},
    {"role": "user", "content": "And a dog", "id": "pin", "timestamp": "whenever"},
]
WRITES = [
    lambda api: api.remember("Lives in Oslo", pinned=None, id=None, tags=None).is_new,
    lambda api: api.remember("Lives in Oslo", pinned=False, timestamp=None).is_new,
    lambda api: api.remember("Lives in Rome", supersedes="pin", pinned=None).is_new,
    lambda api: api.add("Lives in Rome", id="a", supersedes="pin", pinned=None, timestamp=None),
    lambda api: len(api.add_many(iter([{"text": "Lives in Rome", "supersedes": "pin"}, "Hi"]))),
    lambda api: len(api.add_many([Memory("Lives in Rome", supersedes="pin")])),
    lambda api: len(api.add_many([{"text": "Rome", "supersedes": "pin", "pinned": False}])),
    lambda api: len(api.add_many([{"text": "Rome", "tags": iter("ab"), "scope": None}])),
    lambda api: api.update("pin", pinned=None).pinned,
    lambda api: api.update(api.add("Lives in Rome"), supersedes="pin").pinned,
    lambda api: (ids(api.new_turns(SAID, session="s")), api.observe(SAID, session="s")),
    lambda api: api.observe(
        SAID,
        session="s",
        timestamp=NOW,
        tags="pets",
        metadata={"n": 1},
        expires_at=date(2999, 1, 1),
    ),
    lambda api: [
        api.observe([SAID[0] | {"content": said}], session="s") for said in ("A cat", "Two dogs")
    ],
    lambda api: len(api.observe(SAID, session="s", facts=["Has a cat"] * 3 + ["Lives in Oslo"])),
    lambda api: len(api.observe(SAID, session="s", facts=[{"text": "Rome", "supersedes": "pin"}])),
    lambda api: [len(api.observe(SAID, session="s", facts=one)) for one in ([], ["Has a cat"])],
    lambda api: (api.observe(SAID, session="s"), api.delete("2", exchange=True)),
    lambda api: (
        len(api.observe(SAID, session="s", facts=["Has a cat"])),
        api.delete_where({"session": "s"}, keep_derived=True),
    ),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_leaves_what_the_retrievers_would(server, write):
    def state(api):
        """Without what chance and the clock decide."""
        api.erase(api.scope)
        began, past = datetime.now(UTC), utc(2000, 1, 1)
        api.add(**PIN)
        return write(api), [
            vars(one) | {"id": 0} | ({"timestamp": 0} if (one.timestamp or past) >= began else {})
            for one in api.memories()
        ]

    local = Retriever(embedder=Fussy(), timezone="Asia/Tokyo", scope="writes")
    with connect(server[2], TOKEN, scope="writes") as client:
        assert state(client) == state(local)


def test_a_damaged_memory_does_not_end_a_listing(file, memsift):
    local = Retriever(
        [{"text": f"n{n}", "id": f"n{n}"} for n in range(1100)], store=file, embedder=False
    )
    overwrite(file, "memories", "text = 'changed'", "id = 'n7'")
    with served(local) as url, connect(url) as client:
        assert len(client.memories()) == 1099
        for listing in ({}, {"limit": 1050, "offset": 5}, {"limit": 9}, {"newest_first": True}):
            assert client.memories(**listing) == local.memories(**listing)
        assert "from --offset 10." in memsift("list", "--limit", 10, "--store", url).err


def test_only_what_was_said_is_sent(server, monkeypatch):
    sent = []
    monkeypatch.setattr(Connection, "write", lambda _, __, body: sent.append(body) or {"ids": []})
    message = SAID[0] | {"content": "I have a cat <private>and a debt</private>", "extra": 1}
    server[1].observe(
        [{"role": "system", "content": "Be brief"}, message], session="s", facts=["F"]
    )
    assert sent[0]["messages"] == [SAID[0] | {"timestamp": "2026-03-01T00:00:00+00:00"}]
    assert sent[0]["facts"] == [{"text": "F", "scope": "default"}]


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
        assert texts(client.visible("a")) == [] and len(taken) == 2


@pytest.mark.parametrize("blend", [None, ClassicBlend(recency=5)])
async def test_a_prompt_that_is_laid_out_here_takes_one_read(server, monkeypatch, blend):
    local, client, _ = server
    query, routes, read = chat("hello", "Hi!", "which kettle is red?"), [], Connection.read
    monkeypatch.setattr(Connection, "read", lambda *given: routes.append(given[1]) or read(*given))
    here, there = [
        await AgentMemory(api, blend=blend).context(
            query, 99, measure=lambda t: t.count(" "), now=NOW
        )
        for api in (local, client)
    ]
    assert "kettle" in here and there == here
    # The second read is that of working memory.
    assert routes == ["findings", "visible"]
