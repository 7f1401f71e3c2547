"""From the `store=` argument to an open database."""

import os
from pathlib import Path

from retrieval.store.base import Database
from retrieval.store.sqlite.database import SqliteDatabase
from retrieval.system.addresses import is_path
from retrieval.system.libraries import require_extra

_SERVER_SCHEMES = ("postgresql://", "postgres://")


def open_database(store: str | os.PathLike[str] | None, *, read_only: bool = False) -> Database:
    if store is None or store == ":memory:":
        if read_only:
            raise ValueError("read_only=True needs a store to read: give store=.")
        return SqliteDatabase(None)
    if not isinstance(store, str | os.PathLike):
        raise TypeError(f"store must be a path, a URL or None, not {type(store).__name__}.")
    text = os.fspath(store)
    if not text.strip():
        raise ValueError("store must not be blank. For an in-memory store, use None.")
    if text.strip().startswith(_SERVER_SCHEMES):
        require_extra("postgres", "A PostgreSQL store")
        from retrieval.store.postgres.database import PostgresDatabase

        return PostgresDatabase(text.strip(), read_only=read_only)
    if not is_path(text):
        # It is not repeated, because it may hold a password.
        raise ValueError("store must be a file's path, or a string that begins postgresql://.")
    return SqliteDatabase(Path(text).expanduser().resolve(), read_only=read_only)
