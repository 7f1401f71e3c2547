"""The rows that mode="memory" scores. Which they are never depends on the fitted weights."""

import numpy as np

from retrieval.arrays import Array, best_first, distinct_by
from retrieval.instants import DAY
from retrieval.rank.periods import speaks_of, within
from retrieval.search.matches import Matches

# The best few of each index bring their neighbouring turns with them.
_WITH_NEIGHBOURS = 16
# People write of an event in the days around it.
_AROUND_PERIOD = 3 * DAY
_MINOR_SPEAKER = 0.2


def propose(matches: Matches, depth: int) -> list[Array]:
    """Eligible rows that match the turn, a named speaker or period, or the earlier messages."""
    query, columns = matches.query, matches.view.columns
    found = _from_indexes(matches, matches.eligible, depth)
    leading = np.concatenate([rows[:_WITH_NEIGHBOURS] for rows in found])
    beside = matches.window(leading)[1::2].ravel()
    found.append(beside if matches.eligible is None else beside[matches.eligible.take(beside)])
    if (spoken := matches.by_named) is not None:
        spoken = spoken if matches.eligible is None else spoken & matches.eligible
        # Among many speakers, the best of all may hold nothing by the one who is asked about.
        if np.count_nonzero(spoken) < _MINOR_SPEAKER * matches.view.live:
            found += _from_indexes(matches, spoken, depth // 4)
    if matches.earlier_keywords:
        found.append(matches.earlier_keywords.best(matches.eligible, depth // 2))
    if matches.earlier_meaning:
        found.append(matches.earlier_meaning.nearest(matches.eligible, depth // 2))
    if query.periods:
        around = [(start - _AROUND_PERIOD, end + _AROUND_PERIOD) for start, end in query.periods]
        earliest, latest = matches.view.span
        possible = [
            one for one in (*around, *query.other_years) if one[0] <= latest and one[1] > earliest
        ]
        near = within(columns["timestamp"], possible)
        near |= speaks_of(columns["about_start"], columns["about_end"], query.periods)
        near = near if matches.eligible is None else near & matches.eligible
        found += _from_indexes(matches, near, depth // 2)
        if matches.meaning is None:
            found.append(best_first(columns["length"], columns["serial"], depth // 2, near))
    return found


def in_insertion_order(matches: Matches, rows: Array) -> Array:
    """The rows without repeats, oldest write first.

    Row numbers depend on an index's history. This order is the same in every process.
    """
    return distinct_by(rows, matches.view.columns["serial"])


def _from_indexes(matches: Matches, among: Array | None, count: int) -> list[Array]:
    found = [matches.keywords.best(among, count)]
    if matches.meaning:
        found.append(matches.meaning.nearest(among, count))
    return found
