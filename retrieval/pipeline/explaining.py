"""Say at which step of a search one memory dropped out, and what each signal gave it."""

import numpy as np

from retrieval.instants import NEVER, to_datetime
from retrieval.memory import Stored
from retrieval.pipeline.request import Request
from retrieval.pipeline.stage import Stage
from retrieval.rank.fusion import fuse
from retrieval.rank.relevance import relevance
from retrieval.rank.weights import Weights
from retrieval.results import Explanation, Outcome, Results


def explain(
    stored: Stored, results: Results, stage: Stage, request: Request, weights: Weights
) -> Explanation:
    evidence, name = stage.evidence, stored.record.id
    columns = evidence.index.rows
    row = np.flatnonzero((columns["serial"] == stored.serial) & columns["alive"])
    own = fuse(evidence, request.mode, request.k, weights, only=row)
    relevant = float(relevance(evidence, row, weights)[0])

    fused, rank = stage.fused, None
    if row[0] in fused.rows:
        order = np.lexsort((columns["serial"].take(fused.rows), -fused.scores))
        rank = 1 + fused.rows.take(order).tolist().index(row[0])
    returned = [hit.id for hit in results]
    verdict: tuple[Outcome, str]
    if name in returned:
        rank = 1 + returned.index(name)
        swapped = ", where the reranker put it" if name in results.rerank.added else ""
        verdict = "returned", f"It is result {rank}{swapped}."
    elif hidden := _why_hidden(stored, request):
        verdict = hidden
    elif evidence.eligible is not None and not evidence.eligible[row[0]]:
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
    signals = dict(zip(own.names, own.shares[:, 0].tolist(), strict=True))
    return Explanation(name, *verdict, rank, float(own.scores[0]), relevant, signals)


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
