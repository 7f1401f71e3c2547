"""Say at which step of a search one memory dropped out, and what each signal gave it."""

from typing import NamedTuple

import numpy as np

from retrieval.core.arrays import Array
from retrieval.core.instants import NEVER, to_datetime
from retrieval.core.memory import Stored
from retrieval.core.results import Explanation, Outcome, Results
from retrieval.rank.fusion import Scored
from retrieval.rank.weights import Weights
from retrieval.search import first_stage
from retrieval.search.features import read_relevance
from retrieval.search.matches import Matches
from retrieval.search.request import Request


class Trace(NamedTuple):
    """What the first stage made of one memory."""

    scope: str
    stored: Stored
    passes_filter: bool
    rank: int | None
    """Its place among all that were scored, from 1. None if no index proposed it."""
    scored: Scored
    """What it scores beside the candidates, whether or not it is one of them."""
    relevance: float


def trace(matches: Matches, ranking: Scored, row: Array, stored: Stored, weights: Weights) -> Trace:
    places, beside = ranking.rows == row, first_stage.rank(matches, weights, also=row)
    return Trace(
        matches.view.scope_names(row)[0],
        stored,
        matches.eligible is None or bool(matches.eligible[row[0]]),
        1 + int(places.argmax()) if places.any() else None,
        beside.take(np.flatnonzero(beside.rows == row)),
        float(read_relevance(matches, row, weights)[0]),
    )


def explain_outcome(traced: Trace, results: Results, request: Request) -> Explanation:
    scope, stored, passes_filter, rank, scored, relevant = traced
    name = stored.record.id
    returned = [hit.id if hit.memory.scope == scope else None for hit in results]
    verdict: tuple[Outcome, str]
    if name in returned:
        rank = 1 + returned.index(name)
        swapped = ", where the reranker put it" if name in results.rerank.added else ""
        verdict = "returned", f"It is result {rank}{swapped}."
    elif hidden := _why_hidden(stored, request):
        verdict = hidden
    elif not passes_filter:
        verdict = "filtered", "It does not pass the filter."
    elif name in results.rerank.removed:
        verdict = "swapped_out", f"The first stage ranked it {rank}, and the reranker replaced it."
    elif name in results.pool:
        verdict = "ranked_low", f"It is in the pool at rank {rank}, below the top {request.k}."
    elif rank and request.min_relevance is not None and relevant < request.min_relevance:
        verdict = "not_relevant", f"Its relevance is below {request.min_relevance}."
    elif rank:
        verdict = "missed_pool", f"It was candidate {rank}, too low for the pool."
    else:
        verdict = "missed_pool", "No index proposed it, so it missed the pool."
    return Explanation(name, *verdict, rank, float(scored.scores[0]), relevant, scored.shares(0))


def _why_hidden(stored: Stored, request: Request) -> tuple[Outcome, str] | None:
    record, as_of = stored.record, NEVER if request.as_of is None else request.as_of
    if record.timestamp is not None and record.timestamp > as_of:
        return "after_as_of", "It is hidden: its timestamp is later than as_of."
    if stored.superseded_at is not None and stored.superseded_at <= as_of:
        return "superseded", "It is hidden: another memory superseded it."
    if record.expires_at is not None and record.expires_at <= request.now:
        expired = to_datetime(record.expires_at, request.zone).isoformat(timespec="seconds")
        return "expired", f"It is hidden: it expired at {expired}."
    return None
