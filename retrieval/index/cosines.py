"""The cosines between one vector and one scope's memories, whether the scope is small or large."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from retrieval.arrays import Array, best_first, distinct, joined, ranges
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
    if index.flat:
        return _Scanned(index, index.flat, vector)
    from retrieval.index.dense import FlatIndex

    return _Scanned(index, FlatIndex(len(vector)), vector)


class Cosines(ABC):
    def __init__(
        self, index: ScopeIndex, held: "FlatIndex | LargeVectors", usual: Array, vector_total: Array
    ) -> None:
        """`usual` are the cosines of all live memories, or of a sample of them."""
        self._index = index
        self.held = held
        """The passages' vectors. Call `of_rows` for their rows first, which loads any missing."""
        usual, scale = usual.astype(np.float64), index.live / max(len(usual), 1)
        self.total = scale * float(np.add.reduce(usual))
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

    def nearest_passages(self, rows: Array) -> Array:
        """Each row's passage with the highest cosine. Call `of_rows` for them first."""
        if not self._index.is_split:
            return rows
        columns = self._index.rows
        passages, counts = columns["first_passage"].take(rows), columns["passages"].take(rows)
        every, starts = ranges(passages, counts), counts.cumsum() - counts
        if len(every) == len(rows):
            return every
        cosines = self.of_passages(every)
        best = np.maximum.reduceat(cosines, starts).repeat(counts) == cosines
        return np.maximum.reduceat(every * best, starts)


class _Scanned(Cosines):
    def __init__(self, index: ScopeIndex, flat: "FlatIndex", vector: Vectors) -> None:
        self._of_passages = self._of_rows = flat.scan(vector)
        if index.is_split:
            self._of_rows = np.maximum.reduceat(self._of_passages, index.rows["first_passage"])
        live = self._of_rows[index.rows["alive"]] if index.live < len(index.rows) else self._of_rows
        super().__init__(index, flat, live, flat.total)

    def of_rows(self, rows: Array) -> Array:
        return self._of_rows.take(rows)

    def of_passages(self, passages: Array) -> Array:
        return self._of_passages.take(passages)

    def nearest(self, among: Array | None, count: int) -> Array:
        return best_first(self._of_rows, self._index.rows["serial"], count, among)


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
        passages, starts, average = large.sample(scope, index.live)
        super().__init__(index, large, self._best(passages, starts), average * index.live)

    def of_rows(self, rows: Array) -> Array:
        self._large.need(self._scope, rows)
        if not self._index.is_split:
            return self.of_passages(rows)
        # A book may be among the rows several times, and must be compared only once.
        wanted = distinct(rows)
        counts = self._index.rows["passages"].take(wanted)
        cosines = self._best(self._index.passages_of(wanted), counts.cumsum() - counts)
        return cosines.take(wanted.searchsorted(rows))

    def of_passages(self, passages: Array) -> Array:
        return self._large.products(passages, self._vector)

    def nearest(self, among: Array | None, count: int) -> Array:
        index = self._index
        if self._exact or (among is not None and np.count_nonzero(among) <= _NARROW):
            rows = np.arange(len(index.rows)) if among is None else np.flatnonzero(among)
        else:
            rows = self._shortlist(among, count)
        parts = [self.of_rows(rows[at : at + _NARROW]) for at in range(0, len(rows) or 1, _NARROW)]
        return rows.take(best_first(joined(parts), index.rows["serial"].take(rows), count))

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

    def _best(self, passages: Array, starts: Array) -> Array:
        cosines = self.of_passages(passages)
        return cosines if len(starts) == len(cosines) else np.maximum.reduceat(cosines, starts)
