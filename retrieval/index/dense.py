"""One scope's passage vectors in FAISS. The only module that imports it.

Both indexes are append-only: passages are numbered in the order added, and callers mask the dead.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import faiss
import numpy as np

from retrieval.arrays import Array
from retrieval.embed.base import Vectors
from retrieval.index.signs import SignCoder
from retrieval.kernel import compiled

# Four bits are a code of a product quantiser whose centroids are the corners of a cube.
_CORNERS = ((np.arange(16)[:, None] >> np.arange(4) & 1) * 2 - 1).astype(np.float32)


def widen(halves: Array) -> Array:
    """From float16 to float32, many times as fast as NumPy."""
    halves, wide = np.ascontiguousarray(halves), np.empty(halves.shape, np.float32)
    if halves.size:
        faiss.fp16_to_fp32(
            halves.size, faiss.swig_ptr(halves.view(np.uint16)), faiss.swig_ptr(wide)
        )
    return wide


@compiled
def products(matrix: Array, rows: Array, vector: Vectors, /) -> Array:
    """The product of `vector` with each of these rows of a matrix of float16 or float32."""
    own = matrix.take(rows, axis=0)
    found: Array = np.vecdot(widen(own) if own.dtype == np.float16 else own, vector)
    return found


class FlatIndex:
    """Products are computed a vector at a time, not by a matrix routine, so that a passage's score
    depends on neither its position nor a thread count, and equal vectors tie exactly."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.total = np.zeros(dimensions)
        """The sum of the live memories' first vectors. Sums of float16 are exact in float64."""
        self._flat = faiss.IndexFlatIP(dimensions)
        self._matrix: Array = np.empty((0, dimensions), np.float32)

    @property
    def nbytes(self) -> int:
        return self._matrix.nbytes

    def add(self, vectors: Array) -> None:
        self._flat.add(vectors)
        # A view of FAISS's own storage, which moves when it grows.
        stored = faiss.rev_swig_ptr(self._flat.get_xb(), self._flat.ntotal * self.dimensions)
        self._matrix = stored.reshape(-1, self.dimensions)

    def tally(self, passages: Array, sign: int) -> None:
        self.total += sign * self.vectors(passages).sum(axis=0, dtype=np.float64)

    def scan(self, query: Vectors) -> Array:
        """The cosine of every passage."""
        scores = np.empty(len(self._matrix), np.float32)
        pointers = (faiss.swig_ptr(one) for one in (scores, query, self._matrix))
        faiss.fvec_inner_products_ny(*pointers, self.dimensions, len(scores))
        return scores

    def vectors(self, passages: Array) -> Array:
        return self._matrix.take(passages, axis=0)

    def products(self, passages: Array, vector: Vectors) -> Array:
        return products(self._matrix, passages, vector)


class SignIndex:
    """A fast scan of one bit a dimension. It proposes passages; their exact vectors decide."""

    def __init__(self, coder: SignCoder, signs: Array) -> None:
        self._coder = coder
        plain = faiss.IndexPQ(coder.bits, coder.bits // 4, 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(np.tile(_CORNERS.ravel(), coder.bits // 4), plain.pq.centroids)
        plain.is_trained = True
        plain.add_sa_codes(signs)
        with _one_thread():
            self._index = faiss.IndexPQFastScan(plain)

    @property
    def nbytes(self) -> int:
        return int(self._index.ntotal) * self._coder.bits // 8

    def add(self, vectors: Array) -> None:
        with _one_thread():
            self._index.add(
                np.where(self._coder.rotate(vectors) > 0, np.float32(1), np.float32(-1))
            )

    def shortlist(self, query: Vectors, among: Array | None, count: int) -> Array:
        """Up to `count` passages in the mask `among` that are probably the nearest."""
        parameters = None
        if among is not None:
            # The scan works in blocks, and may ask about a few passages past the end.
            bitmap = np.append(np.packbits(among, bitorder="little"), np.zeros(64, np.uint8))
            parameters = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap))
        with _one_thread():
            _, found = self._index.search(self._coder.rotate(query[None]), count, params=parameters)
        # FAISS fills unused slots with -1, which NumPy would read as the last passage.
        passages: Array = found[found >= 0]
        return passages


@contextmanager
def _one_thread() -> Iterator[None]:
    """For this thread and this block. OpenMP's workers spin when idle, and hang after a fork."""
    usual = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(usual)
