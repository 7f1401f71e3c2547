"""From the reranker's scores to an order. Positions are the first stage's, from 0."""

from collections.abc import Sequence
from typing import NamedTuple

from rerank.report import RerankReport, Status
from rerank.settings import RerankSettings


class Opinion(NamedTuple):
    scores: list[float]
    """From 0 to 1, for each member of the pool. Empty if no model ran."""
    latency_ms: float = 0.0
    failure: str | None = None


def merge(
    ids: Sequence[str], opinion: Opinion, k: int, settings: RerankSettings
) -> tuple[list[int], RerankReport]:
    """The positions in the pool `ids` that make the top k, in order, and what changed."""
    scores, latency_ms, failure = opinion
    unchanged = list(range(min(k, len(ids))))
    if failure:
        return unchanged, RerankReport("fallback", failure, latency_ms=latency_ms)
    if not scores:
        return unchanged, RerankReport("kept", "The pool has no challenger.")
    status: Status
    if settings.reorder:
        # Ties keep the first stage's order.
        top, status = sorted(range(len(scores)), key=lambda at: -scores[at])[:k], "reordered"
    else:
        top = swap(scores, k, settings.merge_margin, settings.max_replacements)
        status = "kept" if top == unchanged else "swapped"
    return top, RerankReport(
        status,
        added=[ids[at] for at in top if at >= k],
        removed=[ids[at] for at in sorted(set(unchanged) - set(top))],
        scores=dict(zip(ids, scores, strict=True)),
        latency_ms=latency_ms,
    )


def swap(scores: Sequence[float], k: int, margin: float, max_replacements: int) -> list[int]:
    """The top k after up to `max_replacements` swaps. Ties favour the first stage's order."""
    top, outside = list(range(min(k, len(scores)))), list(range(k, len(scores)))
    for _ in range(min(max_replacements, len(outside))):
        incumbent = min(top, key=lambda at: (scores[at], -at))
        challenger = max(outside, key=lambda at: (scores[at], -at))
        if not scores[challenger] > scores[incumbent] + margin:
            break
        top[top.index(incumbent)] = challenger
        outside.remove(challenger)
    return top
