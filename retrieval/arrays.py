"""Array helpers that the indexes share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from retrieval.kernel import compiled

Array = NDArray[Any]


class Table(dict[str, Array]):
    """Named arrays of one length that grow together, in amortised constant time.

    As in a data frame, `len` is the number of rows. It is a dict so that looking up a column,
    which a search does dozens of times, costs no Python call.
    """

    def __init__(self, **dtypes: DTypeLike) -> None:
        self._buffers: dict[str, Array] = {name: np.empty(0, kind) for name, kind in dtypes.items()}
        super().__init__(self._buffers)
        self._length = self._room = 0

    def __len__(self) -> int:
        return self._length

    @property
    def nbytes(self) -> int:
        """The spare room is left out, as the system gives it no memory until it is used."""
        return sum(column.nbytes for column in self.values())

    def append(self, count: int, values: Mapping[str, ArrayLike]) -> None:
        start = self._length
        self.extend(count)
        for name, column in self.items():
            column[start:] = values[name]

    def extend(self, count: int) -> None:
        """Add rows, which the caller must fill."""
        length = self._length + count
        if length > self._room:
            self.reserve(length + self._length // 4)
        self._length = length
        for name, buffer in self._buffers.items():
            self[name] = buffer[:length]

    def reserve(self, room: int) -> None:
        """Make room for so many rows in all."""
        for name, buffer in self._buffers.items():
            grown = self._buffers[name] = np.empty((room, *buffer.shape[1:]), buffer.dtype)
            grown[: self._length] = buffer[: self._length]
            self[name] = grown[: self._length]
        self._room = room


@compiled
def best_rows(
    scores: Array, among: Array | None, ties: Array, count: int, above: float, /
) -> Array:
    """Positions of the `count` highest scores in the mask `among`, best first.

    Only scores over `above` count. Ties go to the lower of `ties`, which are int64.
    """
    passing = scores > above
    rows: Array = (passing if among is None else passing & among).nonzero()[0]
    if 0 < count < len(rows):
        own = scores.take(rows)
        rows = rows[own >= np.partition(own, -count)[-count]]
    return rows.take(np.lexsort((ties.take(rows), -scores.take(rows)))[:count])


def best_first(scores: Array, ties: Array, count: int, among: Array | None = None) -> Array:
    """As `best_rows`, however low the scores are."""
    return best_rows(scores, among, ties, count, -math.inf)


def best_positions(scores: Array, count: int) -> Array:
    """As `best_first`, with ties going to the earlier position."""
    return best_rows(scores, None, np.arange(len(scores)), count, -math.inf)


def highest(values: Array) -> Any:
    """As `max`, at a third of its cost for short arrays."""
    return values[values.argmax()]


@compiled
def pooled(groups: Array, values: Array, sets: Array, /) -> tuple[Array, Array]:
    """For each item, the highest of its group's `values`, and the union of its group's `sets`.

    The three arrays are int32, float32 and uint16. An item in group 0 is in a group of its own.
    """
    last = groups.max(initial=0) + len(groups)
    numbers = np.where(groups == 0, np.arange(len(groups)), last - groups)
    size = numbers.max(initial=0) + 1
    best, union = np.full(size, -np.inf, np.float32), np.zeros(size, np.uint16)
    np.maximum.at(best, numbers, values)
    np.bitwise_or.at(union, numbers, sets)
    return best.take(numbers), union.take(numbers)


@compiled
def distinct_by(rows: Array, keys: Array, /) -> Array:
    """The rows without repeats, in the order of their keys. Each row has a key of its own."""
    own = keys.take(rows)
    order = own.argsort()
    return rows.take(order.take(run_starts(own.take(order))))


def joined(arrays: Sequence[Array]) -> Array:
    """As np.concatenate, but a single array is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def ranges(starts: Array, lengths: Array) -> Array:
    """Each start, start + 1, ... for its length, one run after another."""
    positions: Array = (starts - lengths.cumsum(dtype=np.intp) + lengths).repeat(lengths)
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
