"""How near in meaning one scope's memories are to a query."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from retrieval.arrays import Array, best_first, best_rows, distinct, ranges
from retrieval.embed.base import Vectors
from retrieval.index.scope import ScopeIndex
from retrieval.store.reader import ScopeReader

if TYPE_CHECKING:
    from retrieval.index.dense import FlatIndex
    from retrieval.index.vectors import LargeVectors

# A scope's mean and spread are shrunk towards these, as if this many more memories had them.
# Otherwise one memory would give 0/0, and two would always be one deviation apart.
_PRIOR_MEAN = 0.1
_PRIOR_DEVIATION = 0.1
_PRIOR_MEMORIES = 24
# The fast scan proposes this many passages for each row that is wanted.
_SHORTLIST = 4
# A filter that leaves no more rows than this is scanned exactly.
_NARROW = 2048


def measure_meaning(
    index: ScopeIndex, scope: ScopeReader, vector: Vectors, unrelated: float, exact: bool
) -> "Meaning | None":
    """`unrelated` is the cosine that the embedder gives texts with nothing in common."""
    if index.flat and index.live:
        return _Scanned(index, index.flat, vector, unrelated)
    if index.large:
        return _Shortlisted(index, index.large, scope, vector, unrelated, exact)
    return None


class Meaning(ABC):
    """A long memory has the cosine of its best passage."""

    def __init__(self, index: ScopeIndex, unrelated: float, usual: Array, average: Array) -> None:
        """`usual` and `average` are the cosines and mean vector of the scope, or of a sample."""
        self._index = index
        self._unrelated = unrelated
        self._average = average
        scale, count = 1 - unrelated, len(usual) + _PRIOR_MEMORIES
        usual = usual.astype(np.float64)
        self._mean = (
            float(usual.sum() + _PRIOR_MEMORIES * (unrelated + _PRIOR_MEAN * scale)) / count
        )
        usual -= self._mean
        squares = float(np.vecdot(usual, usual)) + _PRIOR_MEMORIES * (_PRIOR_DEVIATION * scale) ** 2
        self._deviation: float = (squares / count) ** 0.5

    @abstractmethod
    def cosines(self, rows: Array) -> Array:
        """Of live rows, in an array of any shape."""

    @abstractmethod
    def passage_cosines(self, passages: Array) -> Array:
        """Of passages whose rows have had their cosines taken."""

    @abstractmethod
    def nearest(self, among: Array | None, count: int) -> Array:
        """The nearest rows in the mask `among`, best first."""

    @abstractmethod
    def _vectors(self, passages: Array) -> Array: ...

    def vectors(self, rows: Array) -> Array:
        """Of each row's passage that is nearest to the query."""
        if not self._index.is_split:
            return self._vectors(rows)
        passages, counts = (
            self._index.rows[name].take(rows) for name in ("first_passage", "passages")
        )
        if counts.max() > 1:
            every = ranges(passages, counts)
            best = self.cosines(rows).repeat(counts) == self.passage_cosines(every)
            passages = np.maximum.reduceat(every * best, counts.cumsum() - counts)
        return self._vectors(passages)

    def standardised(self, cosines: Array) -> Array:
        """As z-scores within the scope."""
        return (cosines - self._mean) / self._deviation

    def typicality(self, vectors: Array) -> Array:
        """How much nearer each is to the scope's average than they all are, in deviations."""
        nearness: Array = np.vecdot(vectors, self._average) / self._deviation
        nearness -= nearness.sum() / len(nearness)
        return nearness

    def similarity(self, cosines: Array) -> Array:
        """On one scale for every embedder: 0 for unrelated texts, 1 for the same text."""
        return (cosines - self._unrelated) / (1 - self._unrelated)


class _Scanned(Meaning):
    def __init__(
        self, index: ScopeIndex, flat: "FlatIndex", vector: Vectors, unrelated: float
    ) -> None:
        self._flat = flat
        self._of_passages = self._of_rows = flat.scan(vector)
        if index.is_split:
            self._of_rows = np.maximum.reduceat(self._of_passages, index.rows["first_passage"])
        live = self._of_rows[index.rows["alive"]] if index.live < len(index.rows) else self._of_rows
        average = flat.total / (index.live + _PRIOR_MEMORIES)
        super().__init__(index, unrelated, live, average.astype(np.float32))

    def cosines(self, rows: Array) -> Array:
        return self._of_rows.take(rows)

    def passage_cosines(self, passages: Array) -> Array:
        return self._of_passages.take(passages)

    def nearest(self, among: Array | None, count: int) -> Array:
        return best_rows(self._of_rows, among, self._index.rows["serial"], count)

    def _vectors(self, passages: Array) -> Array:
        return self._flat.vectors(passages)


class _Shortlisted(Meaning):
    """Cosines are exact here too, but worked out only for the rows that come up."""

    def __init__(
        self,
        index: ScopeIndex,
        large: "LargeVectors",
        scope: ScopeReader,
        vector: Vectors,
        unrelated: float,
        exact: bool,
    ) -> None:
        self._large = large
        self._scope = scope
        self._vector = vector
        self._exact = exact
        large.read_ahead(scope)
        vectors, starts, average = large.sample(scope, index.live)
        super().__init__(index, unrelated, self._best(vectors, starts), average)

    def cosines(self, rows: Array) -> Array:
        wanted = distinct(rows.ravel())
        return self._cosines(wanted).take(wanted.searchsorted(rows))

    def passage_cosines(self, passages: Array) -> Array:
        cosines: Array = np.vecdot(self._vectors(passages), self._vector)
        return cosines

    def nearest(self, among: Array | None, count: int) -> Array:
        index = self._index
        if self._exact or (among is not None and np.count_nonzero(among) <= _NARROW):
            rows = np.arange(len(index.rows)) if among is None else np.flatnonzero(among)
        else:
            rows = self._shortlist(among, count)
        parts = [self._cosines(rows[at : at + _NARROW]) for at in range(0, len(rows) or 1, _NARROW)]
        return rows.take(best_first(np.concatenate(parts), index.rows["serial"].take(rows), count))

    def _shortlist(self, among: Array | None, count: int) -> Array:
        index, size = self._index, _SHORTLIST * count
        if among is not None and index.is_split:
            among = among.take(index.passages["row"])
        while True:
            passages = self._large.signs.shortlist(self._vector, among, size)
            rows = distinct(index.passages["row"].take(passages)).astype(np.intp)
            # A few long memories may have filled it.
            if len(rows) >= count or len(passages) < size:
                return rows
            size *= _SHORTLIST

    def _cosines(self, rows: Array) -> Array:
        self._large.need(self._scope, rows)
        counts = self._index.rows["passages"].take(rows)
        return self._best(self._vectors(self._index.passages_of(rows)), counts.cumsum() - counts)

    def _best(self, vectors: Array, starts: Array) -> Array:
        cosines: Array = np.vecdot(vectors, self._vector)
        return cosines if len(starts) == len(cosines) else np.maximum.reduceat(cosines, starts)

    def _vectors(self, passages: Array) -> Array:
        return self._large.vectors(passages)
