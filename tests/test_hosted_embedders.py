"""An embedder on a server, and searches while an embedder fails. All stay on loopback."""

import json
import logging
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from embedding_server import KEY, EmbeddingServer, refusal
from support import UNRELATED, WordEmbedder, served, texts, write_lines

from retrieval import EmbedderError, Retriever, connect
from retrieval.embed import hosted, outage
from retrieval.embed.backends import load_embedder
from retrieval.embed.base import DEFAULT_MODEL, PROBES
from retrieval.embed.encoder import Encoder
from retrieval.formats import import_file
from retrieval.serve.mcp import build_server

NAME = "openai:minilm"
PEANUTS = "Dana is allergic to peanuts"
DOWN = refusal(503, "The engine is currently overloaded.")


@pytest.fixture(autouse=True)
def server(monkeypatch):
    monkeypatch.setattr(hosted, "_FIRST_PAUSE", 0.005)
    with EmbeddingServer(WordEmbedder()) as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_store_is_made_searched_and_moved_by_name(server, memsift, file):
    server.model = load_embedder(DEFAULT_MODEL)
    memsift("add", PEANUTS, "--store", file, "--embedder", NAME)
    with Retriever(UNRELATED[:10], store=file) as store:
        assert texts(store.search("which food must she avoid", 1)) == [PEANUTS]
    assert PEANUTS in memsift("search", "food to avoid", "-k", 1, "--store", file).out
    assert json.loads(memsift("stats", "--store", file, "--json").out)["embedder"] == NAME
    assert "ready" in memsift("doctor", "--embedder", NAME).out
    stored = b"".join(path.read_bytes() for path in file.parent.iterdir())
    assert KEY.encode() not in stored and b"127.0.0.1" not in stored


def test_reembed_moves_a_live_store_to_a_server_and_back(server, memsift, file):
    with Retriever([PEANUTS, *UNRELATED[:5]], store=file) as live:
        memsift("reembed", "--store", file, "--embedder", NAME)
        assert texts(live.search("peanuts", 1)) == [PEANUTS] and "peanuts" in server.billed
        memsift("reembed", "--store", file, "--embedder", DEFAULT_MODEL)
        assert texts(live.search("food to avoid", 1)) == [PEANUTS]
        server.fault = lambda _: DOWN
        assert texts(live.search("what she cannot eat", 1)) == [PEANUTS]


def test_the_same_model_on_a_server_needs_only_a_new_name(server, memsift, file):
    server.model = load_embedder(DEFAULT_MODEL)
    Retriever([PEANUTS], store=file).close()
    memsift("reembed", "--store", file, "--embedder", NAME)
    assert json.loads(memsift("stats", "--store", file, "--json").out)["embedder"] == NAME
    assert PEANUTS not in server.billed
    memsift("add", "Dana likes olives", "--store", file)
    assert "upgrade" not in memsift("doctor", "--store", file).out
    memsift("reembed", "--store", file, "--embedder", f"{NAME}?document=note: ")
    assert f"note: {PEANUTS}" in server.billed


def test_vectors_are_matched_by_index_and_requests_keep_to_the_limits(server):
    many = [f"note {at % 50}" for at in range(2100)] + ["é" * 6000] * 40 + [""]
    encoder = Encoder(NAME)
    vectors = encoder.documents(many)
    assert np.allclose(vectors[:2100], Encoder(WordEmbedder()).documents(many[:2100]), atol=1e-6)
    # None was refused, so none was sent twice.
    assert sum(len(one["input"]) for one in server.requests) == len(many) + 1 + len(PROBES)


def test_a_server_with_lower_limits_gets_smaller_requests(server):
    server.most_inputs, server.most_tokens = 4, 900
    store = Retriever([PEANUTS, *UNRELATED[:20]], embedder=NAME)
    assert texts(store.search("peanuts " * 500, 1, mode="dense")) == [PEANUTS]


