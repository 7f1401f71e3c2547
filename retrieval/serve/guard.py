"""What every HTTP request passes before any route sees it, and what is noted of its answer."""

import asyncio
import json
import logging
import os
import re
import time
from datetime import UTC, datetime

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retrieval.serve.access import Tokens, digest
from retrieval.serve.answers import refusal
from retrieval.serve.metrics import Metrics
from retrieval.system.addresses import is_loopback

_PROTECTED = ("/v1/", "/metrics")
_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; frame-ancestors 'none'; form-action 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """Leaves the caller's `grant` in the request's state, and as `caller` a name for its token."""

    def __init__(
        self, app: ASGIApp, tokens: Tokens, metrics: Metrics, max_bytes: int, access_log: str | None
    ) -> None:
        # A chunked body does not state its size beforehand, so it is counted as it is read.
        self._app = RequestBodyLimitMiddleware(app, max_bytes)
        self._tokens, self._access_log = tokens, access_log
        self._metrics, self._max_bytes = metrics, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        started, has_answered = time.perf_counter(), False
        scope.setdefault("state", {})

        async def send_safely(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered, message["headers"] = True, [*message["headers"], *_HEADERS]
                if self._access_log and scope["path"].startswith(_PROTECTED):
                    _log_call(self._access_log, scope, message["status"])
                # The route's own path: a caller could make any number of others.
                route = getattr(scope.get("route"), "path", "other")
                timing = self._metrics.requests.labels(route, message["status"])
                timing.observe(time.perf_counter() - started)
            await send(message)

        try:
            await (self._refuse(scope) or self._app)(scope, receive, send_safely)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            # uvicorn cancels the requests that outlast its shutdown, and would log each as a crash.
            if not has_answered:
                stopping = refusal(503, "The server stopped before it had finished this request.")
                await stopping(scope, receive, send_safely)

    def _refuse(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not self._tokens.are_needed and (reason := _why_foreign(headers)):
            return refusal(403, reason)
        kind, _, token = headers.get("authorization", "").partition(" ")
        key = digest(token.strip()) if kind.lower() == "bearer" else ""
        if (grant := self._tokens.find(key)) is None and scope["path"].startswith(_PROTECTED):
            challenge = {"WWW-Authenticate": "Bearer"}
            return refusal(401, "Give a token: Authorization: Bearer TOKEN.", challenge)
        scope["state"] |= {"grant": grant, "caller": key[:12] if self._tokens.are_needed else None}
        # A form on another page can send any other type without asking the browser's leave.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            return refusal(415, "Send JSON, with Content-Type: application/json.")
        is_too_large = int(headers.get("content-length", 0)) > self._max_bytes
        return too_large(self._max_bytes) if is_too_large else None


def too_large(max_bytes: int) -> Response:
    return refusal(413, f"A request may have at most {max_bytes:,} bytes.")


def _why_foreign(headers: Headers) -> str | None:
    """Why a request looks as if another web page had made it."""
    host = headers.get("host", "")
    # A page can point its own name at 127.0.0.1, but cannot hide that name, or know a token.
    if not is_loopback(re.sub(":[0-9]+$", "", host)):
        return "Without a token, this server answers only to localhost."
    if "origin" in headers and headers["origin"].partition("://")[2] != host:
        return "Other web pages may not call this server."
    return None


def append_to_log(file: str, line: str = "") -> None:
    """In one write, so that workers share the file. It is opened anew, so it can be rotated."""
    with open(file, "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        log.write(line.encode())


def _log_call(file: str, request: Scope, status: int) -> None:
    """Who called what on which scopes. It has no memory's text."""
    entry = {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "token": request["state"].get("caller"),
        "address": (request.get("client") or [None])[0],
        "route": request["path"][:100],
        "scopes": request["state"].get("scopes", []),
        "status": status,
    }
    try:
        append_to_log(file, json.dumps(entry) + "\n")
    except OSError as error:
        logging.getLogger("memsift").warning("The access log cannot be written: %s", error)
