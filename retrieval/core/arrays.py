"""Array helpers that the indexes share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Columns = Mapping[str, Array]


def appended(array: Array, values: ArrayLike, count: int, room: int = 0) -> Array:
    """`array` and then `count` values, in amortised constant time. `array` does not change.

    Both are views of one buffer, which has at least `room`. So append only once to any array.
    """
    start, end, buffer = len(array), len(array) + count, array.base
    if buffer is None or end > len(buffer):
        # The system gives the spare room no memory until it is used.
        buffer = np.empty((max(end + start // 4, room), *array.shape[1:]), array.dtype)
        buffer[:start] = array
    buffer[start:end] = values
    return buffer[:end]


def copied(array: Array) -> Array:
    """A copy with a little room, so that appending to it does not copy it again."""
    return appended(np.empty(0, array.dtype), array, len(array), len(array) + 1024)


def best_first(scores: Array, ties: Array, count: int, among: Array | None = None) -> Array:
    """Positions of the `count` highest scores, best first. Ties go to the lower of `ties`.

    `among` is a mask, or some positions without repeats.
    """
    at = among.nonzero()[0] if among is not None and among.dtype == bool else among
    own = scores if at is None else scores[at]
    if count < len(own):
        parted = own.copy()
        parted.partition(-count)
        kept = (own >= parted[-count]).nonzero()[0]
        at, own = kept if at is None else at[kept], own[kept]
    order = np.lexsort((ties if at is None else ties[at], -own))[:count]
    return order if at is None else at[order]


def best_positions(scores: Array, count: int) -> Array:
    """As `best_first`, with ties going to the earlier position."""
    return (-scores).argsort(kind="stable")[:count]


def highest(values: Array) -> float:
    """As `max`, at a third of its cost for short arrays."""
    return float(values.item(values.argmax()))


def both(mask: Array | None, other: Array) -> Array:
    """Where two masks hold. None stands for a mask that holds everywhere."""
    return other if mask is None else mask & other


def joined(arrays: Sequence[Array]) -> Array:
    """As np.concatenate, but a single array is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def ranges(starts: Array, lengths: Array) -> Array:
    """Each start, start + 1, ... for its length, one run after another."""
    positions: Array = (starts - lengths.cumsum(dtype=np.intp) + lengths).repeat(lengths)
    positions += np.arange(len(positions))
    return positions


def run_starts(values: Array) -> Array:
    """Where each run of equal values begins."""
    begins = np.empty(len(values), bool)
    begins[:1] = True
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return begins.nonzero()[0]


def distinct(values: Array) -> Array:
    """As np.unique, at a fraction of its cost for short arrays."""
    ordered = values.copy()
    ordered.sort()
    return ordered.take(run_starts(ordered))
