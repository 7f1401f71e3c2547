"""The tables, which are the same in SQLite and PostgreSQL. docs/storage.md explains them."""

from hashlib import blake2b
from typing import NamedTuple

from retrieval.errors import StoreError

FORMAT_VERSION = 1


class Table(NamedTuple):
    types: dict[str, str]
    key: str
    is_narrow: bool = False
    """Its rows are small enough to be kept in the key's own tree."""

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
    "settings": Table({"name": _TEXT, "value": _TEXT}, "name", is_narrow=True),
    "embedders": Table(
        {
            "generation": _NUMBER,
            "active": _NUMBER,
            "name": "TEXT",
            "dimensions": "BIGINT",
            "probes": "BLOB",
        },
        "generation",
    ),
    "scopes": Table(
        {
            "scope": _NUMBER,
            "name": _TEXT,
            "life": _NUMBER,
            "revision": _NUMBER,
            "next_serial": _NUMBER,
        },
        "scope",
        is_narrow=True,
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
            "pinned": _NUMBER,
            "tags": "TEXT",
            "metadata": "TEXT",
            # Last, so that reading the other columns never walks its overflow pages.
            "text": _TEXT,
        },
        "scope, serial",
    ),
    "vectors": Table(
        {"scope": _NUMBER, "serial": _NUMBER, "generation": _NUMBER, "data": _BYTES},
        "scope, serial, generation",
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
    ),
    # A serial and an id: two long ids would not fit in a key of PostgreSQL's.
    "derivations": Table(
        {"scope": _NUMBER, "serial": _NUMBER, "source": _TEXT},
        "scope, serial, source",
        is_narrow=True,
    ),
    "deletions": Table(
        {"scope": _NUMBER, "revision": _NUMBER, "serial": _NUMBER},
        "scope, revision, serial",
        is_narrow=True,
    ),
    "snapshots": Table(
        {
            "scope": _NUMBER,
            "block": _NUMBER,
            "stamp": _TEXT,
            "revision": _NUMBER,
            "through": _NUMBER,
            "data": _BYTES,
        },
        "scope, block",
    ),
}

INDEXES = (
    "CREATE UNIQUE INDEX memories_by_id ON memories (scope, id)",
    "CREATE INDEX memories_by_revision ON memories (scope, revision)",
    "CREATE INDEX successors ON memories (scope, supersedes) WHERE supersedes IS NOT NULL",
    "CREATE INDEX pins ON memories (scope, pinned, serial) WHERE pinned = 1",
    "CREATE INDEX derivations_by_source ON derivations (scope, source)",
)


def scope_key(name: str) -> int:
    """Never 0. It follows from the name, so all of a scope's rows are found on one shard."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), signed=True) or 1


def check_version(version: int, label: str) -> None:
    if version != FORMAT_VERSION:
        raise StoreError(
            f"{label} has format {version}, but this memsift reads format {FORMAT_VERSION}. "
            "Upgrade memsift to open it."
        )
