"""A search from top to bottom, in three steps.

1. `with_matches` reads and embeds the query, and matches it with a snapshot of each scope.
2. `first_stage` ranks the candidates, and gives the pool. That is the last use of the store.
3. `finish` lets the reranker merge its opinion into the top k, if it is on.
"""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from rerank import RerankReport, RerankSettings
from rerank.inputs import Asked
from rerank.policy import merge
from retrieval.core.memory import Stored
from retrieval.core.results import Explanation, Results
from retrieval.embed.base import PROBES
from retrieval.engine.open_store import OpenStore
from retrieval.errors import UnknownMemoryError
from retrieval.index.view import View
from retrieval.query.messages import Conversation, QueryLike, read_conversation
from retrieval.query.reader import READ_CHARACTERS, literal_query
from retrieval.search.embedded_query import EmbeddedQuery, embed, read
from retrieval.search.explanation import Explainer, trace
from retrieval.search.first_stage import rank
from retrieval.search.matches import Matches
from retrieval.search.pool import Pool, select
from retrieval.search.request import Request
from retrieval.store.retries import retried
from retrieval.text.speakers import Speakers

T = TypeVar("T")

_MOST_READINGS = 3


def search(store: OpenStore, asked: Conversation, request: Request) -> Results:
    started = time.perf_counter()
    pool = with_matches(store, asked, request, partial(first_stage, store))
    return finish(store, pool, request, started)


class _Misread(Exception):
    """The query was read with other speakers or another embedder than the scopes now have."""

    def __init__(self, speakers: list[Speakers]) -> None:
        self.speakers = speakers


def with_matches(
    store: OpenStore, asked: Conversation, request: Request, work: Callable[[Matches], T]
) -> T:
    """The query is embedded first, so that a slow model keeps no transaction open.

    What is embedded depends on the scopes' speakers, and on the store's embedder. Both are taken
    from the last search. In the rare case that a writer has changed them, it is embedded again.
    """

    def match(view: View) -> T:
        if not view.live:
            return work(Matches(view, EmbeddedQuery(literal_query(asked.turn)), request))
        current = [one.speakers for one in view.snapshots]
        generation = max(one.generation for one in view.scopes)
        if embedded is None or embedded.generation not in (None, generation):
            raise _Misread(current)
        # A writer may change the speakers without end, so the last reading stands.
        may_differ = current != speakers and reading < _MOST_READINGS
        if may_differ and read(asked, current, request) != embedded.query:
            raise _Misread(current)
        return work(Matches(view, embedded, request))

    known = [one for name in request.scopes if (one := store.indexes.peek(name))]
    speakers, reading = [one.speakers for one in known], 0
    # An empty scope needs no model, so none is loaded before the scopes have been seen.
    is_needed = any(one.live for one in known)
    while True:
        reading += 1
        embedded = embed(store, read(asked, speakers, request), request) if is_needed else None
        try:
            return store.indexes.read(request.scopes, match)
        except _Misread as misread:
            speakers, is_needed = misread.speakers, True
        if embedded and embedded.generation is not None:
            store.embedder.refresh(store.database, for_search=True)


def first_stage(store: OpenStore, matches: Matches) -> Pool:
    weights = store.weights_in_use(matches.has_default_model)
    return select(matches, rank(matches, weights), weights)


def finish(store: OpenStore, pool: Pool, request: Request, started: float) -> Results:
    """If the reranker is off, or fails, the first stage's order stands."""
    hits, ids, report, embedded = pool.hits, pool.ids, RerankReport(), pool.embedded
    seconds = {"embed": embedded.seconds}
    seconds["first_stage"] = time.perf_counter() - started - embedded.seconds
    if settings := request.rerank:
        asked = Asked(embedded.query.turn, embedded.query.earlier, request.mode)
        opinion = store.reranker.score(asked, pool.candidates, request.k, settings)
        top, report = merge(offered := [hit.id for hit in hits], opinion, request.k, settings)
        scores = opinion.scores
        hits = [replace(hits[at], rerank_score=scores[at]) if scores else hits[at] for at in top]
        ids = ids if report.status == "fallback" else offered
        seconds["rerank"] = report.latency_ms / 1000
    return Results(hits, ids, report, seconds, embedded.degraded)


def search_many(store: OpenStore, queries: Iterable[QueryLike], request: Request) -> list[Results]:
    if isinstance(queries, str | bytes):
        raise TypeError("queries must be a list of queries. For one query, use search().")
    conversations = [read_conversation(query) for query in queries]
    one = partial(search, store, request=request)
    # The first search loads the model, so that the model can say whether it is safe in threads.
    results = list(map(one, conversations[:1]))
    if request.mode == "lexical" or not store.embedder.is_thread_safe:
        return results + list(map(one, conversations[1:]))
    with ThreadPoolExecutor(store.threads) as threads:
        return results + list(threads.map(one, conversations[1:]))


def related(store: OpenStore, memory_id: str, request: Request) -> Results:
    def work(view: View) -> Pool:
        return first_stage(store, matches_like(view, memory_id, request)[1])

    started = time.perf_counter()
    return finish(store, store.indexes.read(request.scopes, work), request, started)


def matches_like(view: View, memory_id: str, request: Request) -> tuple[int, Matches]:
    """The memory's row, and how the others match it."""
    row, stored = _find(view, memory_id)
    query = literal_query(stored.record.text[:READ_CHARACTERS])
    return row, Matches.like(view, row, query, request)


def explain(store: OpenStore, asked: Conversation, memory_id: str, request: Request) -> Explanation:
    """The same search, which also notes what happened to one memory."""

    def work(matches: Matches) -> tuple[Pool, Explainer]:
        row, stored = _find(matches.view, memory_id)
        weights = store.weights_in_use(matches.has_default_model)
        ranking = rank(matches, weights)
        return select(matches, ranking, weights), trace(matches, ranking, row, stored, weights)

    pool, explainer = with_matches(store, asked, request, work)
    return explainer(finish(store, pool, request, 0))


@retried
def warm_up(store: OpenStore, scope: str | None, rerank: RerankSettings | None) -> None:
    if encoder := store.embedder.refresh(store.database, for_search=True).encoder:
        encoder.query(PROBES[0])
    if rerank:
        store.reranker.load(rerank)
    if scope is not None:
        store.indexes.read([scope], View.warm_up)


def _find(view: View, memory_id: str) -> tuple[int, Stored]:
    """The row and the memory with this id, from the first scope that has one."""
    for snapshot, scope, start in view:
        stored = scope.by_id([memory_id]).get(memory_id)
        if stored and len(rows := snapshot.rows_of([stored.serial])):
            return start + int(rows[0]), stored
    raise UnknownMemoryError(memory_id, view.scopes[0].name)
