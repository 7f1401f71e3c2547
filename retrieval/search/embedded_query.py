"""Read a query and embed it. This is the slow part of a search."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from retrieval.embed.base import MULTILINGUAL_MODEL, Vectors, unit
from retrieval.embed.encoder import Encoder
from retrieval.embed.tokens import Tokens
from retrieval.engine.open_store import OpenStore
from retrieval.errors import EmbedderError, EmbedderUnavailable
from retrieval.query.messages import Conversation
from retrieval.query.reader import Query, literal_query, read_query
from retrieval.search.request import Request
from retrieval.text.scripts import is_mostly_latin
from retrieval.text.speakers import Speakers, find_names

NO_EMBEDDER = 'mode="dense" needs an embedder, but this is keywords only.'
# Each earlier message counts this much less than the one after it.
_FADING = 0.8


class EmbeddedQuery(NamedTuple):
    query: Query
    vector: Vectors | None = None
    tokens: Tokens | None = None
    earlier_vector: Vectors | None = None
    """One vector for all that was said before the turn."""
    continuity: float = 0.0
    """How alike the turn and the last two messages are, from 0 to 1."""
    generation: int | None = None
    """Of the store's vectors that these go with. None if no embedder was asked."""
    seconds: float = 0.0
    degraded: str | None = None
    """Why there is no vector, if the embedder failed and the search goes on by keywords."""
    named: "EmbeddedQuery | None" = None
    """Of the query's `named`."""


def read(conversation: Conversation, known: Sequence[Speakers], request: Request) -> Query:
    if request.mode == "memory":
        return read_query(conversation, known, request.now, request.zone)
    query = literal_query(conversation.turn)
    if find_names(query.turn, known):
        named = read_query(Conversation(conversation.turn), known, request.now, request.zone)
        return query._replace(named=named)
    return query


def embed(store: OpenStore, query: Query, request: Request) -> EmbeddedQuery:
    if query.named:
        plain = embed(store, query._replace(named=None), request)
        named = embed(store, query.named, request)
        return plain._replace(query=query, named=named, seconds=plain.seconds + named.seconds)
    if request.mode == "lexical" or query.is_blank:
        return EmbeddedQuery(query)
    started, embedder = time.perf_counter(), store.embedder
    may_degrade = embedder.may_degrade and request.mode != "dense"
    if (reason := embedder.outage.reason(lambda: embedder.try_once(store.database))) is None:
        try:
            return _embed(store, query, request, started)
        except EmbedderError as error:
            if may_degrade or isinstance(error, EmbedderUnavailable):
                embedder.outage.begin(error)
            if not may_degrade:
                raise
            reason = str(error)
    if not may_degrade:
        raise EmbedderUnavailable(reason)
    return EmbeddedQuery(query, seconds=time.perf_counter() - started, degraded=reason)


def _embed(store: OpenStore, query: Query, request: Request, started: float) -> EmbeddedQuery:
    record, encoder = store.embedder.get(store.database, for_search=True)
    if encoder is None and request.mode == "dense":
        raise ValueError(NO_EMBEDDER)
    is_readable = encoder is not None and _can_read(encoder, query.embedded)
    if encoder and not is_readable:
        store.warn_once(
            f"{encoder.name} reads only the Latin script, so queries in other scripts are ranked "
            f"by keywords. To search them by meaning too, use the embedder {MULTILINGUAL_MODEL}."
        )
    if not (encoder and query.has_topic and (is_readable or request.mode == "dense")):
        return EmbeddedQuery(query, generation=record.generation)
    vector = encoder.query(query.embedded)
    tokens = encoder.query_tokens(query.embedded) if request.mode == "memory" else None
    unrelated, earlier_vector, continuity = encoder.unrelated_cosine, None, 0.0
    if earlier := [encoder.query(text) for text in query.earlier if _can_read(encoder, text)]:
        earlier_vector = unit(_FADING ** np.arange(len(earlier)) @ np.array(earlier))
        nearest = max(float(one @ vector) for one in earlier[:2])
        continuity = (nearest - unrelated) / (1 - unrelated)
    generation, seconds = record.generation, time.perf_counter() - started
    return EmbeddedQuery(query, vector, tokens, earlier_vector, continuity, generation, seconds)


def _can_read(encoder: Encoder, text: str) -> bool:
    return is_mostly_latin(text) or not encoder.model.reads_latin_only
