"""A scratch file of vectors by key, for evaluations. Not part of any store."""

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store.sqlite.connection import SqliteConnection


class VectorFile:
    def __init__(self, path: Path | None) -> None:
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path or ":memory:", timeout=60, factory=SqliteConnection)
            tables = self._db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            if {name for (name,) in tables} - {"vectors"}:
                raise StoreError(f"{path} is another database, not a vector cache.")
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)"
            )
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"{path} cannot be used as a vector cache: {error}.") from error

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        sql = "SELECT key, vector FROM vectors WHERE key IN (...)"
        return dict(self._db.select_in(sql, [], keys))

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", vectors.items())
