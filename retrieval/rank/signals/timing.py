"""How a candidate's time fits the time that the query names, and its age if it names none."""

import numpy as np

from retrieval.index.arrays import Array
from retrieval.instants import DAY
from retrieval.rank.candidates import speaks_of, within
from retrieval.rank.signals.pool import Pool, Signals

_AGE_CUTS = np.array([1, 3, 7, 14, 30, 60, 90, 180, 365]) * DAY
_FADE = 7 * DAY
_NARROW = 3 * DAY
# Two texts are taken for versions of one fact from the first similarity, and fully at the second.
_ALIKE, _SAME = 0.5, 0.8
_CLOSE_MATCH = 1.0


def signals(pool: Pool) -> Signals:
    query = pool.query
    if query.periods:
        yield from _period(pool)
    if query.sides:
        yield "on_named_side", np.all([within(pool.times, [side]) for side in query.sides], axis=0)
    # A future date gets no more than now does.
    times = np.minimum(pool.times, pool.evidence.now)
    if "first" in query.cues:
        yield "first_asked", _order(pool, -times)
    elif "latest" in query.cues:
        yield "latest_asked", _order(pool, times)
    if not (query.periods or query.sides or "first" in query.cues):
        yield "recency", 1 - _AGE_CUTS.searchsorted(pool.evidence.now - times) / len(_AGE_CUTS)
        yield "outdated", _outdated(pool, times)


def _period(pool: Pool) -> Signals:
    periods, times = pool.query.periods, pool.times
    inside = within(times, periods)
    about = pool.column("about_start"), pool.column("about_end")
    if pool.query.other_years and not inside.any():
        # "In May" is the latest May, unless only another has anything to offer.
        elsewhere = within(times, pool.query.other_years)
        if elsewhere.any() and not speaks_of(*about, periods).any():
            periods, inside = pool.query.other_years, elsewhere
    yield "in_period", inside
    yield "in_short_period", within(times, [one for one in periods if one[1] - one[0] <= _NARROW])
    starts, ends = np.array(periods).T[:, :, None]
    yield "soon_after_period", _fading(times - ends) * ~inside
    yield "soon_before_period", _fading(starts - 1 - times) * ~inside
    yield "speaks_of_period", speaks_of(*about, periods) & ~inside


def _fading(gaps: Array) -> Array:
    """1 at a period's edge, less with each day from the nearest, and 0 on the wrong side."""
    nearest: Array = np.where(gaps < 0, np.inf, gaps).min(axis=0)
    return np.exp(-nearest / _FADE)


def _order(pool: Pool, times: Array) -> Array:
    """The share of the good matches that each candidate comes after."""
    trust = np.exp(pool.match.take(pool.leaders) - pool.match[pool.leaders[0]])
    trust *= pool.dated.take(pool.leaders)
    after = np.sign(times - times.take(pool.leaders)[:, None])
    share: Array = (trust @ after) * pool.dated / max(trust.sum(), 1e-9)
    return share


def _outdated(pool: Pool, times: Array) -> Array:
    """For the best matches: whether a later one says much the same, so may have replaced it."""
    leaders, meaning = pool.leaders, pool.evidence.meaning
    times, terms = times.take(leaders), pool.terms[2].take(leaders)
    later = (times > times[:, None]) & pool.dated.take(leaders)[:, None]
    # The later one must be about as good an answer: no query term less, and no much worse match.
    match = pool.match.take(leaders)
    later &= ((terms[:, None] & ~terms) == 0) & (match > match[:, None] - _CLOSE_MATCH)
    if meaning and pool.vectors is not None:
        vectors = pool.vectors.take(leaders, axis=0)
        alike = (meaning.similarity(vectors @ vectors.T) - _ALIKE) / (_SAME - _ALIKE)
    else:
        lengths = pool.evidence.index.rows["length"].take(pool.rows.take(leaders))
        alike = (np.abs(lengths - lengths[:, None]) <= 1) & (terms != 0)[:, None]
    outdated = np.zeros(len(pool.rows))
    outdated[leaders] = np.minimum((alike * later).max(axis=1), 1)
    return outdated
