"""What a candidate's surroundings and its speaker say for it."""

import numpy as np

from retrieval.index.arrays import Array
from retrieval.index.coded import MISSING
from retrieval.rank.signals.pool import Pool, Signals


def signals(pool: Pool) -> Signals:
    yield from _turns(pool)
    yield from _day(pool)
    yield from _speaker(pool)


def _turns(pool: Pool) -> Signals:
    evidence = pool.evidence
    answers = evidence.index.rows["asks"].take(pool.window[1])
    yield "nearby_keywords", evidence.keywords.coverage(np.bitwise_or.reduce(pool.terms))
    yield "answers_keywords", answers * np.maximum(pool.keywords[0] - pool.keywords[1], 0)
    if pool.meaning is not None:
        yield "nearby_meaning", pool.meaning.max(axis=0)
        yield "answers_meaning", answers * np.maximum(pool.meaning[1] - pool.meaning[2], 0)
    opens = (pool.column("previous") == pool.rows) & (pool.window[3] != pool.rows)
    yield "opens_session", opens * pool.settled


def _day(pool: Pool) -> Signals:
    """What is said on one day tends to be about the same things, in one session or in many."""
    days = pool.column("day")
    last = int(days.max())
    # Counted back from the last, with MISSING for the undated.
    days = (last + 1 - days) * pool.dated
    count = int(days.max()) + 1
    yield "same_day_match", _pooled(np.maximum, days, count, pool.match + 1)
    terms = _pooled(np.bitwise_or, days, count, pool.terms[2])
    yield "same_day_keywords", pool.evidence.keywords.coverage(terms)


def _pooled(combine: np.ufunc, groups: Array, count: int, values: Array) -> Array:
    """Each candidate's group's values, none negative, combined. One in no group keeps its own."""
    totals = np.zeros(count, values.dtype)
    combine.at(totals, groups, values)
    totals[MISSING] = 0
    pooled: Array = combine(totals.take(groups), values)
    return pooled


def _speaker(pool: Pool) -> Signals:
    index, query = pool.evidence.index, pool.query
    speakers = index.speaker.codes.take(pool.rows)
    if query.speakers:
        named = _one_of(speakers, query.speakers)
        yield "named_speaker", named
        yield "named_speaker_on_self", named & pool.column("first_person")
    if index.cast.assistants:
        by_assistant = _one_of(speakers, frozenset(index.cast.assistants))
        if "assistant" in query.cues:
            yield "assistant_asked", by_assistant
        elif "shared" in query.cues:
            yield "assistant_shared", by_assistant
        else:
            yield "assistant_unasked", by_assistant * pool.settled


def _one_of(codes: Array, wanted: frozenset[int]) -> Array:
    first, *others = wanted
    found: Array = codes == first
    for code in others:
        found |= codes == code
    return found
