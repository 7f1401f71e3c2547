"""Assemble the HTTP application, and run it in one or several workers."""

import asyncio
import json
import logging
import os
import re
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from multiprocessing import parent_process
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from uvicorn.supervisors import Multiprocess

from retrieval.agent import MemoryApi
from retrieval.errors import EmbedderError, RetrievalError, StoreError, UnknownMemoryError
from retrieval.retriever import Retriever
from retrieval.serve.access import Tokens
from retrieval.serve.answers import as_json, refusal
from retrieval.serve.bodies import Status
from retrieval.serve.guard import Guard, too_large
from retrieval.serve.lanes import Lane
from retrieval.serve.lifetime import Lifetime, hang_up_signals, leave_despite_threads
from retrieval.serve.metrics import FOLDER_VARIABLE, Metrics
from retrieval.serve.routes import build_routes
from retrieval.serve.stalls import WatchedProtocol

# How the command hands its settings to the workers.
_SETTINGS = "_MEMSIFT_SERVE_SETTINGS"
GRACE_SECONDS = 10
"""How long requests get to finish once the server is told to stop."""
# Where a value may have several types, pydantic puts the one that it tried into an error's path.
_TYPE_NAME = re.compile(r"str|NewMemory|list\[.*")
_INSPECTOR = Path(__file__).with_name("inspector")


def run(host: str, port: int, workers: int, **settings: Any) -> None:
    """`settings` are those of `build_app`, with the arguments of its `retriever` and `tokens`."""
    os.environ[_SETTINGS] = json.dumps(settings)
    # On SIGHUP, uvicorn would let a single worker die with its store open, and restart several.
    for number in hang_up_signals():
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGTERM))
        Multiprocess.handle_hup = Multiprocess.handle_term  # type: ignore[method-assign]
    with TemporaryDirectory() as folder:
        if workers > 1:
            os.environ[FOLDER_VARIABLE] = folder
        app = f"{__name__}:_worker"
        uvicorn.run(app, factory=True, host=host, port=port, workers=workers, **uvicorn_settings())
    leave_despite_threads()


def uvicorn_settings() -> dict[str, Any]:
    return {
        "http": WatchedProtocol,
        "ws": "none",
        "timeout_graceful_shutdown": GRACE_SECONDS,
        "access_log": False,
        "server_header": False,
    }


def _worker() -> FastAPI:
    # A closing terminal signals every worker too. Their parent decides whether they stop.
    for number in hang_up_signals() if parent_process() else ():
        signal.signal(number, signal.SIG_IGN)
    settings = json.loads(os.environ[_SETTINGS])
    retriever, tokens = Retriever(**settings.pop("retriever")), Tokens(*settings.pop("tokens"))
    return build_app(retriever, tokens, **settings)


def build_app(
    retriever: Retriever, tokens: Tokens, max_bytes: int, access_log: str | None = None
) -> FastAPI:
    metrics, readiness = Metrics(), _Readiness(retriever)
    probing, counting = Lane(4), Lane(2)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        lifetime = Lifetime(retriever, readiness.problem)
        yield
        await asyncio.to_thread(lifetime.end)

    # FastAPI's own documentation pages load scripts from other hosts.
    no_pages: dict[str, Any] = {"docs_url": None, "redoc_url": None}
    app = FastAPI(title="memsift", version=version("memsift"), lifespan=lifespan, **no_pages)
    app.include_router(build_routes(retriever, metrics))
    app.add_middleware(Guard, tokens, metrics, max_bytes, access_log)
    for kind in (RetrievalError, ValueError, TypeError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.add_exception_handler(413, lambda *_: too_large(max_bytes))

    @app.get("/health", response_model=Status)
    async def health() -> Response:
        """The process is alive."""
        return as_json({"detail": "alive"})

    @app.get("/ready", response_model=Status, responses={503: {"model": Status}})
    async def ready() -> Response:
        """The store answers and the models are loaded."""
        problem = await probing.run(readiness.problem)
        return refusal(503, problem) if problem else as_json({"detail": "ready"})

    @app.get("/metrics", include_in_schema=False)
    async def prometheus(request: Request) -> Response:
        if not request.state.grant.has_all_scopes:
            raise HTTPException(403, "Metrics need a token for all scopes.")
        return Response(await counting.run(metrics.text), media_type=CONTENT_TYPE_LATEST)

    app.get("/", include_in_schema=False)(lambda: FileResponse(_INSPECTOR / "index.html"))
    app.mount("/inspector", StaticFiles(directory=_INSPECTOR))
    return app


class _Readiness:
    def __init__(self, retriever: MemoryApi) -> None:
        self._retriever = retriever
        self._loading = threading.Lock()
        self._is_loaded = False

    def problem(self) -> str | None:
        """Anyone may ask, so the cause goes only to the log."""
        try:
            if not self._is_loaded and self._loading.acquire(blocking=False):
                try:
                    self._retriever.warmup()
                    self._is_loaded = True
                finally:
                    self._loading.release()
            self._retriever.get("any", scope="default")
        except RetrievalError as error:
            logging.getLogger("memsift").warning("Not ready. %s", error)
            return "The store or a model has failed. See the log."
        return None if self._is_loaded else "The models are loading."


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # A value that may have several types fails once for each. The deepest failure says most.
        first = max(error.errors(), key=lambda one: len(one["loc"]))
        if first["type"] == "json_invalid":
            return refusal(400, "The body is not JSON.")
        steps = (str(step) for step in first["loc"][1:])
        place = ".".join(step for step in steps if not _TYPE_NAME.fullmatch(step)) or "The body"
        return refusal(422, f"{place}: {first['msg']}.")
    if isinstance(error, UnknownMemoryError):
        return refusal(404, str(error), error="UnknownMemoryError", missing=list(error.args))
    kinds = (EmbedderError, TypeError, ValueError)
    kind = next((one for one in kinds if isinstance(error, one)), StoreError)
    status = 503 if isinstance(error, RetrievalError) else 422
    return refusal(status, str(error), error=kind.__name__)
