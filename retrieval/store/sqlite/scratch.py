"""Counts and a queue in a temporary file, so that an import's memory stays flat."""

import json
import sqlite3
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from retrieval.errors import StoreError


class Scratch:
    def __init__(self) -> None:
        # An empty name is a private file that SQLite removes, even after a crash.
        self._db = sqlite3.connect("")
        self._db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000;"
            "CREATE TABLE seen (key BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID;"
            "CREATE TABLE queue (item TEXT);"
        )

    def count(self, *names: str) -> int:
        """How often these names have been counted, this time included."""
        key = blake2b("\0".join(names).encode(), digest_size=12).digest()
        self._run(
            "INSERT INTO seen VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET times = times + 1", key
        )
        return int(self._run("SELECT times FROM seen WHERE key = ?", key).fetchone()[0])

    def put(self, item: Any) -> None:
        self._run("INSERT INTO queue VALUES (?)", json.dumps(item))

    def queued(self) -> Iterator[Any]:
        return (json.loads(item) for (item,) in self._run("SELECT item FROM queue"))

    def close(self) -> None:
        self._db.close()

    def _run(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        try:
            return self._db.execute(sql, parameters)
        except sqlite3.Error as error:
            raise StoreError(
                f"A temporary file cannot be written ({error}); see TMPDIR."
            ) from error
