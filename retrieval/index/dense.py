"""Products, Hamming distances and the scan of sign bits. The only module that imports FAISS.

FAISS must not be added to while it is searched. So its routines run on arrays that are ours, and
its one index is never changed once it is built.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from hashlib import shake_128

import faiss
import numpy as np
from faiss import swig_ptr

from retrieval.core.arrays import Array
from retrieval.embed.base import Vectors

_LEAST_BITS = 256
# A scan with a mask is a fifth quicker in blocks of this many passages than in FAISS's usual 32.
_SCANNED_AT_ONCE = 96
# FAISS compares codes of these many bytes several times as fast as others.
_QUICK_WIDTHS = (8, 16, 32, 64)
# Four bits are a code of a product quantiser whose centroids are the corners of a cube.
_CORNERS = ((np.arange(16)[:, None] >> np.arange(4) & 1) * 2 - 1).astype(np.float32)


def widen(halves: Array) -> Array:
    """From float16 to float32, many times as fast as NumPy."""
    halves, wide = np.ascontiguousarray(halves), np.empty(halves.shape, np.float32)
    with _one_thread():
        faiss.fp16_to_fp32(halves.size, swig_ptr(halves.view(np.uint16)), swig_ptr(wide))
    return wide


def products(vectors: Array, other: Vectors) -> Array:
    """Of each vector in turn. A matrix routine would round by position and by thread count."""
    (count, dimensions), found = vectors.shape, np.empty(len(vectors), np.float32)
    if other.shape != (dimensions,):
        raise ValueError(f"A vector of {len(other)} dimensions met others of {dimensions}.")
    faiss.fvec_inner_products_ny(*map(swig_ptr, (found, other, vectors)), dimensions, count)
    return found


def hamming_distances(codes: Array, others: Array) -> Array:
    """A line for each of `codes`: in how many bits it differs from each of `others`."""
    count, width = codes.shape
    size = next((one for one in _QUICK_WIDTHS if one >= width), width + -width % 8)
    padded = np.zeros((count + len(others), size), np.uint8)
    # Each code is copied as one item, which is far quicker than byte by byte.
    lines = padded[:, :width].view(kind := f"V{width}")
    lines[:count], lines[count:] = codes.view(kind), others.view(kind)
    found = np.empty((count, len(others)), np.int32)
    faiss.hammings(swig_ptr(padded), swig_ptr(padded[count:]), *found.shape, size, swig_ptr(found))
    return found


class SignCoder:
    """Vectors as one bit a dimension. It needs no training, so every process gets the same bits."""

    def __init__(self, probes: Array) -> None:
        """`probes` are the embedder's vectors of a few unrelated texts."""
        count, dimensions = probes.shape
        # Some models put every text in a narrow cone. The bits must tell texts apart within it.
        shared = max(float((probes @ probes.T)[np.triu_indices(count, 1)].mean()), 0)
        self._centre = probes.mean(axis=0) * np.float32(shared / (shared + (1 - shared) / count))
        self.bits = max(dimensions + -dimensions % 8, _LEAST_BITS)
        # A cosine transform after random flips spreads any vector evenly over the bits.
        flips = np.frombuffer(shake_128(b"memsift").digest(dimensions), np.uint8) % 2 * 2.0 - 1
        angles = np.outer(2 * np.arange(dimensions) + 1, 2 * np.arange(self.bits) + 1)
        cosines = np.cos(np.arange(8 * self.bits) * np.pi / (4 * self.bits)).astype(np.float32)
        self._rotation = cosines.take(angles % len(cosines)) * flips.astype(np.float32)[:, None]

    def rotate(self, vectors: Array) -> Array:
        rotated: Array = (vectors - self._centre) @ self._rotation
        return rotated

    def encode(self, vectors: Array) -> Array:
        return np.packbits(self.rotate(vectors) > 0, axis=1, bitorder="little")


class SignIndex:
    """A fast scan of sign bits. It proposes passages, and their exact vectors decide."""

    def __init__(self, coder: SignCoder, signs: Array) -> None:
        self._coder, self.size = coder, len(signs)
        plain = faiss.IndexPQ(coder.bits, coder.bits // 4, 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(np.tile(_CORNERS.ravel(), coder.bits // 4), plain.pq.centroids)
        plain.is_trained = True
        plain.add_sa_codes(signs)
        with _one_thread():
            self._index = faiss.IndexPQFastScan(plain, _SCANNED_AT_ONCE)

    @property
    def nbytes(self) -> int:
        return self.size * self._coder.bits // 8

    def extended(self, vectors: Array) -> "SignIndex":
        """A copy that has these too."""
        new, corners = copy(self), np.where(self._coder.rotate(vectors) > 0, 1, -1)
        new._index, new.size = faiss.clone_index(self._index), self.size + len(vectors)
        with _one_thread():
            new._index.add(corners.astype(np.float32))
        return new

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
