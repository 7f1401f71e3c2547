"""A memory, as callers see it and as the store keeps it."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from retrieval.core.instants import BEGINNING, to_datetime

MemoryType = Literal["episodic", "semantic", "procedural", "unknown"]
MEMORY_TYPES: tuple[MemoryType, ...] = get_args(MemoryType)
T = TypeVar("T")
Identity = Literal["unique", "local", "table", "note", "words"]
"""What an imported item's id is worth.

unique: it names the same item in any file, as the ids of a chat app do.
local: it holds within its file. Another file's item of that id is another item.
table: the same, but the id must be kept, so a clash is refused.
note: the item is its whole file, and is local too.
words: it has no id of its own, and is known by what it says.
"""

_read_json = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class Memory:
    """One thing to remember. Only `text` is required.

    Times come back as aware datetimes in UTC; a `timestamp` of None is unknown. The last four
    fields are filled in by memsift, and ignored when a Memory is added.

    `tags` count as keywords and can be filtered. A `pinned` memory is a standing fact, which
    `context` puts first on every turn.
    """

    text: str
    _: KW_ONLY
    id: str | None = None
    scope: str | None = None
    timestamp: datetime | None = None
    speaker: str | None = None
    session: str | None = None
    type: MemoryType | None = None
    importance: float | None = None
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    expires_at: datetime | None = None
    supersedes: str | None = None
    derived_from: Sequence[str] = ()
    tags: Sequence[str] = ()
    pinned: bool = False
    estimated_type: MemoryType | None = None
    estimated_importance: float | None = None
    access_count: int = 0
    last_accessed: datetime | None = None


class Record(NamedTuple):
    """The validated values that a caller gave: times in microseconds, collections as JSON."""

    id: str
    text: str
    timestamp: int | None = None
    speaker: str | None = None
    session: str | None = None
    type: MemoryType | None = None
    importance: float | None = None
    metadata: str | None = None
    expires_at: int | None = None
    supersedes: str | None = None
    derived_from: str | None = None
    tags: str | None = None
    pinned: bool = False

    @property
    def wording(self) -> tuple[str, str | None]:
        """All that its vectors depend on."""
        return self.text, self.speaker

    @property
    def time(self) -> int:
        """Its timestamp, or a time before all others if it has none."""
        return BEGINNING if self.timestamp is None else self.timestamp

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(json.loads(self.derived_from)) if self.derived_from else ()

    @property
    def tag_list(self) -> tuple[str, ...]:
        return tuple(_read_json(self.tags)[0]) if self.tags else ()


def as_json(value: object) -> str | None:
    """A collection as a Record holds it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) if value else None


class History(NamedTuple):
    """What happened to a memory that its own fields do not show, for an export to carry."""

    superseded_at: int | None
    """By a memory that has since been deleted."""
    access_count: int
    last_accessed: int | None


class Stored(NamedTuple):
    """A record with what the store knows about it."""

    record: Record
    serial: int
    """Its place in the scope's insertion order. Never reused."""
    superseded_at: int | None
    passage_ends: str | None
    estimated_type: MemoryType
    estimated_importance: float
    access_count: int
    last_accessed: int | None
    damage: tuple[str, ...] = ()
    """The parts that are not as they were written. Only a caller that asks for such gets one."""

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Where each passage starts and ends in the text."""
        ends = json.loads(self.passage_ends) if self.passage_ends else [len(self.record.text)]
        return list(pairwise([0, *ends]))

    def to_memory(self, scope: str) -> Memory:
        record, last_accessed = self.record, self.last_accessed
        timestamp, expires_at = record.timestamp, record.expires_at
        values = {
            "text": record.text,
            "id": record.id,
            "scope": scope,
            "timestamp": None if timestamp is None else to_datetime(timestamp),
            "speaker": record.speaker,
            "session": record.session,
            "type": record.type,
            "importance": record.importance,
            "metadata": _read_json(record.metadata)[0] if record.metadata else {},
            "expires_at": None if expires_at is None else to_datetime(expires_at),
            "supersedes": record.supersedes,
            "derived_from": record.sources,
            "tags": record.tag_list,
            "pinned": record.pinned,
            "estimated_type": self.estimated_type,
            "estimated_importance": self.estimated_importance,
            "access_count": self.access_count,
            "last_accessed": None if last_accessed is None else to_datetime(last_accessed),
        }
        return with_fields(Memory, values)


def with_fields(kind: type[T], values: dict[str, Any]) -> T:
    """A frozen dataclass from all of its fields. Its __init__ would cost a tenth of a search."""
    made = object.__new__(kind)
    object.__setattr__(made, "__dict__", values)
    return made
