"""A snapshot's vectors. A small scope has them all. A large one has their sign bits, and reads
exact vectors as searches need them.

Both kinds take the snapshot's `columns`, and number their vectors as its passages.
"""

import threading
from collections.abc import Sequence
from copy import copy
from functools import lru_cache

import numpy as np

from retrieval.core.arrays import Array, Columns, appended, distinct, ranges
from retrieval.embed.base import Vectors
from retrieval.errors import StoreError
from retrieval.index.dense import SignCoder, SignIndex, products, widen
from retrieval.store import catalog
from retrieval.store.reader import ScopeReader

_READ_AHEAD = 1024
_SAMPLE = 512
_SPARE = 4096
# The fast scan proposes this many passages for each row that is wanted.
_SHORTLIST = 4
# So many new passages are compared exactly with each query, before the sign index is renewed.
_UNSCANNED = 256


def embedder_of(scope: ScopeReader) -> catalog.EmbedderRecord:
    record = catalog.active_embedder(scope.db)
    if not (record and record.probes and record.dimensions):
        raise StoreError("The store is damaged: the record of its embedder is missing.")
    return record


@lru_cache(maxsize=4)
def _coder(record: catalog.EmbedderRecord) -> SignCoder:
    return SignCoder(record.probe_vectors)


def read_signs(scope: ScopeReader, rows: Array) -> Array:
    """The sign bits of the vectors of a segment's rows."""
    vectors = scope.vectors(rows["serial"].tolist(), int(rows["passages"].sum()))
    return _coder(embedder_of(scope)).encode(widen(vectors))


def open_vectors(
    scope: ScopeReader, columns: Columns, signs: Sequence[Array] | None
) -> "SmallVectors | LargeVectors":
    """`signs` is for a large scope: each segment's sign bits, or its rows if it has none yet."""
    if signs is None:
        rows = np.arange(len(columns["serial"]))
        return SmallVectors(scope.dimensions or 0).changed(scope, columns, rows, rows[:0])
    read = [read_signs(scope, one) if one.dtype.names else one for one in signs]
    return LargeVectors(scope, np.concatenate(read))


def _read(scope: ScopeReader, columns: Columns, rows: Array) -> Array:
    return scope.vectors(columns["serial"][rows].tolist(), int(columns["passages"][rows].sum()))


class SmallVectors:
    def __init__(self, dimensions: int) -> None:
        self._matrix: Array = np.empty((0, dimensions), np.float32)
        self._total = np.zeros(dimensions)

    @property
    def nbytes(self) -> int:
        return self._matrix.nbytes

    def changed(
        self, scope: ScopeReader, columns: Columns, added: Array, dead: Array
    ) -> "SmallVectors":
        new, vectors = copy(self), widen(_read(scope, columns, added))
        new._matrix = appended(self._matrix, vectors, len(vectors))
        # Sums of float16 are exact in float64, so the total does not depend on the history.
        gained, lost = (
            new._matrix[columns["first_passage"][rows]].sum(axis=0, dtype=np.float64)
            for rows in (added, dead)
        )
        new._total = self._total + gained - lost
        return new

    def of(self, scope: ScopeReader, columns: Columns, passages: Array) -> Array:
        return self._matrix.take(passages, axis=0)

    def scan(self, scope: ScopeReader, columns: Columns, query: Vectors) -> Array:
        """The cosine of every passage."""
        return products(self._matrix, query)

    def summary(self, scope: ScopeReader, columns: Columns) -> tuple[Array | None, Array]:
        """The rows that stand for the scope (None is all), and the sum of its memories' vectors.

        Only each memory's first passage counts. Otherwise one long memory would decide the sum.
        """
        return None, self._total


