"""Rank for a query that has no topic: "what did we discuss yesterday?", "what matters most?"

No labelled data covers these, so the order is a rule and not a fit: the speaker asked about,
then the period, then what the query asks for (first, latest or important), then substance.
"""

import numpy as np

from retrieval.core.arrays import Array, Columns, both
from retrieval.core.instants import BEGINNING, DAY
from retrieval.query.cues import NEWEST_FIRST
from retrieval.query.reader import Query
from retrieval.rank.periods import speaks_of, within

_FULL_LENGTH = 30
_NEAR = 7 * DAY


def browse(
    query: Query, columns: Columns, by_speaker: Array | None, eligible: Array | None, now: int
) -> tuple[dict[str, Array], Array | None]:
    """Each signal's share of every row's score, and a mask of the rows that may be listed.

    `by_speaker` is a mask of the rows by the speakers that the query names, if any. Rows
    outside the time that the query names are listed only if that time holds none.
    """
    shares, times, wanted = {}, columns["timestamp"], eligible
    if by_speaker is not None:
        shares["named_speaker"] = 8.0 * by_speaker
    elif "assistant" in query.cues:
        shares["assistant_asked"] = 8.0 * columns["by_assistant"]
    if "resume" in query.cues:
        shares["in_session"] = 2.0 * (columns["previous"] != columns["next"])
    if query.periods or query.sides:
        inside, spoken_of = in_named_time(query, columns, eligible)
        shares["in_period"] = 4.0 * inside
        if (in_time := both(eligible, inside | spoken_of)).any():
            wanted = in_time
        elif query.periods:
            gaps = np.min([np.abs(times - (start + end) // 2) for start, end in query.periods], 0)
            shares["near_period"] = 4.0 / (1 + gaps / _NEAR)
    if "important" in query.cues or query.cues.isdisjoint(("first", *NEWEST_FIRST)):
        shares["importance"] = 2.0 * columns["importance"]
        shares["length"] = np.minimum(columns["length"], _FULL_LENGTH) * (0.1 / _FULL_LENGTH)
    else:
        shares["order_asked"] = _by_time(times, wanted, now, "first" in query.cues)
    return shares, wanted


def in_named_time(query: Query, columns: Columns, eligible: Array | None) -> tuple[Array, Array]:
    """Masks of the rows dated in the time that the query names, and of those that speak of it."""
    times = columns["timestamp"]
    for periods in (query.periods, query.other_years or query.periods):
        inside = within(times, periods) if periods else times != BEGINNING
        spoken_of = speaks_of(columns["about_start"], columns["about_end"], periods)
        if not query.other_years or both(eligible, inside | spoken_of).any():
            break
    for side in query.sides:
        inside &= within(times, [side])
    return inside, spoken_of


def _by_time(times: Array, among: Array | None, now: int, earliest: bool) -> Array:
    """From 1 to 2 along the span of the dated rows, and 0 for the undated."""
    dated, times = times != BEGINNING, np.minimum(times, now)
    known = times[both(among, dated)]
    if not len(known):
        return np.zeros(len(times))
    position = ((times - known.min()) / max(np.ptp(known), 1)).clip(0, 1)
    return np.where(dated, 2 - position if earliest else 1 + position, 0)
