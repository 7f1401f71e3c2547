"""A server that is told to stop leaves everything in the store's one file."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
from servers import wait_until
from support import MEMSIFT, chat, free_port, texts

from retrieval import Retriever, StoreError, connect


@contextmanager
def running(file, *arguments, prefix=()):
    command = [*prefix, *MEMSIFT, *map(str, arguments), "--store", file, "--embedder", "none"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def client_of(port):
    def answers():
        with suppress(StoreError), connect(f"http://127.0.0.1:{port}"):
            return True

    wait_until(answers)
    return connect(f"http://127.0.0.1:{port}")


def held_by_the_file_alone(file):
    with Retriever(store=shutil.copy(file, file.with_name("copy.db"))) as copy:
        return texts(copy.memories())


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_mcp_closes_the_store_while_its_input_is_still_open(file, stop):
    with running(file, "mcp", "--keep-secrets") as process:

        def ask(method, **params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"]

        host = {"name": "a host", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=host)
        note = r"A kettle 🙂 \ud83d " + "long " * 5000
        ask("tools/call", name="remember", arguments={"text": note})
        # The SDK's own client cannot send half an emoji, but a host in JavaScript does.
        found = ask("tools/call", name="recall", arguments={"query": "kettle \ud83d"})
        assert "A kettle" in found["content"][0]["text"]
        process.send_signal(stop)
        assert process.wait(20) == 0
    assert held_by_the_file_alone(file) == [note]


@pytest.mark.parametrize(
    ("workers", "stop", "send"),
    [
        (1, signal.SIGHUP, os.kill),
        (1, signal.SIGINT, os.kill),
        (2, signal.SIGTERM, os.kill),
        # A terminal signals the workers too.
        (2, signal.SIGHUP, os.killpg),
    ],
)
def test_serve_closes_the_store(file, workers, stop, send):
    port, said = free_port(), "DB_PASSWORD=plum-42"
    with running(file, "serve", "--port", port, "--workers", workers, "--keep-secrets") as process:
        with client_of(port) as client:
            client.observe(chat(said), session="s")
        send(process.pid, stop)
        assert process.wait(30) in (0, -signal.SIGTERM)
    assert held_by_the_file_alone(file) == [said]


def test_a_server_under_nohup_outlasts_its_terminal(file):
    port = free_port()
    with running(file, "serve", "--port", port, prefix=["nohup"]) as process:
        client_of(port).close()
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        with client_of(port) as client:
            assert client.count() == 0
