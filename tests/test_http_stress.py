"""The server under bad bodies, waiting writes, stalled clients, huge answers and SIGTERM."""

import json
import signal
import socket
import sqlite3
import subprocess
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest
from pydantic import ValidationError
from support import free_port, python_command, served

from retrieval import Retriever, StoreError, connect
from retrieval.serve import bodies, lanes, stalls

MANY = 20_000
HEAD = b"POST /v1/count HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


def http(url):
    return httpx.Client(base_url=url, timeout=30, trust_env=False, limits=httpx.Limits())


def dial(url):
    return closing(socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    "body",
    [
        one
        for one in vars(bodies).values()
        if isinstance(one, type) and issubclass(one, bodies.Body)
    ],
)
def test_a_refusal_describes_a_few_mistakes_however_many_there_are(body):
    unknown = dict.fromkeys(map(str, range(MANY)), 1)
    nested = {"text": "x", "tags": [1] * MANY, "derived_from": [1] * MANY}
    for wrong in ([1] * MANY, [[1] * MANY], [unknown, 1], [nested]):
        for extra in ({}, unknown):
            with pytest.raises(ValidationError) as caught:
                body.model_validate(dict.fromkeys(body.model_fields, wrong) | extra | {"zz": 1})
            assert caught.value.error_count() < 60


def test_reads_and_probes_are_answered_however_many_writes_wait(file):
    store, waiting = Retriever(["a kettle"], store=file, embedder=False), []
    add_many = store.add_many
    store.add_many = lambda *given, **named: waiting.append(1) or add_many(*given, **named)
    with served(store) as url, http(url) as client, ThreadPoolExecutor(60) as pool:
        wait_until(lambda: client.get("/ready").is_success)
        with closing(sqlite3.connect(file)) as other:
            other.execute("BEGIN IMMEDIATE")
            bodies = ({"memories": ["x"], "scope": f"s{n % 6}"} for n in range(60))
            writes = [pool.submit(client.post, "/v1/add", json=body) for body in bodies]
            wait_until(lambda: len(waiting) >= 40)
            assert client.post("/v1/search", json={"query": "kettle"}).json()["hits"]
            assert all(client.get(path).is_success for path in ("/ready", "/metrics", "/"))
            assert not any(one.done() for one in writes)
        assert [one.result().status_code for one in writes] == [200] * 60


def test_a_busy_scope_leaves_threads_to_others_and_its_own_writes_give_up(monkeypatch):
    store, waiting, held = Retriever(embedder=False), [], [True]
    erase = store.erase

    def slow_erase(scope):
        waiting.append(scope)
        wait_until(lambda: scope != "busy" or not held)
        return erase(scope)

    store.erase = slow_erase
    monkeypatch.setattr(lanes, "WAIT_SECONDS", 0.3)
    with served(store) as url, connect(url) as client, ThreadPoolExecutor(8) as pool:
        try:
            writes = [pool.submit(client.erase, "busy") for _ in range(8)]
            wait_until(lambda: len(waiting) == 8)
            assert client.erase("other") == 0
            with pytest.raises(StoreError, match="Nothing was changed"):
                client.erase("busy")
        finally:
            held.clear()
        assert [one.result() for one in writes] == [0] * 8 and len(waiting) == 9


def is_dropped(connection):
    with suppress(ConnectionResetError):
        while connection.recv(1 << 20):
            pass
    return True


