"""The baseline that most people start from: rank-bm25 on split words, RRF with the dense order."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from rank_bm25 import BM25Okapi

from retrieval.core.memory import Memory
from retrieval.rank.fusion import RRF_OFFSET
from retrieval.search.first_stage import DEPTH
from retrieval.text.passages import with_speaker


class PlainHybrid:
    def __init__(self, memories: Sequence[Memory]) -> None:
        self._ids = [str(memory.id) for memory in memories]
        self._bm25 = BM25Okapi([with_speaker(m.text, m.speaker).lower().split() for m in memories])

    def search(self, query: str, nearest: Sequence[str], count: int) -> list[str]:
        """`nearest` is the dense ranking's ids."""
        best = np.argsort(-self._bm25.get_scores(query.lower().split()), kind="stable")[:DEPTH]
        totals: dict[str, float] = defaultdict(float)
        for ranking in (nearest, [self._ids[at] for at in best]):
            for rank, name in enumerate(ranking, 1):
                totals[name] += 1 / (RRF_OFFSET + rank)
        return sorted(totals, key=lambda name: -totals[name])[:count]
