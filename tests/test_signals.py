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


def tools_of(process):
    """Speaks as a host does. The SDK's own client hides its process, and refuses half an emoji."""

    def ask(method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())["result"]

    host = {"name": "a host", "version": "1"}
    ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=host)
    return lambda name, **given: ask("tools/call", name=name, arguments=given)["content"][0]["text"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_mcp_closes_the_store_while_its_input_is_still_open(file, stop):
    note = r"A kettle 🙂 \ud83d " + "long " * 5000
    with running(file, "mcp") as process:
        tools_of(process)("remember", text=note)
        process.send_signal(stop)
        status = process.wait(20)
    assert (held_by_the_file_alone(file), status) == ([note], 0)


def test_mcp_takes_half_an_emoji_and_can_keep_secrets(file):
    turn = {"text": "Use DB_PASSWORD=plum-42", "speaker": "user", "session": "s"}
    Retriever([turn], store=file, embedder=False).close()
    with running(file, "mcp", "--keep-secrets") as process:
        assert "plum-42" in tools_of(process)("recall", query="password \ud83d")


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
    port, said = free_port(), "The kettle is red"
    with running(file, "serve", "--port", port, "--workers", workers) as process:
        with client_of(port) as client:
            client.observe(chat(said), session="s")
        send(process.pid, stop)
        status = process.wait(30)
    assert held_by_the_file_alone(file) == [said] and status in (0, -signal.SIGTERM)


def test_a_server_under_nohup_outlasts_its_terminal_and_can_keep_secrets(file):
    port = free_port()
    with running(file, "serve", "--port", port, "--keep-secrets", prefix=["nohup"]) as process:
        client_of(port).close()
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        with client_of(port) as client:
            [turn] = client.observe(chat("DB_PASSWORD=plum-42"), session="s")
            assert "plum-42" in client.get(turn).text
