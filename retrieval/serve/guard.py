"""What every HTTP request passes before any route sees it."""

import asyncio

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from retrieval.serve.access import Tokens, digest, why_foreign
from retrieval.serve.access_log import log_call
from retrieval.serve.answers import refusal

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
        self, app: ASGIApp, tokens: Tokens, max_bytes: int, access_log: str | None
    ) -> None:
        # A chunked body does not state its size beforehand, so it is counted as it is read.
        self._app = RequestBodyLimitMiddleware(app, max_bytes)
        self._tokens, self._access_log = tokens, access_log
        self._max_bytes = max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        has_answered = False
        scope.setdefault("state", {})

        async def send_safely(message: Message) -> None:
            nonlocal has_answered
            if message["type"] == "http.response.start":
                has_answered, message["headers"] = True, [*message["headers"], *_HEADERS]
                if self._access_log and scope["path"].startswith(_PROTECTED):
                    log_call(self._access_log, scope, message["status"])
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
        if reason := why_foreign(headers, has_tokens=self._tokens.are_needed):
            return refusal(403, reason)
        kind, _, token = headers.get("authorization", "").partition(" ")
        key = digest(token.strip()) if kind.lower() == "bearer" else ""
        if (grant := self._tokens.find(key)) is None and scope["path"].startswith(_PROTECTED):
            return refusal(
                401, "Give a token: Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
            )
        scope["state"] |= {"grant": grant, "caller": key[:12] if self._tokens.are_needed else None}
        # A form on another page can send any other type without asking the browser's leave.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            return refusal(415, "Send JSON, with Content-Type: application/json.")
        is_too_large = int(headers.get("content-length", 0)) > self._max_bytes
        return too_large(self._max_bytes) if is_too_large else None


def too_large(max_bytes: int) -> Response:
    return refusal(413, f"A request may have at most {max_bytes:,} bytes.")
