"""Which memories fall in, or speak of, the time that a query names."""

from collections.abc import Sequence

import numpy as np

from retrieval.arrays import Array
from retrieval.instants import BEGINNING, NEVER
from retrieval.kernel import compiled

_VAGUEST = 8


def within(timestamps: Array, periods: Sequence[tuple[int, int]]) -> Array:
    limits = [(max(start - 1, BEGINNING), end, 0) for start, end in periods]
    return overlapping(timestamps, timestamps, limits)


def speaks_of(starts: Array, ends: Array, periods: Sequence[tuple[int, int]]) -> Array:
    """Whether the period that each memory's text names overlaps one of `periods`.

    A text about "last year" says little about one day of it. So the text's period counts only if
    it is at most eight times as long as the query's.
    """
    limits = [(start, end, min(_VAGUEST * (end - start), NEVER)) for start, end in periods]
    return overlapping(starts, ends, limits)


@compiled
def overlapping(starts: Array, ends: Array, limits: list[tuple[int, int, int]], /) -> Array:
    """A mask of the spans that end after, start before and last at most what some limit says."""
    overlaps = np.zeros(len(starts), bool)
    for after, before, longest in limits:
        at = ((starts < before) & (ends > after)).nonzero()[0]
        overlaps[at[ends.take(at) - starts.take(at) <= longest]] = True
    return overlaps
