"""Check a store's file before SQLite touches it, and choose how to open it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from retrieval.errors import StoreError
from retrieval.store.base import NoStoreError
from retrieval.store.sqlite.failures import NOT_A_STORE
from retrieval.store.sqlite.logfile import check_remains


class Access(NamedTuple):
    uri: str
    seen: tuple[object, object] | None = None
    """The `state` of the files, if SQLite is told that they never change, and takes no locks."""


def prepare(path: Path, *, read_only: bool) -> None:
    """A writer's file is created if it is missing."""
    log = beside(path, "-wal")
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder. A store is one file, such as memory.db.")
        if size_of(log):
            if not size_of(path):
                raise StoreError(f"{path} is missing or empty, but its log {log.name} is not.")
            check_remains(path, log)
        if not path.exists():
            if read_only:
                raise NoStoreError(f"There is no store at {path}.")
            path.parent.mkdir(parents=True, exist_ok=True)
            # Memories are private, and SQLite gives its own files the same mode.
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
        elif 0 < size_of(path) < 512:
            # SQLite would take a one-byte file for a new database, and overwrite it.
            raise StoreError(f"{path} {NOT_A_STORE}.")
    except OSError as error:
        raise StoreError(f"{path} cannot be opened: {error.strerror}.") from error


def for_reading(path: Path) -> Access:
    """SQLite makes a log for a reader too, and only one that may write can remove it again.

    Left in another account's name, those files would lock the store's owner out.
    """
    uri, seen = f"{path.as_uri()}?mode=", state(path)
    if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        # A connection that could write would copy a crashed writer's log into the file.
        return Access(uri + ("ro" if beside(path, "-wal").exists() else "rw"))
    return Access(f"{uri}ro&readonly_shm=1") if seen[1] else Access(f"{uri}ro&immutable=1", seen)


def state(path: Path) -> tuple[object, object]:
    """Of the file and of its log. Each changes with any write to it, and is None if it is empty."""
    return _state_of(path), _state_of(beside(path, "-wal"))


def beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


def _state_of(path: Path) -> object:
    with suppress(OSError):
        if (status := path.stat()).st_size:
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def size_of(path: Path) -> int:
    """0 if it is missing. The last process to close a store may remove its log at any moment."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
