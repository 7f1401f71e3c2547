"""A memory as a row of the table `memories`, and the checksum that shows whether it is sound."""

import json
from collections.abc import Sequence
from typing import Any

from xxhash import xxh32_digest, xxh32_intdigest

from retrieval.memory import Record, Stored

COLUMNS = (*Record._fields, *Stored._fields[1:-1], "checksum")
"""The columns that `read` takes."""
WRITTEN = (*COLUMNS, "passages", "session_key")
"""The columns that `row_of` gives."""

PARTS = ("text", "metadata", "tags", "fields")
"""The checksum has four bytes for each, so that damage to one part does not condemn the others."""
_SIZE = 4
_GIVEN = len(Record._fields)
_PINNED = Record._fields.index("pinned")
_UNREADABLE = (ValueError, TypeError, AttributeError, OverflowError, RecursionError)
# The years 1 and 9999, in microseconds.
_FIRST_TIME, _LAST_TIME = -62_135_596_800 * 10**6, 253_402_300_799 * 10**6


def session_key(session: str) -> int:
    """What the index of sessions holds, because an index cannot be relied on to forget a name."""
    return xxh32_intdigest(session.encode(errors="replace"))


def row_of(stored: Stored) -> tuple[Any, ...]:
    """The values of WRITTEN. A part that is damaged gets a checksum that keeps saying so."""
    record, ends = stored.record, stored.passage_ends
    values = [*record, *stored[1:-1]]
    values[_PINNED] = int(record.pinned)
    if stored.damage:
        checksum = b"".join(
            bytes(_SIZE) if part in stored.damage else _digest(_part(stored, part))
            for part in PARTS
        )
    else:
        checksum = _checksum(stored)
    passages = ends.count(",") + 1 if isinstance(ends, str) else 1
    key = session_key(record.session) if isinstance(record.session, str) else None
    return (*values, checksum, passages, key)


def read(row: Sequence[Any], format: int) -> Stored:
    """From the values of COLUMNS. Its `damage` names the PARTS that are not as they were written.

    Format 1 has no checksums, so there a part is damaged only if it cannot be read at all.
    """
    given = (*row[:_PINNED], bool(row[_PINNED]), *row[_PINNED + 1 : _GIVEN])
    # This skips the named tuples' own constructors, which would double the cost of a row.
    record = tuple.__new__(Record, given)
    stored, checksum = tuple.__new__(Stored, (record, *row[_GIVEN:-1], ())), row[-1]
    try:
        if format > 1 and _checksum(stored) == checksum:
            return stored
    except _UNREADABLE:
        pass
    damage = tuple(part for part in PARTS if not _is_sound(stored, part, checksum, format))
    return _salvaged(stored, damage) if damage else stored


def holds(part: str, value: Any, checksum: Any, format: int) -> bool:
    """Whether `value` is sound, as the `part` of a row with this checksum."""
    try:
        digest, at = _digest(value), PARTS.index(part) * _SIZE
        if format > 1:
            return bool(digest == checksum[at : at + _SIZE])
        return part != "metadata" or isinstance(json.loads(value or "{}"), dict)
    except _UNREADABLE:
        return False


def _salvaged(stored: Stored, damage: tuple[str, ...]) -> Stored:
    """With values that a statement can take, so that it can be migrated, replaced or deleted."""
    record = Record._make(map(_writable, stored.record))
    if not _is_time(record.timestamp):
        record = record._replace(timestamp=None)
    salvaged = Stored._make([record, *map(_writable, stored[1:-1]), damage])
    return salvaged if _is_time(stored.last_accessed) else salvaged._replace(last_accessed=None)


def _writable(value: Any) -> Any:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _is_time(value: Any) -> bool:
    return value is None or (isinstance(value, int) and _FIRST_TIME <= value <= _LAST_TIME)


def _is_sound(stored: Stored, part: str, checksum: Any, format: int) -> bool:
    try:
        if part == "fields":
            # This raises if a field cannot be read as what it stands for.
            stored._replace(record=stored.record._replace(metadata=None, tags=None)).to_memory("")
            if not stored.spans:
                return False
        return holds(part, _part(stored, part), checksum, format)
    except _UNREADABLE:
        return False


def _checksum(stored: Stored) -> bytes:
    record = stored.record
    parts = record.text, record.metadata, record.tags, _fields(stored)
    return b"".join([xxh32_digest(b"" if part is None else part.encode()) for part in parts])


def _part(stored: Stored, part: str) -> Any:
    return _fields(stored) if part == "fields" else getattr(stored.record, part)


def _fields(stored: Stored) -> str:
    """All else that is written once. Links of supersession and counts of access change in place.

    No checksum can cover those, so this raises if they are not even plausible.
    """
    record = stored.record
    if record.supersedes is not None:
        record.supersedes.encode()
    if not (_is_time(stored.last_accessed) and isinstance(stored.access_count, int)):
        raise ValueError
    # Adding 0.0 turns -0.0 into 0.0, as SQLite does.
    importance = None if record.importance is None else record.importance + 0.0
    return "\0".join(
        (
            record.id,
            record.speaker or "",
            record.session or "",
            record.type or "",
            record.derived_from or "",
            stored.passage_ends or "",
            stored.estimated_type,
            f"{record.timestamp} {record.expires_at} {importance} {record.pinned:d} "
            f"{stored.estimated_importance:.4f}",
        )
    )


def _digest(text: str | None) -> bytes:
    return xxh32_digest(b"" if text is None else text.encode())
