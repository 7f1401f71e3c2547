import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import zlib
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
MODES = ("memory", "rrf", "dense", "lexical")
NOW = "2026-06-17T15:00:00"  # a Wednesday

UNRELATED = [
    f"{subject} {remark}."
    for subject in (
        "The neighbour's cat",
        "Our accountant",
        "The night train to Vienna",
        "A jazz trio from Lyon",
        "The school play",
        "My cousin's bakery",
        "The football club",
        "The quarterly newsletter",
        "An old pine tree",
        "The museum of ceramics",
    )
    for remark in (
        "was in the local paper",
        "seems more popular than ever",
        "came up at dinner",
        "has a long and odd history",
        "made everybody laugh",
    )
]


class WordEmbedder:
    """Sums a fixed random vector for each word. It knows nothing of meaning."""

    def __init__(self, dimensions=24, salt=""):
        self.dimensions, self.salt, self.embedded = dimensions, salt, []

    def embed_documents(self, texts):
        self.embedded += texts
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        seeds = [zlib.crc32((self.salt + word).encode()) for word in text.lower().split() or [""]]
        return sum(_random_vector(seed, self.dimensions) for seed in seeds)


@cache
def _random_vector(seed, dimensions):
    return np.random.default_rng(seed).normal(size=dimensions)


def ids(results):
    return [hit.id for hit in results]


def texts(results):
    return [hit.text for hit in results]


def chat(*said):
    """Messages in turn, from the user's."""
    return [{"role": ("user", "assistant")[at % 2], "content": one} for at, one in enumerate(said)]


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def write_lines(path, objects):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(one) + "\n" for one in objects), "utf-8")
    return path


def python_command(program, *arguments):
    """For a new process that can import this module."""
    preamble = f"import sys; sys.path.append({str(ROOT / 'tests')!r})\n"
    return [sys.executable, "-c", preamble + textwrap.dedent(program), *map(str, arguments)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def sql(store, statement):
    """Goes behind memsift's back, in a file or on a server."""
    if isinstance(store, Path):
        with closing(sqlite3.connect(store)) as db, db:
            return db.execute(statement).fetchall()
    import psycopg

    with psycopg.connect(store, autocommit=True, options="-c search_path=memsift") as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


MEMSIFT = [sys.executable, "-m", "retrieval.cli"]


@contextmanager
def serving(*arguments, **environment):
    """Runs `memsift serve` on a free loopback port, and gives a client once it is ready."""
    import httpx

    port = free_port()
    command = [*MEMSIFT, "serve", "--port", str(port), *map(str, arguments)]
    process = subprocess.Popen(command, env=os.environ | environment)
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False
        ) as client:
            deadline = time.monotonic() + 120
            while True:
                assert process.poll() is None and time.monotonic() < deadline
                with suppress(httpx.TransportError):
                    if client.get("/ready").is_success:
                        break
                time.sleep(0.1)
            yield client
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def served(retriever, tokens=None, max_bytes=16 << 20, access_log=None):
    """Serves a Retriever from a thread, and gives the address. The Retriever is then closed."""
    import uvicorn

    from retrieval.serve.access import Tokens
    from retrieval.serve.http import build_app, uvicorn_settings

    if isinstance(tokens, dict):
        grants, folder = tokens, tempfile.TemporaryDirectory()
        (tokens := Path(folder.name, "tokens.json")).write_text(json.dumps(grants))
    app = build_app(retriever, Tokens(file=tokens), max_bytes, access_log)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, **uvicorn_settings()))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Without this, each answer on a socket that was made here waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(60)


def example(page, language, containing):
    """The code of the manual's example."""
    blocks = re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL
    )
    return next(block for block in blocks if containing in block)


def run_python(program, *arguments, timeout=120, **environment):
    done = subprocess.run(
        python_command(program, *arguments),
        capture_output=True,
        text=True,
        timeout=timeout,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return done
