"""The tables, for both SQLite and PostgreSQL. docs/storage.md explains them."""

from hashlib import blake2b
from typing import NamedTuple

from xxhash import xxh32_intdigest

from retrieval.errors import StoreError

FORMAT_VERSION = 3


class Table(NamedTuple):
    types: dict[str, str]
    key: str
    is_narrow: bool = True
    """SQLite keeps its rows, less their private columns, in the key's own tree."""
    private: tuple[str, ...] = ()
    """The columns that erasure must leave no trace of. The first is never NULL.

    They are written by `Connection.insert`, read from `Connection.whole`, and never updated.
    """

    @property
    def columns(self) -> list[str]:
        return list(self.types)

    @property
    def is_scoped(self) -> bool:
        return "scope" in self.types

    @property
    def definition(self) -> str:
        columns = ", ".join(f"{name} {kind}" for name, kind in self.types.items())
        return f"({columns}, PRIMARY KEY ({self.key}))"


_NUMBER, _TEXT, _BYTES = "BIGINT NOT NULL", "TEXT NOT NULL", "BLOB NOT NULL"

TABLES = {
    "settings": Table({"name": _TEXT, "value": _TEXT}, "name"),
    "embedders": Table(
        {
            "generation": _NUMBER,
            "active": _NUMBER,
            "name": "TEXT",
            "dimensions": "BIGINT",
            "probes": "BLOB",
        },
        "generation",
        is_narrow=False,
    ),
    "scopes": Table(
        {
            "scope": _NUMBER,
            "name": _TEXT,
            # Every release reads this before anything else of a scope, and each format has had
            # another name for it. So a process of an earlier release fails on a migrated store.
            "instance": _NUMBER,
            "revision": _NUMBER,
            "next_serial": _NUMBER,
            "checksum": _NUMBER,
            # Counting an access makes no revision. It raises this instead.
            "accesses": f"{_NUMBER} DEFAULT 0",
        },
        "scope",
    ),
    "memories": Table(
        {
            "scope": _NUMBER,
            "serial": _NUMBER,
            "revision": _NUMBER,
            "id": _TEXT,
            "timestamp": "BIGINT",
            "speaker": "TEXT",
            "session": "TEXT",
            "type": "TEXT",
            "importance": "DOUBLE PRECISION",
            "expires_at": "BIGINT",
            "supersedes": "TEXT",
            "superseded_at": "BIGINT",
            "retired_at": "BIGINT",
            "estimated_type": _TEXT,
            "estimated_importance": "DOUBLE PRECISION NOT NULL",
            "access_count": f"{_NUMBER} DEFAULT 0",
            "last_accessed": "BIGINT",
            "passage_ends": "TEXT",
            "derived_from": "TEXT",
            "passages": _NUMBER,
            "session_key": "BIGINT",
            "id_key": _NUMBER,
            "supersedes_key": "BIGINT",
            "pinned": _NUMBER,
            "checksum": _BYTES,
            "tags": "TEXT",
            "metadata": "TEXT",
            "text": _TEXT,
        },
        "scope, serial",
        # Kept in the key's tree, its rows would look cheaper to scan than to find by an index.
        is_narrow=False,
        # The text is last, so that reading the others never walks its overflow pages.
        private=(
            "checksum",
            "id",
            "supersedes",
            "speaker",
            "session",
            "tags",
            "metadata",
            "derived_from",
            "passage_ends",
            "text",
        ),
    ),
    "vectors": Table(
        {"scope": _NUMBER, "serial": _NUMBER, "generation": _NUMBER, "data": _BYTES},
        "scope, serial, generation",
        private=("data",),
    ),
    "tokens": Table(
        {
            "scope": _NUMBER,
            "serial": _NUMBER,
            "generation": _NUMBER,
            "passage": _NUMBER,
            "data": _BYTES,
        },
        "scope, serial, generation, passage",
        private=("data",),
    ),
    # A memory's serial, and the key of an id that it is derived from.
    "derivations": Table(
        {"scope": _NUMBER, "serial": _NUMBER, "source": _NUMBER},
        "scope, serial, source",
    ),
    "deletions": Table(
        {"scope": _NUMBER, "revision": _NUMBER, "serial": _NUMBER},
        "scope, revision, serial",
    ),
    "snapshots": Table(
        {
            "scope": _NUMBER,
            "block": _NUMBER,
            "stamp": _TEXT,
            "revision": _NUMBER,
            "through": _NUMBER,
            "checksum": _NUMBER,
            "data": _BYTES,
        },
        "scope, block",
        private=("data",),
    ),
    "items": Table(
        {
            "scope": _NUMBER,
            "serial": _NUMBER,
            "source": _NUMBER,
            "mark": _NUMBER,
            "previous": "BIGINT",
            "name": "BIGINT",
            "time": _NUMBER,
            "fields": "BIGINT",
            "session": "BIGINT",
            "role": _NUMBER,
            "place": _NUMBER,
            "is_current": _NUMBER,
            "state": _NUMBER,
            "checksum": _NUMBER,
        },
        "scope, serial, source",
        is_narrow=False,
    ),
    "files": Table(
        {"scope": _NUMBER, "source": _NUMBER, "path": _TEXT}, "scope, source", private=("path",)
    ),
    # The memories that a conversation has had in its prompts, as they read now.
    "given": Table(
        {"scope": _NUMBER, "serial": _NUMBER, "session": _NUMBER}, "scope, serial, session"
    ),
}

_INDEXES = {
    "scopes_by_name": "scopes (name COLLATE {byte_order})",
    "memories_by_id": "memories (scope, id_key)",
    "memories_by_revision": "memories (scope, revision)",
    "successors": "memories (scope, supersedes_key) WHERE supersedes_key IS NOT NULL",
    "pins": "memories (scope, pinned) WHERE pinned = 1",
    "sessions": "memories (scope, session_key, serial) WHERE session_key IS NOT NULL",
    "derivations_by_source": "derivations (scope, source)",
    "items_by_source": "items (scope, source, state)",
    "items_by_name": "items (scope, name) WHERE name IS NOT NULL",
    "items_by_mark": "items (scope, mark, time) WHERE name IS NULL",
    "turns": "items (scope, session, place, serial, source) WHERE session IS NOT NULL",
    "given_by_session": "given (scope, session)",
}
INDEXES = [f"CREATE INDEX IF NOT EXISTS {name} ON {what}" for name, what in _INDEXES.items()]

_IN_FORMAT_2 = {
    "instance": "incarnation",
    "id_key": "id",
    "supersedes_key": "supersedes",
    "scopes.checksum": "NULL",
    "accesses": "NULL",
    "snapshots.checksum": "NULL",
}


def column_in(format: int, name: str) -> str:
    """What to select for a column, in a store of this format."""
    return _IN_FORMAT_2.get(name, name) if format == 2 else name


def checksum_of(*values: object) -> int:
    """For the short rows by which memories are found, and which no checksum of theirs covers."""
    return xxh32_intdigest(" ".join(map(str, values)).encode(errors="replace"))


def scope_key(name: str) -> int:
    """Never 0. It follows from the name, so all of a scope's rows are found on one shard."""
    digest = blake2b(name.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) or 1


def check_version(version: int, label: str) -> int:
    if version not in range(1, FORMAT_VERSION + 1):
        raise StoreError(
            f"{label} has format {version}, but this memsift reads formats 1 to {FORMAT_VERSION}. "
            "Upgrade memsift to open it."
        )
    return version