@pytest.mark.parametrize(("model", "sent"), [("text-embedding-3-small", 8), ("minilm", None)])
def test_dimensions_are_sent_only_to_a_model_that_takes_them(server, file, model, sent):
    Retriever([PEANUTS], store=file, embedder=f"openai:{model}", dimensions=8).close()
    assert texts(Retriever(store=file).search("peanuts")) == [PEANUTS]
    assert {one.get("dimensions") for one in server.requests} == {sent}


@pytest.mark.parametrize(
    ("name", "query", "document"),
    [
        ("openai:nomic-embed-text:latest", "search_query: ", "search_document: "),
        ("openai:nomic-embed-text:latest?query=&document=", "", ""),
        ("openai:minilm?query=Q:+&document=D: ", "Q: ", "D: "),
    ],
)
def test_prefixes_are_sent_and_the_store_remembers_them(server, file, name, query, document):
    Retriever([PEANUTS], store=file, embedder=name).close()
    Retriever(store=file).search("nuts")
    assert {document + PEANUTS, query + "nuts"} <= set(server.billed)


@pytest.mark.parametrize(
    ("fault", "requests", "said"),
    [
        (DOWN, 3, "503.*overloaded"),
        (refusal(429, "You exceeded your current quota.", "insufficient_quota"), 1, "quota"),
        (refusal(429, "Rate limit reached.", retry_after=3600), 1, "Rate limit"),
        (refusal(403, f"The key {KEY} may not use this model."), 1, "may not use"),
        ((200, "<html>Welcome</html>", {}), 1, "OPENAI_BASE_URL"),
        ((200, {"data": [{"index": 7, "embedding": [1.0]}]}, {}), 1, "one vector for each"),
    ],
)
def test_a_failed_write_is_retried_only_if_that_may_help(server, fault, requests, said):
    store = Retriever([PEANUTS], embedder=NAME, on_embedder_error="keywords")
    server.requests.clear()
    server.fault = lambda _: fault
    with pytest.raises(EmbedderError, match=said) as caught:
        store.add_many(UNRELATED)
    assert (len(server.requests), store.count()) == (requests, 1)
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_server_that_changes_its_model_writes_nothing(server):
    store = Retriever([PEANUTS], embedder=NAME)
    server.model = WordEmbedder(salt="another")
    with pytest.raises(EmbedderError, match="another model"):
        store.add("Dana likes olives")
    assert store.count() == 1


@pytest.mark.parametrize("has_written", [False, True])
@pytest.mark.parametrize("on_error", ["keywords", "raise"])
def test_no_search_uses_a_model_that_has_changed(server, on_error, has_written):
    store = Retriever([PEANUTS, *UNRELATED], embedder=NAME, on_embedder_error=on_error)
    server.model = WordEmbedder(salt="another")
    if has_written:
        with pytest.raises(EmbedderError, match="another model"):
            store.add("Dana likes olives")
    with pytest.raises(EmbedderError, match="another model"):
        store.search("peanuts", mode="dense")
    if on_error == "keywords":
        results = store.search("peanuts")
        assert texts(results) == [PEANUTS] and "another model" in results.degraded

    def is_found():
        with suppress(EmbedderError):
            return texts(store.search("peanuts", 1, mode="dense")) == [PEANUTS]

    server.model = WordEmbedder()
    eventually(is_found)


@pytest.fixture
def proxy(monkeypatch):
    with EmbeddingServer(WordEmbedder()) as running:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name)
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, f"http://127.0.0.1:{running.server_port}")
        yield running


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_server_on_this_machine_is_reached_without_the_proxy(server, proxy, monkeypatch, host):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{host}:{server.server_port}/v1")
    assert texts(Retriever([PEANUTS], embedder=NAME).search("peanuts")) == [PEANUTS]
    assert proxy.requests == [] and PEANUTS in server.billed


def test_a_server_on_this_machine_is_reached_without_the_proxy_by_https(server, proxy, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"https://127.0.0.1:{server.server_port}/v1")
    callers = []
    server.verify_request = lambda *_: callers.append("server")
    proxy.verify_request = lambda *_: callers.append("proxy")
    with pytest.raises(EmbedderError, match="cannot be reached"):
        Retriever([PEANUTS], embedder=NAME)
    assert set(callers) == {"server"}


