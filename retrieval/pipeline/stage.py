"""The first stage's answer to one query, while its scope is held still."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rerank.recipe import Candidate
from rerank.settings import DEFAULT_POOL
from retrieval.index.arrays import Array, best_first
from retrieval.index.scope import NO_ROW
from retrieval.memory import Stored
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
        self, evidence: Evidence, scope: ScopeReader, request: Request, weights: Weights
    ) -> None:
        self.evidence = evidence
        self.scope = scope
        self._request = request
        self._weights = weights
        self._usual_pool = max(request.k, DEFAULT_POOL)
        self._wanted_pool = max(request.k, request.rerank.wide_top_k if request.rerank else 0)
        size, serials = max(self._usual_pool, self._wanted_pool), evidence.index.rows["serial"]
        self.fused = fused = fuse(evidence, request.mode, request.k, weights)
        order = best_first(fused.scores, serials.take(fused.rows), size)
        self.rows, self.scores = fused.rows.take(order), fused.scores.take(order)
        self._shares = fused.shares.take(order, axis=1)
        if len(order) < size > max(DEPTH, request.k):
            self._lengthen(fuse(evidence, request.mode, size, weights), size)
        self._serials = serials.take(self.rows)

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
        self._shares = np.hstack([self._shares, added.reshape(len(self._shares), len(order))])

    @cached_property
    def relevance(self) -> Array:
        return relevance(self.evidence, self.rows, self._weights)

    def pool(self, *, reranked: bool = False) -> list[int]:
        """The places in the pool. The reranker's pool size never changes its first k."""
        places = np.arange(len(self.rows))
        if self._request.min_relevance is not None:
            places = places[self.relevance >= self._request.min_relevance]
        usual: list[int] = places[places < self._usual_pool].tolist()
        k = self._request.k
        if not reranked or len(usual) < k:
            return usual
        return usual[:k] + [at for at in places[k:].tolist() if at < self._wanted_pool]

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
        before[before == rows] = NO_ROW
        serials = self.evidence.index.rows["serial"].take(before[before != NO_ROW])
        earlier = iter(self.scope.by_serial(serials.tolist()))
        return [
            Candidate(
                stored.record.id,
                stored.record.text,
                score,
                passage,
                stored.record.speaker,
                None if row == NO_ROW else next(earlier).record.text,
            )
            for (stored, passage), score, row in zip(
                loaded, self.scores.take(places).tolist(), before.tolist(), strict=True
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
            Hit(
                stored.record.id,
                stored.record.text,
                score,
                relevant,
                rerank_scores.get(stored.record.id),
                passage,
                stored.to_memory(self.scope.name),
                dict(zip(names, shares, strict=True)),
            )
            for (stored, passage), score, relevant, shares in zip(
                loaded,
                self.scores.take(places).tolist(),
                self.relevance.take(places).tolist(),
                self._shares.take(places, axis=1).T.tolist(),
                strict=True,
            )
        ]

    def _passage(self, stored: Stored, place: int) -> str:
        start, end = stored.spans[self.evidence.best_passage(int(self.rows[place]))]
        return stored.record.text[start:end].strip()
