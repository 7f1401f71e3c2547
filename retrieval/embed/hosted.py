"""A model on any server with OpenAI's embeddings API, through the official client."""

import math
import os
import random
import re
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import openai

from retrieval.embed.base import PROBES, Model, Vectors, are_alike, unit
from retrieval.embed.names import HOSTED_PREFIX, family_usage, split_name
from retrieval.errors import EmbedderError, EmbedderUnavailable
from retrieval.system.addresses import is_loopback
from retrieval.system.libraries import first_line

TIMEOUT_VARIABLE = "MEMSIFT_EMBEDDER_TIMEOUT"
_QUERY_SECONDS = 10.0
_WRITE_FACTOR = 12
_ATTEMPTS = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0

# The API allows 2,048 inputs and 300,000 tokens in a request, and 8,192 tokens in an input. A token
# is at least one byte, so counting bytes keeps within those without the model's tokenizer.
_MOST_INPUTS, _REQUEST_BYTES, _INPUT_BYTES = 2048, 300_000, 8000
_SHORTEST_CUT = 200
# Other servers have lower limits, and each has its own words for them.
_TOO_LARGE = re.compile(
    r"context (length|size|window)|too (large|long|many (tokens|inputs))|"
    r"batch size|max\w* .*tokens|at most \d+ requests",
    re.IGNORECASE,
)


class _TooLarge(EmbedderError):
    """The server would take a smaller request."""


