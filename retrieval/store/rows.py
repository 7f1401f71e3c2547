"""A memory as a row of the table `memories`, and the checksum that shows whether it is sound."""

from collections.abc import Collection, Sequence
from typing import Any

from xxhash import xxh32_digest, xxh32_intdigest

from retrieval.core.memory import Record, Stored
from retrieval.store.schema import TABLES

_OWN = (*Record._fields, *Stored._fields[1:-1])
_BOOKKEEPING = ("revision", "passages", "session_key", "id_key", "supersedes_key")
COLUMNS = (*_OWN, "retired_at", *_BOOKKEEPING, "checksum")
"""The columns that `read` takes and `row_of` gives."""
RETIRED_AT = len(_OWN)

PARTS = ("text", "metadata", "tags", "fields", "links", "bookkeeping")
"""The checksum has four bytes for each, so that damage to one part does not condemn the others.

Format 2 has the first four. The last follows from the others, so it can be made again.
"""
_SIZE = 4
_GIVEN = len(Record._fields)
_PINNED = Record._fields.index("pinned")
_IS_TEXT = [TABLES["memories"].types[name].startswith("TEXT") for name in _OWN]
UNREADABLE = (ValueError, TypeError, AttributeError, OverflowError, RecursionError)
# The years 1 and 9999, in microseconds.
_FIRST_TIME, _LAST_TIME = -62_135_596_800 * 10**6, 253_402_300_799 * 10**6


def name_key(name: str) -> int:
    """What an index holds for an id or a session, as it cannot be relied on to forget a name.

    Different names can have one key, so whoever looks one up must compare the names too.
    """
    return xxh32_intdigest(name.encode(errors="replace"))


def row_of(stored: Stored, retired_at: int | None, revision: int) -> tuple[Any, ...]:
    record, ends = stored.record, stored.passage_ends
    values = [*record, *stored[1:-1], retired_at, revision, ends.count(",") + 1 if ends else 1]
    values[_PINNED] = int(record.pinned)
    names = record.session, record.id, record.supersedes
    values += (None if name is None else name_key(name) for name in names)
    return with_checksum([*values, None], stored.damage)


def with_checksum(row: Sequence[Any], damage: Collection[str] = ()) -> tuple[Any, ...]:
    """A part that is damaged or cannot be read gets a checksum that keeps saying so."""
    digests = zip(PARTS, _digests(_stored(row), row), strict=True)
    kept = (b"" if part in damage else digest for part, digest in digests)
    return *row[:-1], b"".join(digest.ljust(_SIZE, b"\0") for digest in kept)


def read(row: Sequence[Any], format: int) -> Stored:
    """Its `damage` names the PARTS that are not as they were written."""
    stored, checksum = _stored(row), row[-1]
    digests = _digests(stored, row)[: None if format > 2 else 4]
    if b"".join(digests) == checksum:
        return stored
    found = zip(PARTS, digests, strict=False)
    damage = tuple(part for part, digest in found if not _is_in(checksum, part, digest))
    return salvaged(stored, damage) if damage else stored


def holds(part: str, value: Any, checksum: Any) -> bool:
    """Whether `value` is sound, as the `part` of a row with this checksum."""
    return _is_in(checksum, part, _digest(value))


def salvaged(stored: Stored, damage: tuple[str, ...]) -> Stored:
    """With values that a statement can take, so that it can be migrated, replaced or deleted."""
    values = [
        str(value).encode(errors="replace").decode()
        if isinstance(value, str) or (is_text and value is not None)
        else value
        for value, is_text in zip((*stored.record, *stored[1:-1]), _IS_TEXT, strict=True)
    ]
    for at in map(_OWN.index, ("timestamp", "last_accessed")):
        values[at] = values[at] if _is_time(values[at]) else None
    # A row that has lost its slot has no id.
    values[0] = values[0] or f"#{stored.serial}"
    try:
        "".join(_stored(values).record.sources).encode()
    except UNREADABLE:
        values[_OWN.index("derived_from")] = None
    return _stored(values)._replace(damage=damage)


def _stored(row: Sequence[Any]) -> Stored:
    given = (*row[:_PINNED], bool(row[_PINNED]), *row[_PINNED + 1 : _GIVEN])
    # This skips the named tuples' own constructors, which would double the cost of a row.
    return tuple.__new__(Stored, (tuple.__new__(Record, given), *row[_GIVEN:RETIRED_AT], ()))


def _is_time(value: Any) -> bool:
    return value is None or (isinstance(value, int) and _FIRST_TIME <= value <= _LAST_TIME)


def _is_in(checksum: Any, part: str, digest: bytes) -> bool:
    at = PARTS.index(part) * _SIZE
    return bool(digest) and isinstance(checksum, bytes) and checksum[at : at + _SIZE] == digest


def _digests(stored: Stored, row: Sequence[Any]) -> list[bytes]:
    """One for each of PARTS. It is empty if the part cannot be read."""
    record = stored.record
    try:
        fields = _digest(_fields(stored))
    except UNREADABLE:
        fields = b""
    text, metadata, tags = _digest(record.text), _digest(record.metadata), _digest(record.tags)
    links = _digest(f"{stored.serial} {row[RETIRED_AT]}\0{record.supersedes or ''}")
    bookkeeping = _digest(f"{stored.superseded_at} {row[_PINNED]} {[*row[RETIRED_AT + 1 : -1]]}")
    return [text, metadata, tags, fields, links, bookkeeping]


def _fields(stored: Stored) -> str:
    """Counts of access change in place, so no checksum covers them. They must be plausible."""
    record = stored.record
    if not (_is_time(stored.last_accessed) and isinstance(stored.access_count, int)):
        raise ValueError
    # Format 2 has no checksum for it.
    (record.supersedes or "").encode()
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
    try:
        return xxh32_digest(b"" if text is None else text.encode())
    except UNREADABLE:
        return b""
