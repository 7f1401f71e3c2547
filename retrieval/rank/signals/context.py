"""What a candidate's surroundings and its speaker say for it.

Surroundings count by how much better they match than the candidate does. So a good match lifts
its neighbours towards itself, but not past itself.
"""

from functools import reduce

import numpy as np

from retrieval.core.arrays import Array
from retrieval.rank.features import Features, Signals
from retrieval.text.speakers import name_bits


def signals(features: Features) -> Signals:
    terms, match = features.terms, features.match
    own_coverage = features.coverage.take(terms[2])

    nearby = 2.5 * (features.coverage.take(np.bitwise_or.reduce(terms)) - own_coverage)
    if features.closeness:
        nearby += np.maximum.reduce(features.closeness.z) - features.closeness.z[2]
    # A reply is about whatever it replies to, so that turn counts a second time.
    yield "nearby", nearby + features.replies * np.maximum(match[1] - match[2], 0)

    # What is said on one day tends to be about the same things, in one session or in many.
    best, day_terms = _by_day(features.columns["day"], match[2], terms[2])
    yield "same_day", best - match[2] + 4 * (features.coverage.take(day_terms) - own_coverage)

    if features.by_named_speaker is not None:
        yield "named_speaker", _about_named(features, features.by_named_speaker)
    if np.count_nonzero(by_assistant := features.columns["by_assistant"]):
        yield "assistant_wanted", by_assistant * _assistant_wanted(features, by_assistant)
        yield "by_assistant", by_assistant * features.settled


def _by_day(days: Array, match: Array, terms: Array) -> tuple[Array, Array]:
    """For each candidate, the best match of its day, and all the terms that its day has."""
    # Days become numbers below twice the count. The undated have day 0, and are each alone.
    own = np.arange(len(days), 2 * len(days))
    groups = np.where(days, np.sort(days).searchsorted(days), own)
    best, union = np.full(2 * len(days), -np.inf, match.dtype), np.zeros(2 * len(days), terms.dtype)
    np.maximum.at(best, groups, match)
    np.bitwise_or.at(union, groups, terms)
    return best[groups], union[groups]


def _about_named(features: Features, by_named: Array) -> Array:
    """1 for a memory by or about the person that the query names."""
    subjects = features.columns["subjects"]
    each = [(subjects & bits) == bits for bits in map(name_bits, features.query.speakers)]
    about: Array = reduce(np.logical_or, each)
    if not np.count_nonzero(about.take(features.leaders)):
        return by_named | about
    # Someone speaks of that person, so what that person says of others is the lesser match.
    of_others = (subjects != 0) & ~features.columns["first_person"]
    return np.where(about, 1, by_named * np.where(of_others, 0.5, 1))


def _assistant_wanted(features: Features, by_assistant: Array) -> float:
    """1 if the query asks what the assistant said. Down to -1 if it asks about the user's affairs.

    An assistant's long replies repeat what users tell it of themselves, and so crowd it out. That
    holds only as far as the user's turns are about the user. A developer's are mostly orders, and
    there the assistant's turns hold the facts.
    """
    if "assistant" in features.query.cues:
        return 1
    if "own" not in features.query.cues or by_assistant.all():
        return 0
    return -float(features.columns["first_person"][~by_assistant].mean()) * features.settled
