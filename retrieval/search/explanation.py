"""Say at which step of a search one memory dropped out, and what each signal gave it."""

from collections.abc import Callable

import numpy as np

from retrieval.core.instants import NEVER, to_datetime
from retrieval.core.memory import Stored
from retrieval.core.results import Explanation, Hidden, Outcome, Results
from retrieval.rank.fusion import Scored
from retrieval.rank.weights import Weights
from retrieval.search import first_stage
from retrieval.search.features import read_relevance
from retrieval.search.matches import Matches
from retrieval.search.request import Request

Explainer = Callable[[Results], Explanation]


def trace(
    matches: Matches, ranking: Scored, row: int, stored: Stored, weights: Weights
) -> Explainer:
    """Note what the first stage made of one memory. The function that it gives needs no store."""
    request, name, rows = matches.request, stored.record.id, np.array([row])
    [scope], places = matches.view.scope_names(rows), ranking.rows == row
    rank = 1 + int(places.argmax()) if places.any() else None
    passes_filter = matches.eligible is None or matches.eligible[row]
    # It is scored beside the candidates, whether or not it is one of them.
    beside = first_stage.rank(matches, weights, also=rows)
    at = int(np.flatnonzero(beside.rows == row)[0])
    relevant = float(read_relevance(matches, rows, weights)[0])

    def why_missing(results: Results) -> tuple[Outcome, str]:
        if hidden := _why_hidden(stored, request):
            return hidden
        if not passes_filter:
            return "filtered", "It does not pass the filter."
        if name in results.rerank.removed:
            return "swapped_out", f"The first stage ranked it {rank}, and the reranker replaced it."
        if name in results.pool:
            return "ranked_low", f"It is in the pool at rank {rank}, below the top {request.k}."
        if not rank:
            return "missed_pool", "No index proposed it, so it missed the pool."
        if request.min_relevance is not None and relevant < request.min_relevance:
            return "not_relevant", f"Its relevance is below {request.min_relevance}."
        return "missed_pool", f"It was candidate {rank}, too low for the pool."

    def explain(results: Results) -> Explanation:
        figures = float(beside.scores[at]), relevant, beside.shares(at)
        for number, hit in enumerate(results, 1):
            if (hit.id, hit.memory.scope) == (name, scope):
                swapped = ", where the reranker put it" if name in results.rerank.added else ""
                reason = f"It is result {number}{swapped}."
                return Explanation(name, "returned", reason, number, *figures)
        outcome, reason = why_missing(results)
        return Explanation(name, outcome, reason, rank, *figures)

    return explain


def _why_hidden(stored: Stored, request: Request) -> tuple[Hidden, str] | None:
    record, as_of = stored.record, NEVER if request.as_of is None else request.as_of
    if record.timestamp is not None and record.timestamp > as_of:
        return "after_as_of", "It is hidden: its timestamp is later than as_of."
    if stored.superseded_at is not None and stored.superseded_at <= as_of:
        return "superseded", "It is hidden: another memory superseded it."
    if record.expires_at is not None and record.expires_at <= request.now:
        expired = to_datetime(record.expires_at, request.zone).isoformat(timespec="seconds")
        return "expired", f"It is hidden: it expired at {expired}."
    return None
