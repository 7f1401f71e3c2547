"""A large scope's vectors: sign bits for all of them, and exact ones as they are needed."""

import threading
from functools import lru_cache

import numpy as np

from retrieval.arrays import Array, Table, distinct, ranges
from retrieval.embed.base import Vectors
from retrieval.errors import StoreError
from retrieval.index.dense import SignIndex, products, widen
from retrieval.index.signs import SignCoder
from retrieval.store import catalog
from retrieval.store.reader import ScopeReader

_READ_AHEAD = 1024
_BULK = 16_384
_SAMPLE = 512
_SPARE = 4096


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
        # Vectors lie in the order in which they were read, and the system gives this array memory
        # only as it is filled. So it has room for the scope to double, and is never copied.
        self._vectors = np.empty((2 * len(signs) + _SPARE, scope.dimensions or 0), np.float16)
        self._filled = 0
        self._passages = Table(slot=np.intp)
        """Where in `_vectors` each passage's is, once it has been read."""
        self._passages.extend(len(signs))
        self._lacking: Array | None = np.ones(len(rows), bool)
        self._read_up_to = 0
        self._reading = threading.Lock()
        self._sample: tuple[int, Array, Array, Array] | None = None

    @property
    def nbytes(self) -> int:
        held = self._vectors[: len(self._passages)]
        return self.signs.nbytes + self._passages.nbytes + held.nbytes

    def has_room(self, passages: int) -> bool:
        return len(self._passages) + passages <= len(self._vectors)

    def add(self, vectors: Array) -> None:
        self.signs.add(vectors)
        self._passages.append(len(vectors), {"slot": self._keep(vectors)})

    def need(self, scope: ScopeReader, rows: Array) -> None:
        """Load any vectors of these live rows that are not yet in memory.

        Call this before `vectors` and `products`.
        """
        if (lacking := self._lacking) is not None:
            with self._reading:
                rows = rows[rows < len(lacking)]
                self._read(scope, distinct(rows[lacking.take(rows)]), lacking)

    def read_ahead(self, scope: ScopeReader) -> None:
        """Called for each search. The first reads none, since it may be the process's only one."""
        if self._sample is not None:
            self._read_next(scope, _READ_AHEAD)

    def _read_next(self, scope: ScopeReader, count: int) -> None:
        if (lacking := self._lacking) is not None:
            with self._reading:
                start, end = self._read_up_to, min(self._read_up_to + count, len(lacking))
                wanted = lacking[start:end] & self._rows["alive"][start:end]
                self._read(scope, start + np.flatnonzero(wanted), lacking)
                self._read_up_to = end
                if end == len(lacking):
                    self._lacking = None

    def read_all(self, scope: ScopeReader) -> None:
        while self._lacking is not None:
            self._read_next(scope, _BULK)

    def vectors(self, passages: Array) -> Array:
        return widen(self._vectors.take(self._passages["slot"].take(passages), axis=0))

    def products(self, passages: Array, vector: Vectors) -> Array:
        return products(self._vectors, self._passages["slot"].take(passages), vector)

    def sample(self, scope: ScopeReader, live: int) -> tuple[Array, Array, Array]:
        """A sample of the scope: its passages, the position at which each memory's
        passages start, and the mean of the memories' first vectors.

        Memories are drawn by the hash of their ids, so every process draws the same ones.
        """
        if self._sample is None or self._sample[0] != scope.revision:
            columns = self._rows
            rows = np.flatnonzero(columns["lot"] <= min(0x10000 * _SAMPLE // max(live, 1), 0xFFFF))
            rows = rows[columns["alive"].take(rows)]
            rows = rows.take(columns["serial"].take(rows).argsort())
            self.need(scope, rows)
            counts = columns["passages"].take(rows)
            firsts = columns["first_passage"].take(rows)
            average = self.vectors(firsts).sum(axis=0) / max(len(rows), 1)
            self._sample = scope.revision, ranges(firsts, counts), counts.cumsum() - counts, average
        return self._sample[1:]

    def _read(self, scope: ScopeReader, rows: Array, lacking: Array) -> None:
        if len(rows):
            columns = self._rows
            passages = ranges(columns["first_passage"].take(rows), columns["passages"].take(rows))
            serials = columns["serial"].take(rows).tolist()
            self._passages["slot"][passages] = self._keep(scope.vectors(serials, len(passages)))
            lacking[rows] = False

    def _keep(self, vectors: Array) -> Array:
        """Returns their slots."""
        start, end = self._filled, self._filled + len(vectors)
        self._vectors[start:end], self._filled = vectors, end
        return np.arange(start, end)
