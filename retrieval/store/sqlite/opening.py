"""Check a store's file before SQLite touches it, and open it for a reader that may not write."""

import os
from contextlib import closing, suppress
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store.base import NoStoreError
from retrieval.store.retries import Interrupted
from retrieval.store.schema import FORMAT_VERSION
from retrieval.store.sqlite import logfile, tables
from retrieval.store.sqlite.connection import NOT_A_STORE, SqliteConnection, connect


def prepare(path: Path, *, read_only: bool) -> None:
    """A writer's file is created if it is missing."""
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder. A store is one file, such as memory.db.")
        if logfile.size(path):
            if not logfile.size_of(path):
                log = logfile.log_of(path).name
                raise StoreError(f"{path} is missing or empty, but its log {log} is not.")
            if "immutable" not in (mode := _reading_mode(path)):
                logfile.check(path, logfile.uri(path, mode), read_only=read_only)
        if not path.exists():
            if read_only:
                raise NoStoreError(f"There is no store at {path}.")
            path.parent.mkdir(parents=True, exist_ok=True)
            # Memories are private, and SQLite gives its own files the same mode.
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
        elif 0 < logfile.size_of(path) < 512:
            # SQLite would take a one-byte file for a new database, and overwrite it.
            raise StoreError(f"{path} {NOT_A_STORE}.")
    except OSError as error:
        raise StoreError(f"{path} cannot be opened: {error.strerror}.") from error


def open_for_reading(path: Path, *, is_first: bool = False) -> SqliteConnection:
    seen, mode = _state(path), _reading_mode(path)
    db = connect(logfile.uri(path, mode), is_first=is_first)
    db.execute("PRAGMA query_only = ON")
    db.seen = db.epoch = seen if "immutable" in mode else None
    return db


def open_migrated_copy(path: Path) -> SqliteConnection:
    """SQLite keeps it in a private file without a name, so not even a kill leaves it behind."""
    seen, copy = _state(path), connect("", is_first=True)
    try:
        with closing(open_for_reading(path)) as db:
            db.backup(copy)
            require_unchanged(db, path)
        with copy.spilling_to_disk():
            copy.execute("BEGIN")
            if (found := tables.version(copy, str(path))) < FORMAT_VERSION:
                tables.migrate(copy, found)
            copy.execute("COMMIT")
    except BaseException:
        copy.close()
        raise
    copy.execute("PRAGMA query_only = ON")
    copy.seen, copy.epoch, copy.is_copy = seen, seen, True
    return copy


def is_outdated(db: SqliteConnection, path: Path | None) -> bool:
    return bool(db.seen and path and db.seen != _state(path))


def require_unchanged(db: SqliteConnection, path: Path | None) -> None:
    """Without locks, what was read while the file changed may be a mixture of two states."""
    if db.seen and path and not db.is_copy and db.seen[0] != _state_of(path):
        raise Interrupted(f"{path} changed while it was being read. Try again.")


def _reading_mode(path: Path) -> str:
    """SQLite makes a log for a reader too, and only one that may write can remove it again.

    Left in another account's name, its files would lock the store's owner out. So such a reader
    joins a log that is there, and otherwise reads the bare file and watches it for changes.
    """
    if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        # A connection that could write would copy a crashed writer's log into the file.
        return "ro" if logfile.log_of(path).exists() else "rw"
    return "ro&readonly_shm=1" if logfile.size(path) else "ro&immutable=1"


def _state(path: Path) -> tuple[object, object]:
    return _state_of(path), _state_of(logfile.log_of(path))


def _state_of(path: Path) -> object:
    with suppress(OSError):
        if (status := path.stat()).st_size:
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None
