"""What a candidate's surroundings and its speaker say for it."""

import numpy as np

from retrieval.arrays import Array
from retrieval.rank.features import Features, Signals


def signals(features: Features) -> Signals:
    yield from _turns(features)
    yield from _day(features)
    yield from _speaker(features)


def _turns(features: Features) -> Signals:
    answers = features.answers
    yield "nearby_keywords", features.coverage.take(np.bitwise_or.reduce(features.terms))
    yield "answers_keywords", answers * np.maximum(features.keywords[0] - features.keywords[1], 0)
    if features.meaning is not None:
        yield "nearby_meaning", features.meaning.max(axis=0)
        yield "answers_meaning", answers * np.maximum(features.meaning[1] - features.meaning[2], 0)
    yield "opens_session", features.opens_session * features.settled


def _day(features: Features) -> Signals:
    """What is said on one day tends to be about the same things, in one session or in many."""
    days = features.columns["day"]
    last = int(days.max())
    # Counted back from the last, with 0 for the undated.
    days = (last + 1 - days) * features.dated
    count = int(days.max()) + 1
    yield "same_day_match", _pooled(np.maximum, days, count, features.match + 1)
    terms = _pooled(np.bitwise_or, days, count, features.terms[2])
    yield "same_day_keywords", features.coverage.take(terms)


def _pooled(combine: np.ufunc, groups: Array, count: int, values: Array) -> Array:
    """For each candidate, the values of its whole group combined. No value may be negative.

    Group 0 means no group, and a candidate in it keeps its own value.
    """
    totals = np.zeros(count, values.dtype)
    combine.at(totals, groups, values)
    totals[0] = 0
    pooled: Array = combine(totals.take(groups), values)
    return pooled


def _speaker(features: Features) -> Signals:
    if (named := features.by_named_speaker) is not None:
        yield "named_speaker", named
        yield "named_speaker_on_self", named & features.columns["first_person"]
    if (by_assistant := features.by_assistant) is not None:
        if "assistant" in features.query.cues:
            yield "assistant_asked", by_assistant
        else:
            yield "assistant_unasked", by_assistant * features.settled
