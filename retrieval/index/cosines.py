"""The cosines between one vector and one scope's memories, whether the scope is small or large."""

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

# The fast scan proposes this many passages for each row that is wanted.
_SHORTLIST = 4
# A filter that leaves no more rows than this is scanned exactly.
_NARROW = 2048


def scope_cosines(index: ScopeIndex, scope: ScopeReader, vector: Vectors, exact: bool) -> "Cosines":
    if index.large:
        return _Shortlisted(index, index.large, scope, vector, exact)
    from retrieval.index.dense import FlatIndex

    return _Scanned(index, index.flat or FlatIndex(len(vector)), vector)


class Cosines(ABC):
    def __init__(self, index: ScopeIndex, usual: Array, vector_total: Array) -> None:
        """`usual` are the cosines of all live memories, or of a sample of them."""
        self._index = index
        usual, scale = usual.astype(np.float64), index.live / max(len(usual), 1)
        self.total = scale * float(usual.sum())
        """The sum of the live memories' cosines. In a large scope it is an estimate."""
        self.squares = scale * float(np.vecdot(usual, usual))
        self.vector_total = vector_total
        """The sum of the live memories' first vectors."""

    @abstractmethod
    def of_rows(self, rows: Array) -> Array:
        """The rows must be live."""

    @abstractmethod
    def of_passages(self, passages: Array) -> Array:
        """Call `of_rows` for their rows first, which loads any vectors that are missing."""

    @abstractmethod
    def nearest(self, among: Array | None, count: int) -> Array:
        """The nearest rows in the mask `among`, best first."""

    @abstractmethod
    def vectors(self, passages: Array) -> Array: ...

    def nearest_passages(self, rows: Array) -> Array:
        """Each row's passage with the highest cosine."""
        if not self._index.is_split:
            return rows
        columns = self._index.rows
        passages, counts = columns["first_passage"].take(rows), columns["passages"].take(rows)
        if counts.max(initial=1) > 1:
            every = ranges(passages, counts)
            best = self.of_rows(rows).repeat(counts) == self.of_passages(every)
            passages = np.maximum.reduceat(every * best, counts.cumsum() - counts)
        return passages


class _Scanned(Cosines):
    def __init__(self, index: ScopeIndex, flat: "FlatIndex", vector: Vectors) -> None:
        self._flat = flat
        self._of_passages = self._of_rows = flat.scan(vector)
        if index.is_split:
            self._of_rows = np.maximum.reduceat(self._of_passages, index.rows["first_passage"])
        live = self._of_rows[index.rows["alive"]] if index.live < len(index.rows) else self._of_rows
        super().__init__(index, live, flat.total)

    def of_rows(self, rows: Array) -> Array:
        return self._of_rows.take(rows)

    def of_passages(self, passages: Array) -> Array:
        return self._of_passages.take(passages)

    def nearest(self, among: Array | None, count: int) -> Array:
        return best_rows(self._of_rows, among, self._index.rows["serial"], count)

    def vectors(self, passages: Array) -> Array:
        return self._flat.vectors(passages)


class _Shortlisted(Cosines):
    """Cosines are exact here too, but worked out only for the rows that come up."""

    def __init__(
        self,
        index: ScopeIndex,
        large: "LargeVectors",
        scope: ScopeReader,
        vector: Vectors,
        exact: bool,
    ) -> None:
        self._large = large
        self._scope = scope
        self._vector = vector
        self._exact = exact
        large.read_ahead(scope)
        vectors, starts, average = large.sample(scope, index.live)
        super().__init__(index, self._best(vectors, starts), average * index.live)

    def of_rows(self, rows: Array) -> Array:
        wanted = distinct(rows)
        return self._cosines(wanted).take(wanted.searchsorted(rows))

    def of_passages(self, passages: Array) -> Array:
        cosines: Array = np.vecdot(self.vectors(passages), self._vector)
        return cosines

    def nearest(self, among: Array | None, count: int) -> Array:
        index = self._index
        if self._exact or (among is not None and np.count_nonzero(among) <= _NARROW):
            rows = np.arange(len(index.rows)) if among is None else np.flatnonzero(among)
        else:
            rows = self._shortlist(among, count)
        parts = [self._cosines(rows[at : at + _NARROW]) for at in range(0, len(rows) or 1, _NARROW)]
        return rows.take(best_first(np.concatenate(parts), index.rows["serial"].take(rows), count))

    def vectors(self, passages: Array) -> Array:
        return self._large.vectors(passages)

    def _shortlist(self, among: Array | None, count: int) -> Array:
        index, size = self._index, _SHORTLIST * count
        if among is not None and index.is_split:
            among = among.take(index.passages["row"])
        while True:
            passages = self._large.signs.shortlist(self._vector, among, size)
            rows = distinct(index.passages["row"].take(passages)).astype(np.intp)
            # A few long memories may have filled the list. If so, ask for a longer one.
            if len(rows) >= count or len(passages) < size:
                return rows
            size *= _SHORTLIST

    def _cosines(self, rows: Array) -> Array:
        self._large.need(self._scope, rows)
        counts = self._index.rows["passages"].take(rows)
        return self._best(self.vectors(self._index.passages_of(rows)), counts.cumsum() - counts)

    def _best(self, vectors: Array, starts: Array) -> Array:
        cosines: Array = np.vecdot(vectors, self._vector)
        return cosines if len(starts) == len(cosines) else np.maximum.reduceat(cosines, starts)
