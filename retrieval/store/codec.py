"""How vectors and token data are written in the store. Numbers are little-endian floats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh32_digest

from retrieval.core.arrays import Array

_VECTOR = np.dtype("<f2")
_PROBE = np.dtype("<f4")
_ONE, _MINUS_ONE = 0x3C00, 0xBC00


class Embedded(NamedTuple):
    """What the embedder made of one memory."""

    vectors: Array
    """A row for each passage."""
    tokens: Sequence[bytes] = ()
    """Each passage's token data, or nothing if the model gives none."""


def encode_vectors(vectors: Array) -> bytes:
    """Half precision halves the store, and changes a cosine by less than 0.001."""
    return vectors.astype(_VECTOR).tobytes()


def decode_vectors(data: bytes, count: int, dimensions: int) -> Array | None:
    """A row of float16 for each of `count` passages, or None if `data` has another size."""
    if len(data) != count * dimensions * _VECTOR.itemsize:
        return None
    return np.frombuffer(data, _VECTOR).reshape(count, dimensions)


def are_bounded(vectors: Array) -> bool:
    """Whether no number is NaN or beyond 1. It compares bits, to be quick enough for every read."""
    bits = vectors.reshape(-1).view("<u2")
    # Read as signed, the greatest is the largest positive number; unsigned, the largest negative.
    return bool(bits.view("<i2").max(initial=0) <= _ONE and bits.max(initial=0) <= _MINUS_ONE)


def are_unit(vectors: Array) -> bool:
    """Whether each is of length 1, or is the zeros that some models give for some texts."""
    if not are_bounded(vectors):
        return False
    wide = vectors.astype(np.float32)
    return all(length == 0 or abs(length - 1) < 0.01 for length in np.vecdot(wide, wide).tolist())


def encode_tokens(data: bytes) -> bytes:
    """Any bytes are plausible token data, so a checksum goes before them."""
    return xxh32_digest(data) + data


def decode_tokens(stored: object) -> bytes | None:
    """None if they are damaged."""
    if isinstance(stored, bytes) and xxh32_digest(data := stored[4:]) == stored[:4]:
        return data
    return None


def encode_probes(probes: Array) -> bytes:
    """Probes are the vectors by which a store recognises its embedder."""
    return probes.astype(_PROBE).tobytes()


def decode_probes(data: bytes | None, dimensions: int | None) -> Array:
    return np.frombuffer(data or b"", _PROBE).reshape(-1, dimensions or 1)
