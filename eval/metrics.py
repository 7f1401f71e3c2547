"""Ranking metrics for one question, and intervals over many."""

import math
from collections.abc import Container, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

_RESAMPLES = 2000


def first_rank(ranking: Sequence[str], evidence: Container[str]) -> int | None:
    return next((rank for rank, name in enumerate(ranking, 1) if name in evidence), None)


def measure(ranking: Sequence[str], evidence: Mapping[str, float], k: int) -> dict[str, float]:
    """`ranking` is the top k followed by the rest of the pool.

    nDCG has trec_eval's linear gains. A question with no evidence in the pool has a reciprocal
    rank of 0, and the rank just past a pool of 50 or of its own size, whichever is larger.
    """
    rank = first_rank(ranking, evidence)
    gains = [evidence.get(name, 0.0) for name in ranking[:k]]
    ideal = sorted(evidence.values(), reverse=True)[:k]
    return {
        **{f"hit@{cut}": float(rank is not None and rank <= cut) for cut in sorted({1, 5, k})},
        f"recall@{k}": sum(gain > 0 for gain in gains) / len(evidence),
        "mrr": 1 / rank if rank else 0.0,
        f"ndcg@{k}": _discounted(gains) / _discounted(ideal),
        "mean_rank": float(rank or max(len(ranking), 50) + 1),
        "hit_in_pool": float(rank is not None),
    }


def _discounted(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def interval(values: Sequence[float]) -> Interval:
    """The mean with its 95% bootstrap interval. Give differences by question for a paired one."""
    distinct, counts = np.unique(values, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(values), counts / len(values), _RESAMPLES)
    low, high = np.percentile(draws @ distinct / len(values), [2.5, 97.5])
    return Interval(float(np.mean(values)), float(low), float(high))


def compare(
    before: Sequence[Mapping[str, float]], after: Sequence[Mapping[str, float]], metric: str
) -> dict[str, Any]:
    """From the figures of the same questions: both means, and the gain with its interval."""
    old, new = ([one[metric] for one in figures] for figures in (before, after))
    gain = interval(np.subtract(new, old).tolist())
    return {"before": fmean(old), "after": fmean(new), "gain": gain._asdict()}
