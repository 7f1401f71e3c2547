"""A process of the soak: it makes the calls that it is sent, under a fault, and reads back."""

import logging
import resource
import signal
import time
from collections.abc import Callable
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal, NamedTuple

from retrieval.eval.soak.model import Note
from retrieval.eval.soak.traces import MarkerEmbedder

from retrieval.api import Mode
from retrieval.errors import StoreError, UnknownMemoryError
from retrieval.results import Remembered
from retrieval.retriever import Retriever, store_of
from retrieval.store.retries import InDoubt, retried

MODES: tuple[Mode, ...] = ("lexical", "dense")
_NOT_YET_ERASED = "still in the files"
_AMPLE_BUDGET = 1_000_000

Opener = Callable[..., Retriever]
Ending = Literal["acknowledged", "invalid", "refused", "interrupted", "in doubt", "killed"]


class Order(NamedTuple):
    call: str
    arguments: dict[str, Any]
    interrupt_after: float = 0
    """Seconds, or 0 for never."""
    file_limit: int | None = None
    """No file can be written past so many bytes."""


class Outcome(NamedTuple):
    ending: Ending
    counted: int | None = None
    """How many memories the call says that it stored or erased."""
    seconds: float = 0
    has_warned: bool = False
    """It said that old text is still in the files."""
    error: str = ""


class Look(NamedTuple):
    """What to read: the notes whose keys have `prefix`, and a search for each of `markers`."""

    prefix: str
    scopes: tuple[str, ...]
    markers: list[str]


class Sight(NamedTuple):
    notes: list[Note]
    ids: dict[str, str]
    hits: dict[tuple[str, Mode], str]
    """The text of the best hit for each marker and mode, or nothing."""
    prompt: str
    """The context for the first marker."""


def open_store(opener: Opener, location: Path | str, *, read_only: bool = False) -> Retriever:
    return opener(store=location, embedder=MarkerEmbedder(), rerank=False, read_only=read_only)


def serve(opener: Opener, location: Path | str, pipe: Connection) -> None:
    """One Retriever serves the whole life. An error that no fault explains ends the process."""
    warnings = BufferingHandler(capacity=1000)
    logging.getLogger("memsift").addHandler(warnings)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    retriever = open_store(opener, location)
    pipe.send(None)
    while True:
        request = pipe.recv()
        if isinstance(request, Look):
            pipe.send(look(retriever, request))
            continue
        warnings.flush()
        outcome = _attempt(retriever, request)
        has_warned = any(_NOT_YET_ERASED in one.getMessage() for one in warnings.buffer)
        if outcome.ending in ("interrupted", "in doubt") and not isinstance(location, Path):
            await_commits(retriever)
        pipe.send(outcome._replace(has_warned=has_warned))


@retried
def await_commits(retriever: Retriever) -> None:
    """A server may still be making a commit whose client has gone."""
    with store_of(retriever).database.writing(alone=True):
        pass


def _attempt(retriever: Retriever, order: Order) -> Outcome:
    usual, began = resource.getrlimit(resource.RLIMIT_FSIZE), time.monotonic()
    if order.file_limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (order.file_limit, usual[1]))
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, order.interrupt_after)
            result = getattr(retriever, order.call)(**order.arguments)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return Outcome("interrupted")
    except InDoubt as error:
        return Outcome("in doubt", error=str(error))
    except StoreError as error:
        return Outcome("refused", error=str(error))
    except UnknownMemoryError as error:
        return Outcome("invalid", error=str(error))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    return Outcome("acknowledged", _count(order.call, result), time.monotonic() - began)


def _count(call: str, result: Any) -> int | None:
    if isinstance(result, Remembered):
        return int(result.is_new)
    if call == "observe":
        return len(result)
    return result if isinstance(result, int) else None


def look(retriever: Retriever, request: Look) -> Sight:
    ids: dict[str, str] = {}
    notes, scopes = [], request.scopes
    for scope in scopes:
        own = [
            one for one in retriever.memories(scope=scope) if one.text.startswith(request.prefix)
        ]
        keys = {str(one.id): one.text.partition(" ")[0] for one in own}
        visible = {one.id for one in retriever.visible(list(keys), scope=scope)}
        ids |= {key: name for name, key in keys.items()}
        notes += [
            Note(
                scope,
                one.text,
                one.speaker,
                one.session,
                tuple(one.tags),
                one.pinned,
                one.metadata.get("remark"),
                one.supersedes and keys.get(one.supersedes, one.supersedes),
                frozenset(keys.get(name, name) for name in one.derived_from),
                one.id not in visible,
            )
            for one in own
        ]
    hits = {
        (marker, mode): "".join(
            hit.text for hit in retriever.search(marker, 1, scope=scopes, mode=mode)
        )
        for marker in request.markers
        for mode in MODES
    }
    turn = [{"role": "user", "content": marker} for marker in request.markers[:1]]
    prompt = retriever.context(turn, _AMPLE_BUDGET, scope=scopes, min_relevance=0) if turn else ""
    return Sight(notes, ids, hits, prompt)
