"""Put a query to one scope's indexes."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from retrieval.arrays import Array
from retrieval.embed.base import MULTILINGUAL_MODEL, Vectors
from retrieval.index.keywords import Keywords
from retrieval.index.meaning import Meaning, measure_meaning
from retrieval.index.scope import ScopeIndex
from retrieval.memory import Stored
from retrieval.open_store import OpenStore
from retrieval.query.reader import Query, literal_query, read_query
from retrieval.search.request import MAX_QUERY_CHARACTERS, Request
from retrieval.store.reader import ScopeReader
from retrieval.store_embedder import Bound
from retrieval.text.scripts import is_mostly_latin
from retrieval.text.speakers import Cast
from retrieval.validation import check_text

logger = logging.getLogger("memsift")


@dataclass(slots=True)
class Matches:
    """How each of a scope's rows matches the query. Usable only while the scope is held."""

    index: ScopeIndex
    scope: ScopeReader
    query: Query
    keywords: Keywords
    meaning: Meaning | None
    visible: Array | None
    """A mask of the rows that are neither superseded nor expired. None is all rows."""
    eligible: Array | None
    """A mask of the visible rows that pass the filter. Only these may be returned."""
    now: int
    embedding_seconds: float

    def neighbours(self, rows: Array, side: str) -> Array:
        """Each row's "previous" or "next" turn, or the row itself where none is visible."""
        beside = self.index.rows[side].take(rows)
        return beside if self.visible is None else np.where(self.visible.take(beside), beside, rows)

    def load(self, rows: Array) -> list[Stored]:
        return self.scope.by_serial(self.index.rows["serial"].take(rows).tolist())

    def best_passage(self, row: int, stored: Stored) -> str:
        if not stored.passage_ends:
            return stored.record.text
        first, count = (int(self.index.rows[name][row]) for name in ("first_passage", "passages"))
        scores = 2 * self.keywords.in_passages(first, count)
        if self.meaning:
            cosines = self.meaning.passage_cosines(np.arange(first, first + count))
            scores += self.meaning.standardised(cosines)
        start, end = stored.spans[int(scores.argmax())]
        return stored.record.text[start:end].strip()


@contextmanager
def match(store: OpenStore, text: str, request: Request) -> Iterator[Matches]:
    """Holds the scope for the block.

    The query is embedded before the scope is taken, so that other searches need not wait. What is
    embedded depends on the scope's speakers and the store's embedder. If a writer has changed
    either meanwhile, the query is embedded again.
    """
    check_text(text, "query", MAX_QUERY_CHARACTERS)
    last_seen = store.indexes.peek(request.scope)
    cast = last_seen.cast if last_seen and last_seen.live else None
    while True:
        started = time.perf_counter()
        query, vector, bound = (
            (literal_query(text), None, None) if cast is None else _read(store, text, cast, request)
        )
        seconds = time.perf_counter() - started
        with store.indexes.current(request.scope) as (index, scope):
            same_model = bound is None or bound.record.generation == scope.generation
            if not index.live or (same_model and cast == index.cast):
                eligible = visible = index.visible(request.now, request.as_of)
                if request.where:
                    eligible = index.matching(request.where, scope)
                    eligible = eligible if visible is None else eligible & visible
                keywords = Keywords(index, query.terms if query.has_topic else [])
                meaning = None
                if vector is not None and bound and bound.encoder:
                    unrelated = bound.encoder.unrelated_cosine
                    meaning = measure_meaning(index, scope, vector, unrelated, request.exact)
                yield Matches(
                    index, scope, query, keywords, meaning, visible, eligible, request.now, seconds
                )
                return
            cast = index.cast
        if not same_model:
            store.embedder.refresh(store.database)


def _read(
    store: OpenStore, text: str, cast: Cast, request: Request
) -> tuple[Query, Vectors | None, Bound | None]:
    """The query, its vector if the search uses one, and the embedder that was asked."""
    if request.mode == "memory":
        query = read_query(text, cast, request.now, request.zone)
    else:
        query = literal_query(text)
    if request.mode == "lexical" or query.is_blank:
        return query, None, None
    bound = store.embedder.get(store.database)
    if bound.encoder is None:
        if request.mode == "dense":
            raise ValueError('mode="dense" needs an embedder, but this is keywords only.')
        return query, None, bound
    if not is_mostly_latin(query.embedded) and bound.encoder.model.reads_latin_only:
        if not store.has_warned_of_script:
            store.has_warned_of_script = True
            logger.warning(
                "%s reads only the Latin script, so queries in other scripts are ranked by "
                "keywords. To search them by meaning too, use the embedder %s.",
                bound.encoder.name,
                MULTILINGUAL_MODEL,
            )
        if request.mode != "dense":
            return query, None, bound
    return query, bound.encoder.query(query.embedded) if query.has_topic else None, bound
