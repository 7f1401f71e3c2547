"""The tables, for both SQLite and PostgreSQL. docs/storage.md explains them."""

from hashlib import blake2b

from xxhash import xxh32_intdigest

from retrieval.errors import StoreError

FORMAT_VERSION = 3


class Table:
    def __init__(self, columns: str, key: str, private: str = "", is_narrow: bool = True) -> None:
        """Each list of columns is as in SQL, but one without a type is a BIGINT NOT NULL."""
        declared = (column.partition(" ") for column in columns.split(", "))
        self.types = {name: kind or "BIGINT NOT NULL" for name, _, kind in declared}
        self.columns, self.key = list(self.types), key
        self.is_scoped = "scope" in self.types
        self.is_narrow = is_narrow
        """SQLite keeps its rows, less their private columns, in the key's own tree."""
        self.private = private.split(", ") if private else []
        """The columns that erasure must leave no trace of. The first is never NULL.

        They are written by `Connection.insert`, read from `Connection.whole`, and never updated.
        """

    @property
    def definition(self) -> str:
        columns = ", ".join(f"{name} {kind}" for name, kind in self.types.items())
        return f"({columns}, PRIMARY KEY ({self.key}))"


TABLES = {
    "settings": Table("name TEXT NOT NULL, value TEXT NOT NULL", key="name"),
    "embedders": Table(
        "generation, active, name TEXT, dimensions BIGINT, probes BLOB",
        key="generation",
        is_narrow=False,
    ),
    # Every release reads `instance` before anything else of a scope, and each format has had
    # another name for it. So a process of an earlier release fails on a migrated store.
    # Counting an access makes no revision. It raises `accesses` instead.
    "scopes": Table(
        "scope, name TEXT NOT NULL, instance, revision, next_serial, checksum, "
        "accesses BIGINT NOT NULL DEFAULT 0",
        key="scope",
    ),
    "memories": Table(
        "scope, serial, revision, id TEXT NOT NULL, timestamp BIGINT, speaker TEXT, session TEXT, "
        "type TEXT, importance DOUBLE PRECISION, expires_at BIGINT, "
        "supersedes TEXT, superseded_at BIGINT, retired_at BIGINT, "
        "estimated_type TEXT NOT NULL, estimated_importance DOUBLE PRECISION NOT NULL, "
        "access_count BIGINT NOT NULL DEFAULT 0, last_accessed BIGINT, passage_ends TEXT, "
        "derived_from TEXT, passages, session_key BIGINT, id_key, supersedes_key BIGINT, pinned, "
        "checksum BLOB NOT NULL, tags TEXT, metadata TEXT, text TEXT NOT NULL",
        key="scope, serial",
        # The text is last, so that reading the others never walks its overflow pages.
        private="checksum, id, supersedes, speaker, session, tags, metadata, derived_from, "
        "passage_ends, text",
        # Kept in the key's tree, its rows would look cheaper to scan than to find by an index.
        is_narrow=False,
    ),
    "vectors": Table(
        "scope, serial, generation, data BLOB NOT NULL",
        key="scope, serial, generation",
        private="data",
    ),
    "tokens": Table(
        "scope, serial, generation, passage, data BLOB NOT NULL",
        key="scope, serial, generation, passage",
        private="data",
    ),
    # A memory's serial, and the key of an id that it is derived from.
    "derivations": Table("scope, serial, source", key="scope, serial, source"),
    "deletions": Table("scope, revision, serial", key="scope, revision, serial"),
    "snapshots": Table(
        "scope, block, stamp TEXT NOT NULL, revision, through, checksum, data BLOB NOT NULL",
        key="scope, block",
        private="data",
    ),
    "items": Table(
        "scope, serial, source, mark, previous BIGINT, name BIGINT, time, fields BIGINT, "
        "session BIGINT, role, place, is_current, state, checksum",
        key="scope, serial, source",
        is_narrow=False,
    ),
    "files": Table("scope, source, path TEXT NOT NULL", key="scope, source", private="path"),
    # The memories that a conversation has had in its prompts, as they read now.
    "given": Table("scope, serial, session", key="scope, serial, session"),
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
