"""A search from top to bottom: gather the candidates, rescore them, merge, and build the hits."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from rerank import RerankReport, RerankSettings
from retrieval.embed.encoder import PROBES
from retrieval.open_store import OpenStore
from retrieval.results import Explanation, Results
from retrieval.search.candidates import Candidates
from retrieval.search.explanation import explain_outcome
from retrieval.search.gather import gather
from retrieval.search.request import MAX_QUERY_CHARACTERS, Request
from retrieval.search.rescorers import rescorers_for
from retrieval.store.retries import retried
from retrieval.validation import check_text


def search(store: OpenStore, text: str, request: Request) -> Results:
    return _run(store, text, request)[0]


def explain(store: OpenStore, text: str, memory_id: str, request: Request) -> Explanation:
    """The same search, which also notes what happened to one memory."""
    results, candidates = _run(store, text, request, memory_id)
    return explain_outcome(memory_id, candidates.trace, results, request)


def _run(
    store: OpenStore, text: str, request: Request, traced: str | None = None
) -> tuple[Results, Candidates]:
    started = time.perf_counter()

    # 1. Gather does all the reading. After it, the scope is free for other searches and writes.
    candidates = gather(store, text, request, traced)
    seconds = {"embed": candidates.embedding_seconds}
    seconds["first_stage"] = time.perf_counter() - started - seconds["embed"]

    # 2. A rescorer gives its own scores, and merges them into the top k. If there is none, or it
    # fails, the first stage's order stands.
    top, report = list(range(min(request.k, len(candidates.pool)))), RerankReport()
    for rescorer in rescorers_for(store, request):
        top, report = rescorer.merge(candidates, rescorer.score(text, candidates))
        seconds["rerank"] = report.latency_ms / 1000

    # 3. Only the top k become hits.
    was_rescored = report.status not in ("disabled", "fallback")
    pool = candidates.rescored_pool if was_rescored else candidates.pool
    return Results(candidates.hits(top, report.scores), pool, report, seconds), candidates


def search_many(store: OpenStore, texts: Iterable[str], request: Request) -> list[Results]:
    if isinstance(texts, str | bytes):
        raise TypeError("queries must be a list of strings. For one query, use search().")
    queries = [check_text(text, "a query", MAX_QUERY_CHARACTERS) for text in texts]
    # The first search loads the model, so that the model can say whether it is safe in threads.
    results = [search(store, text, request) for text in queries[:1]]
    if request.mode == "lexical" or not store.embedder.is_thread_safe:
        return results + [search(store, text, request) for text in queries[1:]]
    with ThreadPoolExecutor(store.threads) as threads:
        return results + list(threads.map(lambda text: search(store, text, request), queries[1:]))


@retried
def warm_up(store: OpenStore, scope: str | None, rerank: RerankSettings | None) -> None:
    if encoder := store.embedder.refresh(store.database).encoder:
        encoder.query(PROBES[0])
    if rerank:
        store.reranker.load(rerank)
    if scope is not None:
        with store.indexes.current(scope) as (index, reader):
            index.warm_up(reader)
