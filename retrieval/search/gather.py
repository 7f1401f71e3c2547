"""Do all of a search's reading, while its scope is held at one revision."""

from bisect import bisect_left

import numpy as np

from rerank.settings import DEFAULT_POOL
from retrieval.arrays import Array
from retrieval.memory import Stored
from retrieval.open_store import OpenStore
from retrieval.rank.weights import Weights
from retrieval.search.candidates import Candidates, Trace
from retrieval.search.first_stage import rank_pool, relevance_of, score_one
from retrieval.search.matches import Matches, match
from retrieval.search.request import Request
from retrieval.store.retries import retried


@retried
def gather(store: OpenStore, text: str, request: Request, traced: str | None = None) -> Candidates:
    """`traced` is the id of a memory to follow for `explain`."""
    k, least, weights = request.k, request.min_relevance, store.weights
    usual = max(k, DEFAULT_POOL)
    offered = max(k, request.rerank.wide_top_k) if request.rerank else k
    with match(store, text, request) as matches:
        ranking = rank_pool(matches, request.mode, k, max(usual, offered), weights)
        judged = ranking.rows[: offered if least is None else max(usual, offered)]
        relevance = relevance_of(matches, judged, weights)
        places = list(range(min(len(ranking.rows), max(usual, offered))))
        if least is not None:
            places = np.flatnonzero(relevance >= least).tolist()
        ids = [matches.index.ids[row] for row in ranking.rows.take(places).tolist()]
        pool = ids[: bisect_left(places, usual)]
        # A rescorer's pool size never changes the top k. It changes only who may challenge them.
        read = places[: len(pool) if len(pool) < k else max(k, bisect_left(places, offered))]
        rows = ranking.rows.take(read)
        memories = matches.load(rows)
        return Candidates(
            request.scope,
            pool,
            ids[: len(read)],
            memories,
            [matches.best_passage(*pair) for pair in zip(rows.tolist(), memories, strict=True)],
            _previous_turns(matches, rows) if request.rerank else [],
            ranking.scores.take(read).tolist(),
            relevance.take(read).tolist(),
            ranking.names,
            ranking.shares.T.take(read, axis=0),
            matches.embedding_seconds,
            None if traced is None else _trace(matches, traced, ranking.rows, request, weights),
        )


def _previous_turns(matches: Matches, rows: Array) -> list[str | None]:
    before = matches.neighbours(rows, "previous")
    has_previous = before != rows
    earlier = iter(matches.load(before[has_previous]))
    return [next(earlier).record.text if follows else None for follows in has_previous.tolist()]


def _trace(
    matches: Matches, memory_id: str, ranked: Array, request: Request, weights: Weights
) -> Trace | None:
    stored: Stored | None = matches.scope.by_id([memory_id]).get(memory_id)
    if stored is None:
        return None
    columns = matches.index.rows
    row = np.flatnonzero((columns["serial"] == stored.serial) & columns["alive"])
    own, places = score_one(matches, request.mode, request.k, weights, row), ranked == row[0]
    return Trace(
        stored,
        matches.eligible is None or bool(matches.eligible[row[0]]),
        1 + int(places.argmax()) if places.any() else None,
        float(own.scores[0]),
        float(relevance_of(matches, row, weights)[0]),
        dict(zip(own.names, own.shares[:, 0].tolist(), strict=True)),
    )
