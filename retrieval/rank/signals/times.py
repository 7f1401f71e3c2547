"""How a candidate's time fits the time that the query names, and its age if it names none."""

import math

import numpy as np

from retrieval.core.arrays import Array
from retrieval.core.instants import BEGINNING, DAY
from retrieval.rank.features import Features, Signals
from retrieval.rank.periods import speaks_of, within

_AGE_CUTS = np.array([1, 3, 7, 14, 30, 60, 90, 180, 365]) * DAY
_FADE = 7 * DAY
# What it is worth to be near a period, or to speak of it, against being dated in it.
_BESIDE = 0.45
_IN_PASSING = 0.1
# Two texts begin to count as versions of one fact at a likeness of 0.5, and count fully at 0.8.
_ALIKE, _SAME = 0.5, 0.8
_CLOSE_MATCH = 1.0


def signals(features: Features) -> Signals:
    query, times = features.query, features.columns["timestamp"]
    if query.periods or query.sides:
        fit = _period(features, times) if query.periods else np.zeros(len(times))
        if query.sides:
            fit += _BESIDE * np.all([within(times, [side]) for side in query.sides], axis=0)
        yield "in_period", fit
    # A future date gets no more than now does.
    times = np.minimum(times, features.now)
    if "first" in query.cues or "latest" in query.cues:
        yield "order_asked", _order(features, -times if "first" in query.cues else times)
    elif "present" in query.cues:
        # "Now" and "still" are said loosely, so they count for less.
        yield "order_asked", _order(features, times) / 3
    if not (query.periods or query.sides or "first" in query.cues):
        yield "recency", 1 - _AGE_CUTS.searchsorted(features.now - times) / len(_AGE_CUTS)
        yield "outdated", _outdated(features, times)


def _period(features: Features, times: Array) -> Array:
    periods, other_years = features.query.periods, features.query.other_years
    inside = within(times, periods)
    about = features.columns["about_start"], features.columns["about_end"]
    if other_years and not (inside.any() or speaks_of(*about, periods).any()):
        # "In May" is the nearest May, unless only another year's has anything to offer.
        elsewhere = within(times, other_years)
        periods, inside = (other_years, elsewhere) if elsewhere.any() else (periods, inside)
    starts, ends = np.array(periods).T[:, :, None]
    gaps = np.maximum(np.minimum.reduce(np.maximum(times - ends, starts - 1 - times)), 0)
    spoken_of = speaks_of(*about, periods)
    beside = _BESIDE * np.minimum(np.exp(-gaps / _FADE) + spoken_of, 1.5)
    # "On 14 April" shares its words with a query about another April, and a plan for Friday with
    # a query about last Friday. Those words must not make it a match.
    is_over = all(end <= features.now for _, end in periods)
    is_plan = (about[0] > features.now) & (about[0] < about[1])
    elsewhere = (speaks_of(*about, other_years) & (periods != other_years)) | (is_plan & is_over)
    beside = np.where(elsewhere & ~spoken_of, -_BESIDE, beside)
    fit = np.where(inside, 1, beside) * (_IN_PASSING if "in_passing" in features.query.cues else 1)
    # What lies ahead can only have been spoken of, so a plan for it counts in full.
    fit[speaks_of(*about, [one for one in periods if one[1] > features.now])] = 1
    # Naming one day says more than naming a year.
    days = max(max(end - start for start, end in periods) / DAY, 1)
    scaled: Array = fit * max(1.5 - 0.15 * math.log(days), 0.5)
    return scaled


def _order(features: Features, times: Array) -> Array:
    """The share of the good matches that each candidate comes after."""
    leaders, match = features.leaders, features.match[2]
    dated = features.columns["timestamp"] != BEGINNING
    trust = np.exp(match.take(leaders) - match[leaders[0]]) * dated.take(leaders)
    after = np.sign(times - times.take(leaders)[:, None])
    share: Array = (trust @ after) * dated / max(trust.sum(), 1e-9)
    return share


def _outdated(features: Features, times: Array) -> Array:
    """For the best matches: whether a later one says much the same, so may have replaced it.

    An undated memory counts as older than any dated one.
    """
    leaders = features.leaders
    times, terms = times.take(leaders), features.terms[2].take(leaders)
    match, lengths = features.match[2].take(leaders), features.columns["length"].take(leaders)
    # The later one must be about as good an answer: no query term less, and no much worse match.
    later = (times > times[:, None]) & ((terms[:, None] & ~terms) == 0)
    later &= match > match[:, None] - _CLOSE_MATCH
    if features.closeness:
        # Two versions of one fact are alike in length too. Two remarks on one subject seldom are.
        shorter = np.minimum(lengths, lengths[:, None])
        ratio = shorter / np.maximum(np.maximum(lengths, 1), lengths[:, None])
        alike = (features.closeness.likeness - _ALIKE) / (_SAME - _ALIKE) * (ratio * ratio)
    else:
        alike = (np.abs(lengths - lengths[:, None]) <= 1) & (terms != 0)[:, None]
    # It matters most where the query asks for just that fact.
    asked_for = 0.15 + 0.85 * np.minimum(features.coverage.take(terms) / 0.8, 1) ** 2
    outdated = np.zeros(len(features.match[2]))
    outdated[leaders] = np.minimum(np.maximum.reduce(alike * later, 1), 1) * asked_for
    return outdated