def test_a_stalled_client_is_dropped_and_a_slow_or_waiting_one_is_not(monkeypatch, caplog):
    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.5)
    store = Retriever(embedder=False)
    store.count = lambda **_: time.sleep(1) or 7
    with served(store) as url, dial(url) as silent, dial(url) as head, dial(url) as body:
        head.sendall(HEAD)
        body.sendall(HEAD + b"Content-Length: 100\r\n\r\n{}")
        with dial(url) as slow:
            slow.sendall(HEAD + b"Content-Length: 10002\r\nConnection: close\r\n\r\n{")
            for _ in range(10):
                slow.sendall(b" " * 1000)
                time.sleep(0.1)
            slow.sendall(b"}")
            assert slow.makefile("rb").read().endswith(b'{"count": 7}')
        assert all(map(is_dropped, (silent, head, body)))
        with dial(url) as trickle, pytest.raises(ConnectionError):
            for byte in HEAD * 10:
                trickle.sendall(bytes([byte]))
                time.sleep(0.05)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_with_too_many_connections_the_longest_stalled_gives_way(monkeypatch):
    monkeypatch.setattr(stalls, "most_connections", lambda: 2)
    monkeypatch.setattr(stalls, "STALL_SECONDS", 600)
    with served(Retriever(embedder=False)) as url, dial(url) as first, dial(url) as second:
        with http(url) as client:
            assert client.get("/health").is_success and is_dropped(first)
        second.sendall(HEAD + b"Content-Length: 2\r\n\r\n{}")
        assert second.recv(100).startswith(b"HTTP/1.1 200")


@pytest.fixture
def large():
    store = Retriever([f"kettle {n} " + "x" * 100_000 for n in range(5)], embedder=False)
    searched, search_many = [], store.search_many
    store.search_many = lambda some, **given: searched.extend(some) or search_many(some, **given)
    return store, searched, {"queries": ["kettle"] * 100}


def test_a_huge_answer_is_streamed_and_never_held_whole(large):
    store, _, body = large
    with served(store) as url, http(url) as client:
        assert (
            len(client.post("/v1/search_many", json={"queries": ["kettle"] * 12}).json()["results"])
            == 12
        )
        tracemalloc.start()
        try:
            with client.stream("POST", "/v1/search_many", json=body) as response:
                size = sum(map(len, response.iter_raw()))
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        body["queries"][-1] = [{"role": "nobody", "content": "x"}]
        assert client.post("/v1/search_many", json=body).status_code == 422
    assert size > 50_000_000 and peak < size * 0.6


def test_a_client_that_stops_reading_is_dropped_and_its_searches_stop(large, monkeypatch):
    monkeypatch.setattr(stalls, "STALL_SECONDS", 0.3)
    store, searched, body = large
    lost, connection_lost = [], stalls.WatchedProtocol.connection_lost
    monkeypatch.setattr(
        stalls.WatchedProtocol,
        "connection_lost",
        lambda *given: lost.append(connection_lost(*given)),
    )
    with served(store) as url, dial(url) as reader:
        data = json.dumps(body).encode()
        head = HEAD.replace(b"count", b"search_many") + b"Content-Length: %d\r\n\r\n" % len(data)
        reader.sendall(head + data)
        wait_until(lambda: lost)
    assert 0 < len(searched) < 100


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_server_despite_a_stalled_client_and_a_waiting_write(file, stop):
    Retriever(["a note"], store=file, embedder=False).close()
    program = """
        from retrieval.cli import main
        from retrieval.serve import http, lifetime
        http.GRACE_SECONDS, lifetime.CLOSING_SECONDS = 0.2, 0.5
        sys.exit(main(["serve", "--store", sys.argv[1], "--port", sys.argv[2]]))
    """
    url = f"http://127.0.0.1:{(port := free_port())}"
    process = subprocess.Popen(python_command(program, file, port))

    def is_ready():
        with suppress(httpx.TransportError):
            return client.get("/ready").is_success

    try:
        with http(url) as client, closing(sqlite3.connect(file)) as other:
            wait_until(is_ready)
            other.execute("BEGIN IMMEDIATE")
            with dial(url) as stalled, dial(url) as writer:
                stalled.sendall(HEAD + b"Content-Length: 100\r\n\r\n{")
                write = b'Content-Length: 19\r\n\r\n{"memories": ["x"]}'
                writer.sendall(HEAD.replace(b"count", b"add") + write)
                assert is_ready()
                process.send_signal(stop)
                assert process.wait(20) in (0, -signal.SIGTERM)
    finally:
        process.kill()
    with Retriever(store=file) as store:
        assert store.count() == 1
