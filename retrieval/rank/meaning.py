"""How near in meaning one scope's memories are to a query."""

from typing import TYPE_CHECKING

import numpy as np

from retrieval.embed.base import Vectors
from retrieval.index.arrays import Array, best_rows, ranges
from retrieval.index.scope import ScopeIndex

if TYPE_CHECKING:
    from retrieval.index.dense import DenseIndex

# A scope's mean and spread are shrunk towards these, as if this many more memories had them.
# Otherwise one memory would give 0/0, and two would always be one deviation apart.
_PRIOR_MEAN = 0.1
_PRIOR_DEVIATION = 0.1
_PRIOR_MEMORIES = 24


class Meaning:
    """A long memory has the cosine of its best passage."""

    def __init__(
        self, index: ScopeIndex, dense: "DenseIndex", vector: Vectors, unrelated: float
    ) -> None:
        self._index = index
        self._dense = dense
        self._unrelated = unrelated
        self._of_passages = self._of_rows = dense.scan(vector)
        if len(index.passages) > len(index.rows):
            self._of_rows = np.maximum.reduceat(self._of_passages, index.rows["first_passage"])
        self._mean, self._deviation = self._spread()

    def cosines(self, rows: Array) -> Array:
        return self._of_rows.take(rows)

    def passage_cosines(self, passages: Array) -> Array:
        return self._of_passages.take(passages)

    def vectors(self, rows: Array) -> Array:
        """Of each row's passage that is nearest to the query."""
        index = self._index
        passages = index.rows["first_passage"].take(rows)
        if len(index.passages) > len(index.rows):
            counts = index.rows["passages"].take(rows)
            every = ranges(passages, counts)
            best = self.passage_cosines(every) == self.cosines(rows).repeat(counts)
            passages = np.maximum.reduceat(every * best, counts.cumsum() - counts)
        return self._dense.vectors(passages)

    def standardised(self, cosines: Array) -> Array:
        """As z-scores within the scope."""
        return (cosines - self._mean) / self._deviation

    def typicality(self, vectors: Array) -> Array:
        """How near each is to the scope's average vector, in the units of `standardised`."""
        average = self._dense.total / (self._index.live_passages + _PRIOR_MEMORIES)
        nearness: Array = np.vecdot(vectors, (average / self._deviation).astype(np.float32))
        nearness -= nearness.mean()
        return nearness

    def similarity(self, cosines: Array) -> Array:
        """On one scale for every embedder: 0 for unrelated texts, 1 for the same text."""
        return (cosines - self._unrelated) / (1 - self._unrelated)

    def nearest(self, among: Array | None, count: int) -> Array:
        """The nearest rows in the mask `among`, best first."""
        return best_rows(self._of_rows, among, self._index.rows["serial"], count)

    def _spread(self) -> tuple[float, float]:
        index, scale = self._index, 1 - self._unrelated
        cosines = (
            self._of_rows[index.rows["alive"]] if index.live < len(index.rows) else self._of_rows
        )
        cosines = cosines.astype(np.float64)
        count = len(cosines) + _PRIOR_MEMORIES
        mean = (cosines.sum() + _PRIOR_MEMORIES * (self._unrelated + _PRIOR_MEAN * scale)) / count
        cosines -= mean
        squares = np.square(cosines).sum() + _PRIOR_MEMORIES * (_PRIOR_DEVIATION * scale) ** 2
        return float(mean), float(squares / count) ** 0.5
