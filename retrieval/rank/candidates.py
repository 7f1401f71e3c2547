"""The rows that mode="memory" scores. Which they are never depends on the fitted weights."""

from collections.abc import Sequence

import numpy as np

from retrieval.index.arrays import Array, best_rows, run_starts
from retrieval.index.scope import ScopeIndex
from retrieval.instants import BEGINNING, DAY
from retrieval.rank.evidence import Evidence

# The best few of each index bring their neighbouring turns with them.
_WITH_NEIGHBOURS = 16
# People write of an event in the days around it.
_AROUND_PERIOD = 3 * DAY
_VAGUEST = 8


def propose(evidence: Evidence, depth: int) -> Array:
    """Eligible rows from both indexes, from a named period and from context, oldest write first."""
    query, index = evidence.query, evidence.index
    found = _from_indexes(evidence, evidence.eligible, depth)
    leading = np.concatenate([rows[:_WITH_NEIGHBOURS] for rows in found])
    beside = np.concatenate([evidence.neighbours(leading, side) for side in ("previous", "next")])
    found.append(beside if evidence.eligible is None else beside[evidence.eligible.take(beside)])
    if query.periods:
        around = [(start - _AROUND_PERIOD, end + _AROUND_PERIOD) for start, end in query.periods]
        earliest, latest = index.span
        possible = [
            one for one in around + query.other_years if one[0] <= latest and one[1] > earliest
        ]
        near = within(index.rows["timestamp"], possible)
        near |= speaks_of(index.rows["about_start"], index.rows["about_end"], query.periods)
        near = near if evidence.eligible is None else near & evidence.eligible
        found += _from_indexes(evidence, near, depth // 2)
        if evidence.meaning is None:
            found.append(best_rows(index.rows["length"], near, index.rows["serial"], depth // 2))
    return in_insertion_order(index, np.concatenate(found))


def in_insertion_order(index: ScopeIndex, rows: Array) -> Array:
    """Without repeats. Unlike row numbers, this order is the same in an index built afresh."""
    serials = index.rows["serial"].take(rows)
    order = serials.argsort()
    return rows.take(order.take(run_starts(serials.take(order))))


def within(timestamps: Array, periods: Sequence[tuple[int, int]]) -> Array:
    inside = np.zeros(len(timestamps), bool)
    for start, end in periods:
        inside |= (timestamps >= max(start, BEGINNING + 1)) & (timestamps < end)
    return inside


def speaks_of(starts: Array, ends: Array, periods: Sequence[tuple[int, int]]) -> Array:
    """Whether the period that each memory's text names overlaps one of `periods`.

    "Last year" says little about one day in it, so it may not be much the longer of the two.
    """
    overlaps = np.zeros(len(starts), bool)
    for start, end in periods:
        overlaps |= (starts < end) & (ends > start) & (ends - starts <= _VAGUEST * (end - start))
    return overlaps


def _from_indexes(evidence: Evidence, among: Array | None, count: int) -> list[Array]:
    found = [evidence.keywords.best(among, count)]
    if evidence.meaning:
        found.append(evidence.meaning.nearest(among, count))
    return found
