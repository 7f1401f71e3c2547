"""One scope's passage vectors in FAISS. The only module that imports it."""

import faiss
import numpy as np

from retrieval.embed.base import Vectors
from retrieval.index.arrays import Array


class DenseIndex:
    """Append-only: passages are numbered in the order added, and the dead are masked by callers.

    Products are computed a vector at a time, not by BLAS, so that a passage's score depends on
    neither its position nor a thread count, and equal vectors tie exactly.
    """

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.total = np.zeros(dimensions)
        """The sum of the live vectors. Sums of float16 values are exact in float64."""
        self._flat = faiss.IndexFlatIP(dimensions)

    @property
    def nbytes(self) -> int:
        return 4 * self.dimensions * int(self._flat.ntotal)

    def add(self, vectors: Array) -> None:
        self._flat.add(vectors.astype(np.float32))
        self.total += vectors.sum(axis=0, dtype=np.float64)

    def retire(self, passages: Array) -> None:
        self.total -= self.vectors(passages).sum(axis=0, dtype=np.float64)

    def scan(self, query: Vectors) -> Array:
        """The cosine of every passage."""
        scores = np.empty(self._flat.ntotal, np.float32)
        faiss.fvec_inner_products_ny(
            faiss.swig_ptr(scores),
            faiss.swig_ptr(query),
            self._flat.get_xb(),
            self.dimensions,
            len(scores),
        )
        return scores

    def vectors(self, passages: Array) -> Array:
        size = self._flat.ntotal * self.dimensions
        matrix: Array = faiss.rev_swig_ptr(self._flat.get_xb(), size)
        return matrix.reshape(-1, self.dimensions).take(passages, axis=0)
