"""Array helpers that the indexes share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


class Table:
    """Named arrays of one length that grow together, in amortised constant time."""

    def __init__(self, **dtypes: DTypeLike) -> None:
        self._buffers: dict[str, Array] = {name: np.empty(0, kind) for name, kind in dtypes.items()}
        self._views = dict(self._buffers)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> Array:
        return self._views[name]

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self._buffers.values())

    def append(self, count: int, values: Mapping[str, ArrayLike]) -> None:
        start, self._length = self._length, self._length + count
        for name, buffer in self._buffers.items():
            if self._length > len(buffer):
                grown = np.empty((self._length + start // 4, *buffer.shape[1:]), buffer.dtype)
                grown[:start] = buffer[:start]
                buffer = self._buffers[name] = grown
            buffer[start : self._length] = values[name]
            self._views[name] = buffer[: self._length]


def best_first(scores: Array, ties: Array, count: int) -> Array:
    """Positions of the `count` highest scores, best first. Ties go to the lower of `ties`."""
    if len(scores) <= count:
        return np.lexsort((ties, -scores))
    cut = np.partition(scores, -count)[-count]
    kept = np.flatnonzero(scores >= cut)
    return kept[np.lexsort((ties[kept], -scores[kept]))[:count]]


def best_rows(scores: Array, among: Array | None, ties: Array, count: int) -> Array:
    """As `best_first`, within the mask `among`."""
    if among is None:
        return best_first(scores, ties, count)
    rows = np.flatnonzero(among)
    return rows.take(best_first(scores.take(rows), ties.take(rows), count))


def ranges(starts: Array, lengths: Array) -> Array:
    """Each start, start + 1, ... for its length, one run after another."""
    ends = np.cumsum(lengths)
    positions: Array = np.repeat(starts - ends + lengths, lengths)
    positions += np.arange(len(positions))
    return positions


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    begins = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return np.flatnonzero(begins)
