"""The tables of the SQLite store. docs/storage.md explains them."""

APPLICATION_ID = int.from_bytes(b"sift")
FORMAT_VERSION = 1

TABLES = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    """CREATE TABLE embedders (
        generation INTEGER PRIMARY KEY,
        active INTEGER NOT NULL,
        name TEXT,
        dimensions INTEGER,
        probes BLOB
    )""",
    # AUTOINCREMENT never reuses a key, so a scope made again matches no stale index.
    """CREATE TABLE scopes (
        scope INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE,
        revision INTEGER NOT NULL,
        next_serial INTEGER NOT NULL
    )""",
    # The text is last, so that reading the other columns never walks its overflow pages.
    """CREATE TABLE memories (
        scope INTEGER NOT NULL,
        serial INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        id TEXT NOT NULL,
        timestamp INTEGER,
        speaker TEXT,
        session TEXT,
        type TEXT,
        importance REAL,
        expires_at INTEGER,
        supersedes TEXT,
        superseded_at INTEGER,
        retired_at INTEGER,
        estimated_type TEXT NOT NULL,
        estimated_importance REAL NOT NULL,
        access_count INTEGER NOT NULL DEFAULT 0,
        last_accessed INTEGER,
        passage_ends TEXT,
        derived_from TEXT,
        metadata TEXT,
        text TEXT NOT NULL
    )""",
    "CREATE UNIQUE INDEX memories_by_serial ON memories (scope, serial)",
    "CREATE UNIQUE INDEX memories_by_id ON memories (scope, id)",
    "CREATE INDEX memories_by_revision ON memories (scope, revision)",
    "CREATE INDEX successors ON memories (scope, supersedes) WHERE supersedes IS NOT NULL",
    """CREATE TABLE vectors (
        scope INTEGER NOT NULL,
        serial INTEGER NOT NULL,
        generation INTEGER NOT NULL,
        data BLOB NOT NULL
    )""",
    "CREATE UNIQUE INDEX vectors_by_serial ON vectors (scope, serial, generation)",
    """CREATE TABLE snapshots (
        scope INTEGER NOT NULL,
        block INTEGER NOT NULL,
        stamp TEXT NOT NULL,
        revision INTEGER NOT NULL,
        through INTEGER NOT NULL,
        data BLOB NOT NULL
    )""",
    "CREATE UNIQUE INDEX snapshots_by_block ON snapshots (scope, block)",
    """CREATE TABLE derivations (
        scope INTEGER NOT NULL,
        source TEXT NOT NULL,
        derived TEXT NOT NULL,
        PRIMARY KEY (scope, source, derived)
    ) WITHOUT ROWID""",
    "CREATE INDEX derivations_by_derived ON derivations (scope, derived)",
    """CREATE TABLE deletions (
        scope INTEGER NOT NULL,
        revision INTEGER NOT NULL,
        serial INTEGER NOT NULL,
        PRIMARY KEY (scope, revision, serial)
    ) WITHOUT ROWID""",
)
