"""Do all of a search's reading, while its scopes are held at one revision."""

from bisect import bisect_left

import numpy as np

from rerank.settings import DEFAULT_POOL
from retrieval.arrays import Array
from retrieval.memory import Stored
from retrieval.open_store import OpenStore
from retrieval.query.messages import Conversation
from retrieval.rank.weights import Weights
from retrieval.search.candidates import Candidates, Trace
from retrieval.search.first_stage import rank_pool, relevance_of, score_one
from retrieval.search.matches import Like, Matches, match
from retrieval.search.request import Request
from retrieval.store.retries import retried


@retried
def gather(
    store: OpenStore, asked: Conversation | Like, request: Request, traced: str | None = None
) -> Candidates:
    """`traced` is the id of a memory to follow for `explain`."""
    k, least = request.k, request.min_relevance
    usual = max(k, DEFAULT_POOL)
    offered = max(k, request.rerank.wide_top_k) if request.rerank else k
    with match(store, asked, request) as matches:
        view, weights = matches.view, store.weights_in_use()
        ranking = rank_pool(matches, k, max(usual, offered), weights)
        places, judged = list(range(min(len(ranking.rows), max(usual, offered)))), None
        if least is not None:
            judged = relevance_of(matches, ranking.rows[: len(places)], weights)
            places = np.flatnonzero(judged >= least).tolist()
        loaded: dict[int, Stored | None] = {}
        while True:
            in_pool = places[: bisect_left(places, usual)]
            # A rescorer's pool size never changes the top k, only who may challenge them.
            count = len(in_pool) if len(in_pool) < k else max(k, bisect_left(places, offered))
            read = places[:count]
            missing = [place for place in read if place not in loaded]
            loaded.update(zip(missing, view.load(ranking.rows.take(missing)), strict=True))
            if len(memories := [one for place in read if (one := loaded[place])]) == len(read):
                break
            # A damaged memory gives its place to the next.
            places = [place for place in places if loaded.get(place, True)]
        rows = ranking.rows.take(read)
        relevance = relevance_of(matches, rows, weights) if judged is None else judged.take(read)
        return Candidates(
            matches.turn,
            matches.query.earlier,
            view.ids(ranking.rows.take(in_pool)),
            [one.record.id for one in memories],
            memories,
            view.scope_names(rows),
            matches.best_passages(rows, memories),
            _previous_turns(matches, rows) if request.rerank else [],
            ranking.scores.take(read).tolist(),
            relevance.tolist(),
            ranking.names,
            ranking.shares.T.take(read, axis=0),
            matches.embedding_seconds,
            matches.degraded,
            None if traced is None else _trace(matches, traced, ranking.rows, k, weights),
        )


def _previous_turns(matches: Matches, rows: Array) -> list[str | None]:
    before = matches.window(rows)[1]
    has_previous = before != rows
    texts = (one and one.record.text for one in matches.view.load(before[has_previous]))
    return [next(texts) if follows else None for follows in has_previous.tolist()]


def _trace(
    matches: Matches, memory_id: str, ranked: Array, k: int, weights: Weights
) -> Trace | None:
    if not (found := matches.view.find(memory_id)):
        return None
    row, stored = np.array(found[:1]), found[1]
    own, places = score_one(matches, k, weights, row), ranked == row[0]
    return Trace(
        matches.view.scope_names(row)[0],
        stored,
        matches.eligible is None or bool(matches.eligible[row[0]]),
        1 + int(places.argmax()) if places.any() else None,
        float(own.scores[0]),
        float(relevance_of(matches, row, weights)[0]),
        dict(zip(own.names, own.shares[:, 0].tolist(), strict=True)),
    )
