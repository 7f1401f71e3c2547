"""A process of the soak: it makes the calls that it is sent, under a fault, and reads back."""

import logging
import resource
import signal
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection
from pathlib import Path
from threading import RLock
from typing import Any, Literal, NamedTuple
from unittest.mock import patch

from retrieval.eval.soak.model import DELETIONS, LONG_AGO, Note
from retrieval.eval.soak.traces import MarkerEmbedder
from tqdm import tqdm

from retrieval.api import Mode
from retrieval.errors import StoreError, UnknownMemoryError
from retrieval.formats import import_file
from retrieval.retriever import Retriever, store_of
from retrieval.store.retries import InDoubt, retried

_MODES: tuple[Mode, ...] = ("lexical", "dense")
_NOT_YET_ERASED, _AMPLE_BUDGET = "still in the files", 1_000_000
_COUNTS: dict[str, Callable[[Any], int]] = {
    **dict.fromkeys(DELETIONS, int),
    "observe": len,
    "remember": lambda result: int(result.is_new),
    "import_file": lambda result: result.added + result.replaced + result.removed,
}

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
    # Small files are then imported in several transactions, as large ones are.
    patch("retrieval.formats.importer._BATCH", 2).start()
    # Its own lock is a semaphore, which a killed process would leave behind.
    tqdm.set_lock(RLock())
    retriever = open_store(opener, location)
    pipe.send(None)
    while True:
        warnings.flush()
        outcome = _attempt(retriever, pipe.recv())
        has_warned = any(_NOT_YET_ERASED in one.getMessage() for one in warnings.buffer)
        if outcome.ending in ("interrupted", "in doubt") and not isinstance(location, Path):
            await_commits(retriever)
        pipe.send(outcome._replace(has_warned=has_warned))
        pipe.send(look(retriever, *pipe.recv()))


@retried
def await_commits(retriever: Retriever) -> None:
    """A server may still be making a commit whose client has gone."""
    with store_of(retriever).database.writing(alone=True):
        pass


def _attempt(retriever: Retriever, order: Order) -> Outcome:
    usual, began = resource.getrlimit(resource.RLIMIT_FSIZE), time.monotonic()
    call = getattr(retriever, order.call, partial(import_file, retriever))
    # An import also writes a temporary file of its own.
    refusals = (StoreError, OSError) if order.call == "import_file" else StoreError
    if order.file_limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (order.file_limit, usual[1]))
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, order.interrupt_after)
            result = call(**order.arguments)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return Outcome("interrupted")
    except refusals as error:
        return Outcome("in doubt" if isinstance(error, InDoubt) else "refused", error=str(error))
    except UnknownMemoryError as error:
        return Outcome("invalid", error=str(error))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    counted = _COUNTS[order.call](result) if order.call in _COUNTS else None
    return Outcome("acknowledged", counted, time.monotonic() - began)


def look(retriever: Retriever, prefix: str, scopes: list[str], markers: list[str]) -> Sight:
    """Read the notes whose keys have `prefix`, and search for each of `markers`."""
    sight = Sight([], {}, {}, "")
    for scope in scopes:
        own = [m for m in retriever.memories(scope=scope) if m.text.lower().startswith(prefix)]
        keys = {str(one.id): one.text.partition(" ")[0] for one in own}
        visible = {one.id for one in retriever.visible(list(keys), scope=scope)}
        for one in own:
            note = Note(scope, one.text, one.speaker, one.session, tuple(one.tags), one.pinned)
            note = note._replace(
                remark=one.metadata.get("remark"),
                is_backdated=one.timestamp == LONG_AGO,
                expires_at=one.expires_at,
                supersedes=one.supersedes and keys.get(one.supersedes, one.supersedes),
                sources=frozenset(keys.get(name, name) for name in one.derived_from),
                is_hidden=one.id not in visible,
            )
            sight.notes.append(note)
            sight.ids[note.key] = str(one.id)
    for marker, mode in product(markers, _MODES):
        hits = retriever.search(marker, 1, scope=scopes, mode=mode)
        sight.hits[marker, mode] = "".join(hit.text for hit in hits)
    turn = [{"role": "user", "content": marker} for marker in markers[:1]]
    prompt = retriever.context(turn, _AMPLE_BUDGET, scope=scopes, min_relevance=0) if turn else ""
    return sight._replace(prompt=prompt)
