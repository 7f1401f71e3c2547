"""From the reranker's scores to an order. Positions are the first stage's, from 0."""

from collections.abc import Sequence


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


def reorder(scores: Sequence[float], k: int) -> list[int]:
    """The top k by score alone. Ties keep the first stage's order."""
    return sorted(range(len(scores)), key=lambda at: -scores[at])[:k]