def test_any_other_server_is_reached_through_the_proxy(proxy, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://embedder.invalid/v1")
    Retriever([PEANUTS], embedder=NAME)
    assert PEANUTS in proxy.billed


@pytest.mark.parametrize("part", ["head", "body"])
def test_a_trickling_answer_is_cut_off_and_a_write_beside_it_is_not(server, monkeypatch, part):
    monkeypatch.setenv("MEMSIFT_EMBEDDER_TIMEOUT", "0.5")
    store = Retriever([PEANUTS], embedder=NAME)
    server.trickles = lambda request: "peanuts" in request["input"] and part
    server.fault = lambda request: (
        "olives" in request["input"] and not server.hung_up.wait(5) and DOWN
    )
    with ThreadPoolExecutor() as pool:
        write = pool.submit(store.add, "olives")
        eventually(lambda: "olives" in server.requests[-1]["input"])
        with pytest.raises(EmbedderError, match="did not answer in time"):
            store.search("peanuts")
        assert write.result() and server.hung_up.is_set()
    assert sum("olives" in one["input"] for one in server.requests) == 1


def test_a_write_waits_for_a_model_that_loads_slowly_but_a_search_does_not(
    server, monkeypatch, file
):
    monkeypatch.setenv("MEMSIFT_EMBEDDER_TIMEOUT", "0.2")
    server.fault = lambda request: PROBES[1] in request["input"] and time.sleep(0.4)
    Retriever([PEANUTS], store=file, embedder=NAME, dimensions=8).close()
    for named in ({}, {"embedder": NAME}):
        with Retriever(store=file, **named) as store:
            with pytest.raises(EmbedderError, match="did not answer in time"):
                store.search("peanuts")
            assert store.add("Dana likes olives")


def test_a_rate_limit_is_waited_out(server):
    limited = iter([refusal(429, "Rate limit reached.", retry_after_ms=50)] * 4)
    server.fault, started = lambda _: next(limited, None), time.monotonic()
    assert Retriever([PEANUTS], embedder=NAME).count() == 1
    assert time.monotonic() - started >= 0.2


def test_a_wrong_key_is_in_no_error_and_no_log(server, caplog):
    caplog.set_level(logging.DEBUG)
    server.key = "another"
    with pytest.raises(EmbedderError, match="OPENAI_API_KEY") as caught:
        Retriever([PEANUTS], embedder=NAME)
    assert caught.value.__context__ is None
    assert KEY not in caplog.text + str(caught.value)


def test_a_local_server_needs_no_key(server, monkeypatch):
    server.key = None
    monkeypatch.delenv("OPENAI_API_KEY")
    assert Retriever([PEANUTS], embedder=NAME).count() == 1


def test_mistakes_get_advice(server, monkeypatch):
    address = server.environment["OPENAI_BASE_URL"]
    with pytest.raises(ValueError, match=r"OPENAI_BASE_URL.*openai:MODEL") as caught:
        Retriever(embedder=address.replace("//", f"//me:{KEY}@"))
    assert KEY not in str(caught.value)
    with pytest.raises(EmbedderError, match="`minlm` does not exist"):
        Retriever([PEANUTS], embedder="openai:minlm")
    with pytest.raises(ValueError, match="Did you mean 'query'"):
        Retriever(embedder=f"{NAME}?querry=a")
    with pytest.raises(ValueError, match="Did you mean 'keywords'"):
        Retriever(on_embedder_error="keyword")
    monkeypatch.setenv("OPENAI_BASE_URL", address.removesuffix("/v1"))
    with pytest.raises(EmbedderError, match="ends in /v1"):
        Retriever([PEANUTS], embedder=NAME)


def test_an_import_that_fails_halfway_pays_for_nothing_twice(server, file, tmp_path):
    notes = write_lines(tmp_path / "notes.jsonl", [{"text": f"note {at}"} for at in range(700)])
    server.fault = lambda _: len(server.billed) > 400 and DOWN
    with Retriever(store=file, embedder=NAME) as store, pytest.raises(EmbedderError):
        import_file(store, notes)
    server.fault = lambda _: None
    with Retriever(store=file) as store:
        import_file(store, notes)
        assert store.count() == sum(text.startswith("note") for text in server.billed) == 700


def test_a_search_goes_on_by_keywords_and_then_recovers(server):
    store = Retriever([PEANUTS, *UNRELATED], embedder=NAME, on_embedder_error="keywords")
    assert store.search("allergic").degraded is None
    server.fault = lambda _: DOWN
    results = store.search("peanuts")
    assert texts(results) == [PEANUTS] and "overloaded" in results.degraded
    assert PEANUTS in store.context("is Dana allergic to peanuts?")
    with pytest.raises(EmbedderError, match="overloaded"):
        store.search("peanuts", mode="dense")
    server.fault = lambda _: None
    eventually(lambda: store.search("peanuts").degraded is None)
    assert len(store.search("peanuts")) == 10


@pytest.mark.parametrize("on_error", ["keywords", "raise"])
def test_only_the_first_search_waits_for_a_server_that_hangs(server, monkeypatch, on_error):
    monkeypatch.setattr(outage, "_PATIENCE", 0.01)
    monkeypatch.setenv("MEMSIFT_EMBEDDER_TIMEOUT", "1")
    store = Retriever([PEANUTS], embedder=NAME, on_embedder_error=on_error)
    server.awake.clear()
    for number in range(20):
        try:
            reason = store.search(f"peanuts {number}").degraded
        except EmbedderError as error:
            reason = str(error)
        assert "did not answer in time" in reason
    assert sum("peanuts" in one["input"][0] for one in server.requests[2:]) == 1


def test_a_store_opens_during_an_outage_but_never_with_the_wrong_model(file):
    class Flaky(WordEmbedder):
        def embed_query(self, text):
            if is_down:
                raise ConnectionError("no route")
            return super().embed_query(text)

    is_down = True
    Retriever([PEANUTS], store=file, embedder=WordEmbedder()).close()
    store = Retriever(store=file, embedder=Flaky(), on_embedder_error="keywords")
    assert "no route" in store.search("peanuts").degraded
    with pytest.raises(EmbedderError, match="no route"):
        Retriever(store=file, embedder=Flaky())
    is_down = False
    with pytest.raises(EmbedderError, match="gives others"):
        Retriever(store=file, embedder=Flaky(salt="other"), on_embedder_error="keywords")


async def test_the_command_the_server_and_mcp_say_that_they_are_degraded(server, memsift, file):
    import httpx

    Retriever([PEANUTS], store=file, embedder=NAME).close()
    server.fault = lambda _: DOWN
    assert "overloaded" in memsift("search", "peanuts", "--store", file, status=1).err
    printed = memsift("search", "peanuts", "--store", file, "--on-embedder-error", "keywords")
    assert PEANUTS in printed.out and "by keywords alone" in printed.err
    with served(Retriever(store=file, on_embedder_error="keywords")) as address:
        eventually(lambda: httpx.get(f"{address}/ready", trust_env=False).is_success)
        with connect(address) as client:
            assert "overloaded" in client.search("peanuts").degraded
            recalled = await build_server(client, 2000).call_tool("recall", {"query": "peanuts"})
        metrics = httpx.get(f"{address}/metrics", trust_env=False).text
    assert PEANUTS in str(recalled) and "meaning is down" in str(recalled)
    assert "memsift_degraded_searches_total 2.0" in metrics


def test_a_server_that_omits_the_first_index_and_takes_a_hundred_texts(server, monkeypatch):
    answer = server.answer

    def as_gemini(path, authorization, request):
        if len(request["input"]) > 100:
            return refusal(
                400, "BatchEmbedContentsRequest: at most 100 requests can be in one batch"
            )
        status, body, headers = answer(path, authorization, request)
        body["data"].reverse()
        del body["data"][0]["index"]
        return status, body, headers

    monkeypatch.setattr(server, "answer", as_gemini)
    store = Retriever([f"note{at}" for at in range(300)], embedder=NAME)
    assert texts(store.search("note217", 1, mode="dense")) == ["note217"]
    assert server.billed.count("note5") == 1
