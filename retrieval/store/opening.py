"""From the `store=` argument to an open database."""

import os
from pathlib import Path

from retrieval.store.base import Database
from retrieval.store.sqlite import SqliteDatabase


def open_database(store: str | os.PathLike[str] | None, *, read_only: bool = False) -> Database:
    if store is None or store == ":memory:":
        if read_only:
            raise ValueError("read_only=True needs a store to read: give store=.")
        return SqliteDatabase(None)
    if not isinstance(store, str | os.PathLike):
        raise TypeError(f"store must be a path or None, not {type(store).__name__}.")
    text = os.fspath(store)
    if not text.strip():
        raise ValueError("store must not be blank. For an in-memory store, use None.")
    if "://" in text:
        # Only the scheme is repeated: the rest may hold a password.
        raise ValueError(f"store must be a file's path, not a {text.partition('://')[0]}:// URL.")
    return SqliteDatabase(Path(text).expanduser().resolve(), read_only=read_only)
