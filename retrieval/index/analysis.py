"""From a stored memory to what the indexes hold about it."""

from datetime import datetime, tzinfo
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from retrieval.core.instants import BEGINNING, DAY, NEVER, from_datetime, to_datetime
from retrieval.core.memory import MEMORY_TYPES, Stored
from retrieval.text.dates import find_times
from retrieval.text.passages import with_speaker
from retrieval.text.sameness import wording_hash
from retrieval.text.speakers import is_assistant, subject_bits
from retrieval.text.tense import tense_around
from retrieval.text.terms import terms
from retrieval.text.traits import READ_CHARACTERS, Traits, read_traits

ANALYSIS_VERSION = 4
"""Raise it with any change to what a text or memory yields, so that no old snapshot is read."""

COLUMNS: dict[str, Any] = {
    "serial": np.int64,
    # An unknown timestamp is BEGINNING, so it sorts first and no `as_of` hides it.
    "timestamp": np.int64,
    "expires_at": np.int64,
    "superseded_at": np.int64,
    # The period that the text speaks of ("last week"); empty if none.
    "about_start": np.int64,
    "about_end": np.int64,
    # The ordinal of its date in the store's zone; 0 if unknown.
    "day": np.int32,
    "passages": np.int32,
    "length": np.float32,
    # Given if there is one, else estimated.
    "importance": np.float32,
    "type": np.int8,
    "type_given": bool,
    # A hash of its speaker, to tell where the speaker changes.
    "speaker_hash": np.uint16,
    "by_assistant": bool,
    # A hash of its session and day, to tell what was said in one sitting; 0 without a session.
    "sitting": np.uint16,
    # Equal for copies, as `wording_hash` gives it.
    "wording": np.int64,
    # Whom the text speaks of, as `subject_bits` gives it.
    "subjects": np.int64,
    # A hash of its id, by which a large scope draws its sample.
    "id_hash": np.uint16,
    **dict.fromkeys(Traits._fields, bool),
}
_LONGEST_ABOUT = 370 * DAY
_LONG_AGO_DAYS = 240


def passage_terms(stored: Stored) -> list[list[str]]:
    text, speaker = stored.record.text, stored.record.speaker
    found = [terms(with_speaker(text[start:end], speaker)) for start, end in stored.spans]
    found[0] += (term for tag in stored.record.tag_list for term in terms(tag))
    return found


def column_values(stored: Stored, passages: list[list[str]], zone: tzinfo) -> tuple[Any, ...]:
    """The memory's value for each of COLUMNS."""
    record = stored.record
    timestamp, about, day = BEGINNING, (NEVER, NEVER), 0
    if record.timestamp is not None:
        timestamp, written = record.timestamp, to_datetime(record.timestamp, zone)
        about, day = _about(record.text, written) or about, written.toordinal()
    return (
        stored.serial,
        timestamp,
        NEVER if record.expires_at is None else record.expires_at,
        NEVER if stored.superseded_at is None else stored.superseded_at,
        *about,
        day,
        len(passages),
        sum(map(len, passages)),
        stored.estimated_importance if record.importance is None else record.importance,
        MEMORY_TYPES.index(record.type or stored.estimated_type),
        record.type is not None,
        xxh3_64_intdigest((record.speaker or "").encode()) & 0xFFFF,
        is_assistant(record.speaker),
        1 + xxh3_64_intdigest(record.session.encode(), day) % 0xFFFF if record.session else 0,
        wording_hash(record.text, record.speaker),
        subject_bits(record.text[:READ_CHARACTERS]),
        xxh3_64_intdigest(record.id.encode()) & 0xFFFF,
        *read_traits(record.text),
    )


def _about(text: str, written: datetime) -> tuple[int, int] | None:
    """The first period in the text that is not simply the time of writing."""
    local = written.replace(tzinfo=None)
    for at, to, period in find_times(text[:READ_CHARACTERS], local):
        tense = tense_around(text, at, to)
        # Where no verb tells, "on 5 March", written in February, is the coming one.
        is_long_ago = (local - period.end).days > _LONG_AGO_DAYS
        if tense == "ahead" or (
            tense is None and (is_long_ago or period.weekless or period.monthless)
        ):
            period = period.coming(local)
        start, end = (from_datetime(edge.replace(tzinfo=written.tzinfo)) for edge in period[:2])
        if 0 < end - start <= _LONGEST_ABOUT and not period.start <= local < period.end:
            return start, end
    return None