class _ReadVectors:
    """The exact vectors that have been read, which all the snapshots of a scope share."""

    def __init__(self, room: int, dimensions: int) -> None:
        # Vectors lie in the order in which they were read, and the system gives this array memory
        # only as it is filled. So it has room for the scope to double, and is never copied.
        self.matrix = np.empty((room + 1, dimensions), np.float16)
        self.slots = np.zeros(room, np.int32)
        """Where in `matrix` each passage's is. 0 until it has been read."""
        self.ahead: int | None = None
        """The row up to which all have been read. None before the first search."""
        self._filled = 1
        self._filling = threading.Lock()

    def read(self, scope: ScopeReader, columns: Columns, rows: Array) -> None:
        """Any that these live rows lack."""
        with self._filling:
            if not len(rows := rows[self.slots[columns["first_passage"][rows]] == 0]):
                return
            passages = ranges(columns["first_passage"][rows], columns["passages"][rows])
            start, end = self._filled, self._filled + len(passages)
            self.matrix[start:end] = _read(scope, columns, rows)
            self.slots[passages], self._filled = np.arange(start, end), end


class LargeVectors:
    """Opening reads no vector. Each search reads those that it lacks, and a few more."""

    def __init__(self, scope: ScopeReader, signs: Array) -> None:
        self._signs, self._size = SignIndex(_coder(embedder_of(scope)), signs), len(signs)
        self._exact = _ReadVectors(2 * len(signs) + _SPARE, scope.dimensions or 0)
        self._summary: tuple[Array, Array] | None = None

    @property
    def nbytes(self) -> int:
        slots, matrix = self._exact.slots[: self._size], self._exact.matrix[: self._size]
        return self._signs.nbytes + slots.nbytes + matrix.nbytes

    def changed(
        self, scope: ScopeReader, columns: Columns, added: Array, dead: Array
    ) -> "LargeVectors | None":
        """None if there is no room for the new vectors."""
        new = copy(self)
        new._size, new._summary = len(columns["owner"]), None
        if new._size > len(self._exact.slots):
            return None
        self._exact.read(scope, columns, added)
        if len(unscanned := np.arange(self._signs.size, new._size)) > _UNSCANNED:
            new._signs = self._signs.extended(self.of(scope, columns, unscanned))
        return new

    def of(self, scope: ScopeReader, columns: Columns, passages: Array) -> Array:
        exact = self._exact
        if np.count_nonzero(slots := exact.slots[passages]) < len(passages):
            exact.read(scope, columns, distinct(columns["owner"][passages[slots == 0]]))
            slots = exact.slots[passages]
        return widen(exact.matrix.take(slots, axis=0))

    def scan(self, scope: ScopeReader, columns: Columns, query: Vectors) -> Array:
        """NaN for every passage: a search works out only the cosines that it needs."""
        start, alive = self._exact.ahead, columns["alive"]
        # The first search reads nothing ahead, since it may be the process's only one.
        if start is None or start < len(alive):
            end = 0 if start is None else min(start + _READ_AHEAD, len(alive))
            self._exact.read(scope, columns, np.arange(start or 0, end)[alive[start:end]])
            self._exact.ahead = end
        return np.full(self._size, np.nan, np.float32)

    def summary(self, scope: ScopeReader, columns: Columns) -> tuple[Array, Array]:
        """Estimated from a sample. It is drawn by the hash of ids, so every process draws alike."""
        if self._summary is None:
            live = int(np.count_nonzero(columns["alive"])) or 1
            drawn = columns["id_hash"] <= min(0x10000 * _SAMPLE // live, 0xFFFF)
            rows = (drawn & columns["alive"]).nonzero()[0]
            rows = rows[columns["serial"][rows].argsort()]
            total = self.of(scope, columns, columns["first_passage"][rows]).sum(axis=0)
            self._summary = rows, total * (live / max(len(rows), 1))
        return self._summary

    def shortlist(self, columns: Columns, query: Vectors, among: Array | None, count: int) -> Array:
        """Rows in the mask `among`, of which `count` are probably the nearest."""
        owners, size = columns["owner"], _SHORTLIST * count
        unscanned = np.arange(self._signs.size, self._size)
        if among is not None:
            among = among if len(among) == len(owners) else among.take(owners)
            unscanned = unscanned[among[unscanned]]
        while True:
            passages = self._signs.shortlist(query, among, size)
            if len(owners) == len(columns["serial"]):
                return np.concatenate([passages, unscanned])
            # A few long memories may have filled the list. If so, ask for a longer one.
            if len(passages) < size or len(distinct(owners[passages])) >= count:
                return distinct(owners[np.concatenate([passages, unscanned])]).astype(np.intp)
            size *= _SHORTLIST
