"""A large scope's vectors: sign bits for all of them, and exact ones as they are needed."""

from functools import lru_cache

import numpy as np

from retrieval.arrays import Array, Table, ranges
from retrieval.errors import StoreError
from retrieval.index.dense import SignIndex, widen
from retrieval.index.signs import SignCoder
from retrieval.store import catalog
from retrieval.store.reader import ScopeReader

_READ_AHEAD = 1024
_BULK = 16_384
_SAMPLE = 512


def coder_of(scope: ScopeReader) -> SignCoder:
    record = catalog.active_embedder(scope.db)
    if not (record and record.probes and record.dimensions):
        raise StoreError("The store is damaged: the record of its embedder is missing.")
    return _coder(record)


@lru_cache(maxsize=4)
def _coder(record: catalog.EmbedderRecord) -> SignCoder:
    return SignCoder(record.probe_vectors)


def read_signs(scope: ScopeReader, rows: Array) -> Array:
    """The sign bits of the vectors of a segment's rows."""
    vectors = scope.vectors(rows["serial"].tolist(), int(rows["passages"].sum()))
    return coder_of(scope).encode(widen(vectors))


class LargeVectors:
    """Opening reads no vector. Each search reads those that it lacks, and a few more."""

    def __init__(self, rows: Table, scope: ScopeReader, signs: Array) -> None:
        self.signs = SignIndex(coder_of(scope), signs)
        self._rows = rows
        self._dimensions = scope.dimensions or 0
        # The system gives this array memory only as it is filled. Vectors that are added later go
        # into a table of their own, so that this array never has to be copied.
        self._first = np.empty((len(signs), self._dimensions), np.float16)
        self._later = Table(vector=(np.float16, (self._dimensions,)))
        self._lacking: Array | None = np.ones(len(rows), bool)
        self._read_up_to = 0
        self._sample: tuple[int, Array, Array, Array] | None = None

    @property
    def nbytes(self) -> int:
        return self.signs.nbytes + self._first.nbytes + self._later.nbytes

    def add(self, vectors: Array) -> None:
        self.signs.add(vectors)
        self._later.append(len(vectors), {"vector": vectors})

    def need(self, scope: ScopeReader, rows: Array) -> None:
        """Load any vectors of `rows` that are not yet in memory. Call this before `vectors()`.

        The rows must be live and must not repeat.
        """
        if self._lacking is not None:
            rows = rows[rows < len(self._lacking)]
            self._read(scope, rows[self._lacking.take(rows)])

    def read_ahead(self, scope: ScopeReader, count: int = _READ_AHEAD) -> None:
        if self._lacking is not None:
            start, end = self._read_up_to, min(self._read_up_to + count, len(self._lacking))
            wanted = self._lacking[start:end] & self._rows["alive"][start:end]
            self._read(scope, start + np.flatnonzero(wanted))
            self._read_up_to = end
            if end == len(self._lacking):
                self._lacking = None

    def read_all(self, scope: ScopeReader) -> None:
        while self._lacking is not None:
            self.read_ahead(scope, _BULK)

    def vectors(self, passages: Array) -> Array:
        found = self._first.take(passages, axis=0, mode="clip")
        if len(self._later) and (later := passages >= len(self._first)).any():
            found[later] = self._later["vector"].take(passages[later] - len(self._first), axis=0)
        return widen(found)

    def sample(self, scope: ScopeReader, live: int) -> tuple[Array, Array, Array]:
        """A sample of the scope: its passages' vectors, the position at which each memory's
        vectors start, and the mean of the memories' first vectors.

        Memories are drawn by the hash of their ids, so every process draws the same ones.
        """
        if self._sample is None or self._sample[0] != scope.revision:
            columns = self._rows
            rows = np.flatnonzero(columns["lot"] <= min(0x10000 * _SAMPLE // max(live, 1), 0xFFFF))
            rows = rows[columns["alive"].take(rows)]
            rows = rows.take(columns["serial"].take(rows).argsort())
            self.need(scope, rows)
            counts = columns["passages"].take(rows)
            vectors = self.vectors(ranges(columns["first_passage"].take(rows), counts))
            starts = counts.cumsum() - counts
            average = vectors.take(starts, axis=0).sum(axis=0) / max(len(rows), 1)
            self._sample = scope.revision, vectors, starts, average
        return self._sample[1:]

    def _read(self, scope: ScopeReader, rows: Array) -> None:
        if len(rows) and self._lacking is not None:
            columns = self._rows
            passages = ranges(columns["first_passage"].take(rows), columns["passages"].take(rows))
            serials = columns["serial"].take(rows).tolist()
            self._first[passages] = scope.vectors(serials, len(passages))
            self._lacking[rows] = False
