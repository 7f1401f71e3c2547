"""From a stored memory to what the indexes hold about it."""

from datetime import tzinfo
from typing import Any

import numpy as np

from retrieval.instants import BEGINNING, DAY, NEVER, from_datetime, to_datetime
from retrieval.memory import MEMORY_TYPES, Record, Stored
from retrieval.text.dates import find_times
from retrieval.text.passages import with_speaker
from retrieval.text.terms import terms
from retrieval.text.traits import READ_CHARACTERS, read_traits

ANALYSED_COLUMNS: dict[str, Any] = {
    "serial": np.int64,
    # An unknown timestamp is BEGINNING, so it sorts first and no `as_of` hides it.
    "timestamp": np.int64,
    "expires_at": np.int64,
    "superseded_at": np.int64,
    # The period that the text speaks of ("last week"); empty if none.
    "about_start": np.int64,
    "about_end": np.int64,
    # Given if there is one, else estimated.
    "type": np.int8,
    "type_given": bool,
    "importance": np.float32,
    # The fields of Traits, in their order.
    "words": np.int32,
    "first_person": bool,
    "asks": bool,
    "has_time": bool,
    "has_number": bool,
    "has_name": bool,
    "has_preference": bool,
}
_LONGEST_ABOUT = 370 * DAY


def passage_terms(stored: Stored) -> list[list[str]]:
    text, speaker = stored.record.text, stored.record.speaker
    return [terms(with_speaker(text[start:end], speaker)) for start, end in stored.spans]


def column_values(stored: Stored, zone: tzinfo) -> tuple[Any, ...]:
    """The memory's value for each of ANALYSED_COLUMNS."""
    record = stored.record
    return (
        stored.serial,
        BEGINNING if record.timestamp is None else record.timestamp,
        NEVER if record.expires_at is None else record.expires_at,
        NEVER if stored.superseded_at is None else stored.superseded_at,
        *_about(record, zone),
        MEMORY_TYPES.index(record.type or stored.estimated_type),
        record.type is not None,
        stored.estimated_importance if record.importance is None else record.importance,
        *read_traits(record.text),
    )


def local_day(record: Record, zone: tzinfo) -> int | None:
    return None if record.timestamp is None else to_datetime(record.timestamp, zone).toordinal()


def _about(record: Record, zone: tzinfo) -> tuple[int, int]:
    """The first period in the text that is not simply the time of writing."""
    if record.timestamp is not None:
        written = to_datetime(record.timestamp, zone).replace(tzinfo=None)
        for _, _, period in find_times(record.text[:READ_CHARACTERS], written):
            # "On 5 March", written in February, is the coming one.
            if period.yearless and (written - period.end).days > 240:
                period = period.in_year(period.start.year + 1)
            start, end = (from_datetime(edge.replace(tzinfo=zone)) for edge in period[:2])
            if 0 < end - start <= _LONGEST_ABOUT and not start <= record.timestamp < end:
                return start, end
    return NEVER, NEVER