class HostedModel(Model):
    is_thread_safe = True

    def __init__(self, name: str, dimensions: int | None) -> None:
        self.name = name
        source, stated = split_name(name)
        if stated.pooling:
            raise ValueError(f"The pooling of {source} is the server's, and cannot be set here.")
        model = source.removeprefix(HOSTED_PREFIX)
        usage = stated.over(family_usage(model))
        self._query_prefix, self._document_prefix = usage.query or "", usage.document or ""
        self._first_probe: Vectors | None = None
        self._options: dict[str, Any] = {"model": model}
        # Other models refuse the option. Their vectors are truncated after they arrive.
        if dimensions and "text-embedding-3" in model:
            self._options["dimensions"] = dimensions
        self._seconds = _timeout()
        self._address, self._key = _credentials(name)
        self._idle_clients: dict[int, list[openai.OpenAI]] = defaultdict(list)
        """By process, because a forked child must not share its parent's connections."""

    def embed_documents(self, texts: list[str]) -> list[Any]:
        return self._embed(self._document_prefix, texts, for_search=False)

    def embed_query(self, text: str) -> Any:
        return self._embed(self._query_prefix, [text], for_search=True)[0]

    def embed_probes(self, texts: list[str], for_search: bool) -> list[Any]:
        return self._embed(self._query_prefix, texts, for_search)

    def _embed(self, prefix: str, texts: list[str], for_search: bool) -> list[Any]:
        seconds = self._seconds * (1 if for_search else _WRITE_FACTOR)
        inputs = [prefix + text for text in texts]
        if (probe := self._query_prefix + PROBES[0]) not in inputs:
            inputs.append(probe)
        # The API refuses an empty input.
        batches = _batches([text.encode()[:_INPUT_BYTES] or b" " for text in inputs])
        vectors = [
            one for part in batches for one in self._fitted(part, time.monotonic() + seconds)
        ]
        self._require_same_model(vectors[inputs.index(probe)])
        return vectors[: len(texts)]

    def _require_same_model(self, probe: Any) -> None:
        """A server can be restarted with another model under the same name. Its vectors must be
        neither stored nor searched with, so every call asks for the vector of a known text too.
        """
        found = unit(np.array([probe], np.float32))
        if self._first_probe is None:
            self._first_probe = found
        if not are_alike(self._first_probe, found):
            raise EmbedderUnavailable(
                f"The server of {self.name} now gives other vectors than before, so it runs "
                "another model. Put the old one back, or run `memsift reembed` and restart."
            )

    def _fitted(self, inputs: list[bytes], deadline: float) -> list[Any]:
        """A request that is too large is halved. So is one text, as a local model truncates it."""
        try:
            return self._retried([one.decode(errors="ignore") for one in inputs], deadline)
        except _TooLarge:
            if len(inputs) == 1 and len(inputs[0]) < _SHORTEST_CUT:
                raise
        if len(inputs) == 1:
            return self._fitted([inputs[0][: len(inputs[0]) // 2]], deadline)
        half = len(inputs) // 2
        return self._fitted(inputs[:half], deadline) + self._fitted(inputs[half:], deadline)

    def _retried(self, texts: list[str], deadline: float) -> list[Any]:
        """The client's own retries are off, because they have no deadline."""
        for attempt in count(1):
            try:
                return self._request(texts, max(deadline - time.monotonic(), 0.01))
            except (openai.APIError, TimeoutError) as error:
                failure, pause = self._failure(error), _pause(error, attempt)
            if time.monotonic() + pause >= deadline:
                break
            time.sleep(pause)
        # It is raised here so that the client's error, which holds the key, is not chained to it.
        raise failure

    def _request(self, texts: list[str], seconds: float) -> list[Any]:
        """It has a client to itself, so that closing that one ends this request and no other."""
        idle = self._idle_clients[os.getpid()]
        try:
            client = idle.pop()
        except IndexError:
            client = _client(self._address, self._key)
        ask = partial(client.embeddings.create, input=texts, timeout=seconds, **self._options)
        with ExitStack() as on_failure, suppress(AttributeError, TypeError, ValueError):
            on_failure.callback(client.close)
            data = _within(seconds, ask).data
            on_failure.pop_all()
            idle.append(client)
            # Gemini leaves out an index of 0, and some servers leave out all.
            found = {at if one.index is None else one.index: one for at, one in enumerate(data)}
            if len(data) == len(texts) and found.keys() == set(range(len(texts))):
                return [found[at].embedding for at in range(len(texts))]
        raise EmbedderUnavailable(
            f"The server of {self.name} did not answer with one vector for each text. Check "
            "OPENAI_BASE_URL, which usually ends in /v1."
        )

    def _failure(self, error: Exception) -> EmbedderError:
        server = f"The server of {self.name}"
        if isinstance(error, openai.APITimeoutError | TimeoutError):
            return EmbedderUnavailable(f"{server} did not answer in time; see {TIMEOUT_VARIABLE}.")
        if not isinstance(error, openai.APIStatusError):
            return EmbedderUnavailable(f"{server} cannot be reached. Check OPENAI_BASE_URL.")
        status = error.status_code
        if status == 401:
            # Its message would quote a part of the key.
            return EmbedderUnavailable(f"{server} refused the key (401). Check OPENAI_API_KEY.")
        said = error.body.get("message") if isinstance(error.body, dict) else error.body
        reason = str(said or first_line(error)).replace(self._key, "[key]")
        message = f"{server} answered {status}: {' '.join(reason.split())[:300]}"
        if status == 413 or (status in (400, 422, 500) and _TOO_LARGE.search(reason)):
            return _TooLarge(message)
        if status == 404:
            message += " Check the model's name, and OPENAI_BASE_URL, which usually ends in /v1."
        return EmbedderError(message) if status in (400, 422) else EmbedderUnavailable(message)


def _client(address: str | None, key: str) -> openai.OpenAI:
    """A proxy from the environment would carry a local server's texts and key off the machine."""
    url, http = urlsplit(address or ""), None
    # Servers that listen everywhere print one of these two as their address.
    if is_loopback(url.hostname or "") or url.hostname in ("0.0.0.0", "::"):
        # HTTPS still takes its certificates from the environment.
        http = openai.DefaultHttpxClient(trust_env=url.scheme == "https", mounts={"https://": None})
    client = openai.OpenAI(api_key=key, base_url=address, max_retries=0, http_client=http)
    if http:
        weakref.finalize(client, http.close)
    return client


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    """The client's timeout is for each read, so a server that trickles bytes never reaches it."""
    answer: Future[Any] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer.result(seconds)


def _pause(error: Exception, attempt: int) -> float:
    """The seconds to wait before the next attempt. Infinite if another would not help."""
    growing = min(_FIRST_PAUSE * 2.0 ** (attempt - 1), _LONGEST_PAUSE) * random.uniform(0.75, 1)
    if isinstance(error, openai.APIStatusError):
        status, headers = error.status_code, error.response.headers
        # An empty account is a 429 too, and some servers answer a long text with a 500.
        is_final = error.code == "insufficient_quota" or headers.get("x-should-retry") == "false"
        is_final |= status == 500 and bool(_TOO_LARGE.search(error.message))
        if is_final or (status < 500 and status not in (408, 409, 429)):
            return math.inf
        for header, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
            with suppress(KeyError, ValueError):
                return max(growing, float(headers[header]) * seconds)
        if status == 429:
            return growing
    return growing if attempt < _ATTEMPTS else math.inf


def _batches(inputs: list[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for one in inputs:
        if len(batch) == _MOST_INPUTS or size + len(one) > _REQUEST_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(one)
        size += len(one)
    yield batch


def _credentials(name: str) -> tuple[str | None, str]:
    """The server's address, or None for OpenAI's own, and the key."""
    address, key = (os.environ.get(f"OPENAI_{one}", "").strip() for one in ("BASE_URL", "API_KEY"))
    if not (address or key):
        raise EmbedderError(
            f"The embedder {name} needs OPENAI_API_KEY for OpenAI, or OPENAI_BASE_URL for another "
            "server, such as http://localhost:11434/v1 for Ollama."
        )
    if "OPENAI_BASE_URL" in os.environ and not address.lower().startswith(("http://", "https://")):
        # An empty one is refused too, or text that was meant to stay local would go to OpenAI.
        raise EmbedderError("OPENAI_BASE_URL must start with http:// or https://, or be unset.")
    if not (key.isascii() and key.isprintable()):
        raise EmbedderError("OPENAI_API_KEY holds a character that no key has.")
    # The client insists on a key, though a local server needs none.
    return address or None, key or "no-key-given"


def _timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE) or str(_QUERY_SECONDS)
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ValueError(f"{TIMEOUT_VARIABLE} must be a positive number of seconds, not {text!r}.")
