"""Check a store's file before SQLite touches it, and choose how to open it."""

import os
from contextlib import suppress
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store.base import NoStoreError
from retrieval.store.sqlite.failures import NOT_A_STORE
from retrieval.store.sqlite.logfile import check_remains


def prepare(path: Path, *, read_only: bool) -> str:
    """The URI to connect to. A writer's file is created if it is missing."""
    uri = f"{path.as_uri()}?mode="
    log = path.with_name(path.name + "-wal")
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder. A store is one file, such as memory.db.")
        if size_of(log):
            if not size_of(path):
                raise StoreError(f"{path} is missing or empty, but its log {log.name} is not.")
            check_remains(path, log)
        if read_only:
            if not path.exists():
                raise NoStoreError(f"There is no store at {path}.")
            if log.exists():
                return f"{uri}ro"
            # WAL needs files beside the store, which a read-only folder cannot take, and
            # which only a connection that could write removes again.
            return f"{uri}rw" if os.access(path.parent, os.W_OK) else f"{uri}ro&immutable=1"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Memories are private, and SQLite gives its own files the same mode.
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
        elif 0 < size_of(path) < 512:
            # SQLite would take a one-byte file for a new database, and overwrite it.
            raise StoreError(f"{path} {NOT_A_STORE}.")
    except OSError as error:
        raise StoreError(f"{path} cannot be opened: {error.strerror}.") from error
    return f"{uri}rw"


def size_of(path: Path) -> int:
    """0 if it is missing. The last process to close a store may remove its log at any moment."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
