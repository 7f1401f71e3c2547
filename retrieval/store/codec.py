"""How vectors are written in the store: as little-endian floats, one vector after another."""

import numpy as np

from retrieval.arrays import Array

_VECTOR = np.dtype("<f2")
_PROBE = np.dtype("<f4")


def encode_vectors(vectors: Array) -> bytes:
    """Half precision halves the store, and changes a cosine by less than 0.001."""
    return vectors.astype(_VECTOR).tobytes()


def decode_vectors(data: bytes, count: int, dimensions: int) -> Array | None:
    """A row of float16 for each of `count` passages, or None if `data` has another size."""
    if len(data) != count * dimensions * _VECTOR.itemsize:
        return None
    return np.frombuffer(data, _VECTOR).reshape(count, dimensions)


def encode_probes(probes: Array) -> bytes:
    """Probes are the vectors by which a store recognises its embedder."""
    return probes.astype(_PROBE).tobytes()


def decode_probes(data: bytes | None, dimensions: int | None) -> Array:
    return np.frombuffer(data or b"", _PROBE).reshape(-1, dimensions or 1)
