"""The first stage's answer to one query, while its scope is held still."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from rerank.recipe import Candidate
from rerank.settings import DEFAULT_POOL
from retrieval.index.arrays import best_first
from retrieval.memory import Stored, with_fields
from retrieval.pipeline.request import Request
from retrieval.rank.evidence import Evidence
from retrieval.rank.fusion import DEPTH, Fused, fuse
from retrieval.rank.relevance import relevance
from retrieval.rank.weights import Weights
from retrieval.results import Hit
from retrieval.store.reader import ScopeReader


class Stage:
    """A *place* is a position in the first stage's order, from 0."""

    def __init__(
        self,
        evidence: Evidence,
        scope: ScopeReader,
        request: Request,
        weights: Weights,
        reading_seconds: float,
    ) -> None:
        self.reading_seconds = reading_seconds
        """Spent on reading and embedding the query."""
        self.evidence = evidence
        self.scope = scope
        self._request = request
        self._usual_pool = max(request.k, DEFAULT_POOL)
        self._wanted_pool = max(request.k, request.rerank.wide_top_k if request.rerank else 0)
        size, serials = max(self._usual_pool, self._wanted_pool), evidence.index.rows["serial"]
        self.fused = fused = fuse(evidence, request.mode, request.k, weights)
        order = best_first(fused.scores, serials.take(fused.rows), size)
        self.rows, self.scores = fused.rows.take(order), fused.scores.take(order)
        self._shares = fused.shares.T.take(order, axis=0)
        if len(order) < size > max(DEPTH, request.k):
            self._lengthen(fuse(evidence, request.mode, size, weights), size)
        self._serials = serials.take(self.rows)
        is_top_enough = request.min_relevance is None and request.rerank is None
        self._relevance = relevance(
            evidence, self.rows[: request.k if is_top_enough else None], weights
        )

    def _lengthen(self, deeper: Fused, size: int) -> None:
        """Fill a wide pool from behind, so that its size never changes the order of the rest."""
        order = best_first(
            deeper.scores, self.evidence.index.rows["serial"].take(deeper.rows), size
        )
        order = order[~np.isin(deeper.rows.take(order), self.rows)][: size - len(self.rows)]
        shares = dict(zip(deeper.names, deeper.shares.take(order, axis=1), strict=True))
        added = np.array([shares.get(name, np.zeros(len(order))) for name in self.fused.names])
        self.rows = np.concatenate([self.rows, deeper.rows.take(order)])
        self.scores = np.concatenate([self.scores, deeper.scores.take(order)])
        self._shares = np.vstack([self._shares, added.reshape(len(added), len(order)).T])

    def pool(self, *, reranked: bool = False) -> list[int]:
        """The places in the pool. The reranker's pool size never changes its first k."""
        places, least = list(range(len(self.rows))), self._request.min_relevance
        if least is not None:
            places = np.flatnonzero(self._relevance >= least).tolist()
        usual = places[: bisect_left(places, self._usual_pool)]
        k = self._request.k
        if not reranked or len(usual) < k:
            return usual
        return usual[:k] + [at for at in places[k:] if at < self._wanted_pool]

    def ids(self, places: Sequence[int]) -> list[str]:
        ids = self.evidence.index.ids
        return [ids[row] for row in self.rows.take(places).tolist()]

    def load(self, places: Sequence[int]) -> list[tuple[Stored, str]]:
        """Each memory, with its passage that matches best."""
        found = self.scope.by_serial(self._serials.take(places).tolist())
        return [
            (stored, self._passage(stored, place) if stored.passage_ends else stored.record.text)
            for place, stored in zip(places, found, strict=True)
        ]

    def candidates(
        self, places: Sequence[int], loaded: Sequence[tuple[Stored, str]]
    ) -> list[Candidate]:
        """What the reranker may read. A hidden memory is nobody's context."""
        rows = self.rows.take(places)
        before = self.evidence.neighbours(rows, "previous")
        has_previous = before != rows
        serials = self.evidence.index.rows["serial"].take(before[has_previous])
        earlier = iter(self.scope.by_serial(serials.tolist()))
        return [
            Candidate(
                stored.record.id,
                stored.record.text,
                score,
                passage,
                stored.record.speaker,
                next(earlier).record.text if follows else None,
            )
            for (stored, passage), score, follows in zip(
                loaded, self.scores.take(places).tolist(), has_previous.tolist(), strict=True
            )
        ]

    def hits(
        self,
        places: Sequence[int],
        loaded: Sequence[tuple[Stored, str]],
        rerank_scores: dict[str, float],
    ) -> list[Hit]:
        """Reads only arrays that are already worked out, so the scope need not be held."""
        names = self.fused.names
        return [
            with_fields(
                Hit,
                {
                    "id": stored.record.id,
                    "text": stored.record.text,
                    "score": score,
                    "relevance": relevant,
                    "rerank_score": rerank_scores.get(stored.record.id),
                    "passage": passage,
                    "memory": stored.to_memory(self.scope.name),
                    "signals": dict(zip(names, shares, strict=True)),
                },
            )
            for (stored, passage), score, relevant, shares in zip(
                loaded,
                self.scores.take(places).tolist(),
                self._relevance.take(places).tolist(),
                self._shares.take(places, axis=0).tolist(),
                strict=True,
            )
        ]

    def _passage(self, stored: Stored, place: int) -> str:
        start, end = stored.spans[self.evidence.best_passage(int(self.rows[place]))]
        return stored.record.text[start:end].strip()
