"""Vectors as one bit a dimension, for a quick first pass over a large scope.

The bits need no training, so they are the same in every process and can be saved.
"""

from hashlib import shake_128

import numpy as np

from retrieval.arrays import Array

_LEAST_BITS = 256


class SignCoder:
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
