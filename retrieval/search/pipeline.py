"""A search from top to bottom: gather the candidates, rescore them, merge, and build the hits."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from rerank import RerankReport, RerankSettings
from rerank.policy import Opinion
from retrieval.embed.encoder import PROBES
from retrieval.open_store import OpenStore
from retrieval.query.messages import Conversation, QueryLike, read_conversation
from retrieval.results import Explanation, Results
from retrieval.search.candidates import Candidates
from retrieval.search.explanation import explain_outcome
from retrieval.search.gather import gather
from retrieval.search.matches import Like
from retrieval.search.request import Request
from retrieval.search.rescorers import rescorers_for
from retrieval.store.retries import retried


def search(store: OpenStore, query: QueryLike, request: Request) -> Results:
    return _run(store, read_conversation(query), request)[0]


def related(store: OpenStore, memory_id: str, request: Request) -> Results:
    return _run(store, Like(memory_id), request)[0]


def explain(store: OpenStore, query: QueryLike, memory_id: str, request: Request) -> Explanation:
    """The same search, which also notes what happened to one memory."""
    results, candidates = _run(store, read_conversation(query), request, memory_id)
    return explain_outcome(memory_id, candidates.trace, results, request)


def _run(
    store: OpenStore, asked: Conversation | Like, request: Request, traced: str | None = None
) -> tuple[Results, Candidates]:
    started = time.perf_counter()

    # 1. Gather does all the reading. After it, the scope is free for other searches and writes.
    candidates = gather(store, asked, request, traced)
    seconds = {"embed": candidates.embedding_seconds}
    seconds["first_stage"] = time.perf_counter() - started - seconds["embed"]

    # 2. A rescorer gives its own scores, and merges them into the top k. If there is none, or it
    # fails, the first stage's order stands.
    top, report = list(range(min(request.k, len(candidates.pool)))), RerankReport()
    opinion = Opinion([])
    for rescorer in rescorers_for(store, request):
        opinion = rescorer.score(candidates)
        top, report = rescorer.merge(candidates, opinion)
        seconds["rerank"] = report.latency_ms / 1000

    # 3. Only the top k become hits.
    was_rescored = report.status not in ("disabled", "fallback")
    pool = candidates.rescored_pool if was_rescored else candidates.pool
    hits = candidates.hits(top, opinion.scores)
    return Results(hits, pool, report, seconds, candidates.degraded), candidates


def search_many(store: OpenStore, queries: Iterable[QueryLike], request: Request) -> list[Results]:
    if isinstance(queries, str | bytes):
        raise TypeError("queries must be a list of queries. For one query, use search().")
    conversations = [read_conversation(query) for query in queries]

    def one(asked: Conversation) -> Results:
        return _run(store, asked, request)[0]

    # The first search loads the model, so that the model can say whether it is safe in threads.
    results = list(map(one, conversations[:1]))
    if request.mode == "lexical" or not store.embedder.is_thread_safe:
        return results + list(map(one, conversations[1:]))
    with ThreadPoolExecutor(store.threads) as threads:
        return results + list(threads.map(one, conversations[1:]))


@retried
def warm_up(store: OpenStore, scope: str | None, rerank: RerankSettings | None) -> None:
    if encoder := store.embedder.refresh(store.database, for_search=True).encoder:
        encoder.query(PROBES[0])
    if rerank:
        store.reranker.load(rerank)
    if scope is not None:
        with store.indexes.current(scope) as (index, reader):
            index.warm_up(reader)
