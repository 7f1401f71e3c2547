"""From a ranking to its pool and its hits."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from rerank.inputs import Candidate
from retrieval.core.arrays import Array
from retrieval.core.memory import with_fields
from retrieval.core.results import POOL, Hit
from retrieval.rank.fusion import Scored
from retrieval.rank.weights import Weights
from retrieval.search.embedded_query import EmbeddedQuery
from retrieval.search.features import read_relevance
from retrieval.search.matches import Matches


class Pool(NamedTuple):
    """All that the first stage hands on, in its order. Nothing in it needs the store."""

    ids: list[str]
    """Of the best 50."""
    hits: list[Hit]
    """The top k, or all that the reranker is offered."""
    rows: Array
    """Of the hits."""
    candidates: list[Candidate]
    """The hits as the reranker reads them, if it is on."""
    embedded: EmbeddedQuery


def select(matches: Matches, ranking: Scored, weights: Weights) -> Pool:
    view, request = matches.view, matches.request
    k, usual = request.k, max(request.k, POOL)
    offered = max(k, request.rerank.wide_top_k) if request.rerank else k
    places, judged = list(range(min(len(ranking.rows), max(usual, offered)))), None
    if request.min_relevance is not None:
        judged = read_relevance(matches, ranking.rows[: len(places)], weights)
        places = np.flatnonzero(judged >= request.min_relevance).tolist()
    while True:
        in_pool = places[: bisect_left(places, usual)]
        # The size of the reranker's pool never changes the top k, only who may challenge them.
        count = len(in_pool) if len(in_pool) < k else max(k, bisect_left(places, offered))
        top = ranking.take(taken := np.array(places[:count], np.intp))
        loaded = view.load(top.rows)
        if len(memories := list(filter(None, loaded))) == len(loaded):
            break
        # A damaged memory gives its place to the next.
        places[:count] = [place for place, one in zip(places, loaded, strict=False) if one]

    relevance = read_relevance(matches, top.rows, weights) if judged is None else judged[taken]
    passages, scopes = matches.best_texts(top.rows, memories), view.scope_names(top.rows)
    parts = zip(memories, top.scores.tolist(), relevance.tolist(), passages, strict=True)
    hits, candidates = [], []
    for at, (stored, score, relevant, passage) in enumerate(parts):
        values = {
            "id": stored.record.id,
            "text": stored.record.text,
            "score": score,
            "relevance": relevant,
            "rerank_score": None,
            "passage": passage,
            "_source": (stored, scopes[at], top, at),
        }
        hits.append(with_fields(Hit, values))
    if request.rerank:
        turns = view.neighbours(top.rows, matches.visible)
        for hit, (own, *_), (before, _) in zip(hits, memories, turns, strict=True):
            around = own.speaker, before.record.text if before else None, own.timestamp
            candidates.append(Candidate(hit.id, hit.text, hit.score, hit.passage, *around))
    return Pool(view.ids(ranking.rows.take(in_pool)), hits, top.rows, candidates, matches.embedded)
