"""Which memories fall in, or speak of, the time that a query names."""

from collections.abc import Sequence

import numpy as np

from retrieval.arrays import Array
from retrieval.instants import BEGINNING

_VAGUEST = 8


def within(timestamps: Array, periods: Sequence[tuple[int, int]]) -> Array:
    inside = np.zeros(len(timestamps), bool)
    for start, end in periods:
        inside |= (timestamps >= max(start, BEGINNING + 1)) & (timestamps < end)
    return inside


def speaks_of(starts: Array, ends: Array, periods: Sequence[tuple[int, int]]) -> Array:
    """Whether the period that each memory's text names overlaps one of `periods`.

    A text about "last year" says little about one day of it. So the text's period counts only if
    it is at most eight times as long as the query's.
    """
    overlaps = np.zeros(len(starts), bool)
    for start, end in periods:
        at = ((starts < end) & (ends > start)).nonzero()[0]
        overlaps[at[ends.take(at) - starts.take(at) <= _VAGUEST * (end - start)]] = True
    return overlaps
