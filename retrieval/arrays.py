"""Array helpers that the indexes share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


class Table(dict[str, Array]):
    """Named arrays of one length that grow together, in amortised constant time.

    As in a data frame, `len` is the number of rows. It is a dict so that looking up a column,
    which a search does dozens of times, costs no Python call.
    """

    def __init__(self, **dtypes: DTypeLike) -> None:
        self._buffers: dict[str, Array] = {name: np.empty(0, kind) for name, kind in dtypes.items()}
        super().__init__(self._buffers)
        self._length = 0

    def __len__(self) -> int:
        return self._length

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
            self[name] = buffer[: self._length]


def best_first(scores: Array, ties: Array, count: int) -> Array:
    """Positions of the `count` highest scores, best first. Ties go to the lower of `ties`."""
    if len(scores) <= count:
        return np.lexsort((ties, -scores))
    kept: Array = (scores >= nth_highest(scores, count)).nonzero()[0]
    return kept.take(np.lexsort((ties.take(kept), -scores.take(kept)))[:count])


def nth_highest(scores: Array, count: int) -> Any:
    scratch = scores.copy()
    scratch.partition(-count)
    return scratch[-count]


def best_rows(scores: Array, among: Array | None, ties: Array, count: int) -> Array:
    """As `best_first`, within the mask `among`."""
    if among is None:
        return best_first(scores, ties, count)
    rows = among.nonzero()[0]
    return rows.take(best_first(scores.take(rows), ties.take(rows), count))


def ranges(starts: Array, lengths: Array) -> Array:
    """Each start, start + 1, ... for its length, one run after another."""
    ends = np.cumsum(lengths)
    positions: Array = np.repeat(starts - ends + lengths, lengths)
    positions += np.arange(len(positions))
    return positions


def run_starts(values: Array, also: Array | None = None) -> Array:
    """Where each run of equal values begins. One begins at each position in `also`, too."""
    begins = np.empty(len(values), bool)
    begins[:1] = True
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    if also is not None:
        begins[also] = True
    return begins.nonzero()[0]


def distinct(values: Array) -> Array:
    """As np.unique, at a fraction of its cost for short arrays."""
    ordered = values.copy()
    ordered.sort()
    return ordered.take(run_starts(ordered))
