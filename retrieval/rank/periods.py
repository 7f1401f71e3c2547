"""Which memories fall in, or speak of, the time that a query names."""

from collections.abc import Sequence

import numpy as np

from retrieval.core.arrays import Array

_VAGUEST = 8


def within(timestamps: Array, periods: Sequence[tuple[int, int]]) -> Array:
    inside = np.zeros(len(timestamps), bool)
    for start, end in periods:
        inside |= (timestamps >= start) & (timestamps < end)
    return inside


def speaks_of(starts: Array, ends: Array, periods: Sequence[tuple[int, int]]) -> Array:
    """Whether the period that each memory's text names overlaps one of `periods`.

    A text about "last year" says little about one day of it. So the text's period counts only if
    it is at most eight times as long as the query's.
    """
    speaks = np.zeros(len(starts), bool)
    if not periods:
        return speaks
    firsts, lasts = zip(*periods, strict=True)
    if len(at := ((starts < max(lasts)) & (ends > min(firsts))).nonzero()[0]):
        (first, last), starts, ends = np.array(periods).T[:, :, None], starts[at], ends[at]
        overlaps = (starts < last) & (ends > first) & (ends - starts <= _VAGUEST * (last - first))
        speaks[at] = np.logical_or.reduce(overlaps)
    return speaks
