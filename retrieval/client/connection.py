"""Send a request to the server, and turn its refusal back into the library's own error."""

import json
import numbers
import os
import re
from collections.abc import Mapping
from datetime import date
from typing import Any

import httpx

from retrieval.errors import EmbedderError, StoreError, UnknownMemoryError
from retrieval.system.addresses import is_loopback
from retrieval.system.libraries import first_line

_CONNECT_SECONDS = 10.0
# The server closes a connection after 5 idle seconds. A write must never meet that moment.
_IDLE_SECONDS = 2.0
_ERRORS = {kind.__name__: kind for kind in (TypeError, ValueError, StoreError, EmbedderError)}
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_IN_DOUBT = " The write may or may not have been made, and was not sent again."


class Connection:
    """Safe to share between threads, and across a fork."""

    def __init__(self, url: object, token: object, timeout: object) -> None:
        self._url = _check_url(url)
        if token is not None and not (isinstance(token, str) and re.fullmatch("[!-~]+", token)):
            raise ValueError("token must be a string of ASCII characters, without spaces.")
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        self.label = f"The server at {self._url}"
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._timeout = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
        self._process, self._http = os.getpid(), self._open()

    def read(self, route: str, body: Mapping[str, Any] | None = None, **query: str) -> Any:
        """It is sent a second time if its connection breaks, as when a worker is restarted."""
        try:
            try:
                response = self._send(route, body, query)
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                response = self._send(route, body, query)
        except httpx.RequestError as error:
            raise StoreError(self._failure(error)) from None
        return self._answer(response, "")

    def write(self, route: str, body: Mapping[str, Any]) -> Any:
        """It is sent only once."""
        try:
            response = self._send(route, body, {})
        except _NEVER_SENT as error:
            raise StoreError(f"{self._failure(error)} Nothing was written.") from None
        except httpx.RequestError as error:
            raise StoreError(self._failure(error) + _IN_DOUBT) from None
        return self._answer(response, _IN_DOUBT)

    def close(self) -> None:
        self._http.close()

    def _open(self) -> httpx.Client:
        return httpx.Client(
            base_url=self._url,
            headers=self._headers,
            timeout=self._timeout,
            limits=httpx.Limits(max_connections=100, keepalive_expiry=_IDLE_SECONDS),
            # A proxy from the environment would carry a local server's traffic off the machine.
            trust_env=not is_loopback(self._url.host),
        )

    def _send(
        self, route: str, body: Mapping[str, Any] | None, query: Mapping[str, str]
    ) -> httpx.Response:
        if self._http.is_closed:
            raise StoreError(f"The client of {self._url} is closed.")
        if self._process != os.getpid():
            # On the parent's sockets, two processes would read each other's answers.
            self._http, self._process = self._open(), os.getpid()
        if body is None:
            return self._http.get(f"v1/{route}", params=query)
        text = json.dumps(body, ensure_ascii=False, default=_plain)
        return self._http.post(f"v1/{route}", content=text.encode(errors="backslashreplace"))

    def _answer(self, response: httpx.Response, doubt: str) -> Any:
        try:
            answer = response.json()
        except ValueError:
            answer = None
        status = response.status_code
        if status == 200 and isinstance(answer, dict):
            return answer
        if not isinstance(answer, dict) or not isinstance(answer.get("detail"), str):
            # This comes from a proxy, another program, or a server that failed on the way.
            raise StoreError(
                f"{self.label} answered {status} {response.reason_phrase}, and not as memsift "
                f"does.{doubt * (status // 100 not in (3, 4))}"
            )
        if missing := answer.get("missing"):
            raise UnknownMemoryError(*missing)
        if kind := _ERRORS.get(str(answer.get("error"))):
            raise kind(answer["detail"])
        if status in (400, 413, 422):
            raise ValueError(answer["detail"])
        if status == 404:
            raise StoreError(f"{self.label} is not `memsift serve`, or is of an older release.")
        raise StoreError(f"{self.label} refused: {answer['detail']}{doubt * (status >= 500)}")

    def _failure(self, error: httpx.RequestError) -> str:
        if isinstance(error, httpx.TimeoutException):
            return f"{self.label} did not answer in time."
        problem = "cannot be reached" if isinstance(error, _NEVER_SENT) else "broke off"
        return f"{self.label} {problem}: {first_line(error).rstrip('.')}."


def _check_url(url: object) -> httpx.URL:
    """A wrong one is not repeated in the error, because it may hold a password."""
    if not isinstance(url, str):
        raise TypeError(f"url must be a string, not {type(url).__name__}.")
    try:
        parsed = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise ValueError("url must be a server's address, such as http://127.0.0.1:8321.")
    if parsed.userinfo or parsed.query or parsed.fragment:
        raise ValueError("url must have no user, password or query. Give a token apart from it.")
    return parsed


def _plain(value: object) -> object:
    """The values that a filter may hold and JSON may not."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent to a server.")
