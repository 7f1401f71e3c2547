"""How a candidate's time fits the time that the query names, and its age if it names none."""

import numpy as np

from retrieval.arrays import Array
from retrieval.instants import DAY
from retrieval.rank.features import Features, Signals
from retrieval.rank.periods import speaks_of, within

_AGE_CUTS = np.array([1, 3, 7, 14, 30, 60, 90, 180, 365]) * DAY
_FADE = 7 * DAY
_NARROW = 3 * DAY
# Two texts begin to count as versions of one fact at a likeness of 0.5, and count fully at 0.8.
_ALIKE, _SAME = 0.5, 0.8
_CLOSE_MATCH = 1.0


def signals(features: Features) -> Signals:
    query = features.query
    if query.periods:
        yield from _period(features)
    if query.sides:
        yield (
            "on_named_side",
            np.all([within(features.columns["timestamp"], [side]) for side in query.sides], axis=0),
        )
    # A future date gets no more than now does.
    times = np.minimum(features.columns["timestamp"], features.now)
    if "first" in query.cues:
        yield "first_asked", _order(features, -times)
    elif "latest" in query.cues:
        yield "latest_asked", _order(features, times)
    if not (query.periods or query.sides or "first" in query.cues):
        yield "recency", 1 - _AGE_CUTS.searchsorted(features.now - times) / len(_AGE_CUTS)
        yield "outdated", _outdated(features, times)


def _period(features: Features) -> Signals:
    periods, times = features.query.periods, features.columns["timestamp"]
    inside = within(times, periods)
    about = features.columns["about_start"], features.columns["about_end"]
    if features.query.other_years and not inside.any():
        # "In May" is the latest May, unless only another has anything to offer.
        elsewhere = within(times, features.query.other_years)
        if elsewhere.any() and not speaks_of(*about, periods).any():
            periods, inside = features.query.other_years, elsewhere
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


def _order(features: Features, times: Array) -> Array:
    """The share of the good matches that each candidate comes after."""
    trust = np.exp(features.match.take(features.leaders) - features.match[features.leaders[0]])
    trust *= features.dated.take(features.leaders)
    after = np.sign(times - times.take(features.leaders)[:, None])
    share: Array = (trust @ after) * features.dated / max(trust.sum(), 1e-9)
    return share


def _outdated(features: Features, times: Array) -> Array:
    """For the best matches: whether a later one says much the same, so may have replaced it."""
    leaders = features.leaders
    times, terms = times.take(leaders), features.terms[2].take(leaders)
    later = (times > times[:, None]) & features.dated.take(leaders)[:, None]
    # The later one must be about as good an answer: no query term less, and no much worse match.
    match = features.match.take(leaders)
    later &= ((terms[:, None] & ~terms) == 0) & (match > match[:, None] - _CLOSE_MATCH)
    if features.likeness is not None:
        alike = (features.likeness - _ALIKE) / (_SAME - _ALIKE)
    else:
        lengths = features.columns["length"].take(leaders)
        alike = (np.abs(lengths - lengths[:, None]) <= 1) & (terms != 0)[:, None]
    outdated = np.zeros(len(features.match))
    outdated[leaders] = np.minimum((alike * later).max(axis=1), 1)
    return outdated
