"""Refuse a write-ahead log that does not fit the store's file. SQLite would copy it in regardless.

The table `commits` has one row: a random number for the store, the number of its latest commit,
and that of one which is known to be in the file itself. So a log says which files it may follow.
The layouts are those of https://sqlite.org/fileformat.html and https://sqlite.org/walformat.html.
"""

import os
import sqlite3
import struct
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store.sqlite.connection import SqliteConnection, connect, explained, kind_of

_LOG_HEADER, _FRAME_HEADER, _INDEX_HEADER = 32, 24, 48
_SEALED = 0
"""In place of the store's number, it says that no log belongs to the file."""

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's too.
_never_closed: dict[tuple[int, int], int] = {}


def create(db: SqliteConnection) -> None:
    db.execute("CREATE TABLE commits (kind TEXT, store BIGINT, in_file BIGINT, latest BIGINT)")
    db.execute("INSERT INTO commits VALUES ('memsift', random() | 1, 0, 0)")


def count_commit(db: SqliteConnection, *, is_first_in_log: bool) -> None:
    db.execute(f"UPDATE commits SET {'in_file = latest, ' * is_first_in_log}latest = latest + 1")


def latest_commit(db: SqliteConnection) -> int:
    return int(db.rows("SELECT max(latest) FROM commits")[0][0] or 0)


def note_in_file(db: SqliteConnection, commit: int) -> None:
    db.execute("UPDATE commits SET in_file = ?", [commit])


def seal(path: Path) -> None:
    """Make a store one file, which opens from read-only media too. Nobody may have it open."""
    with explained(str(path)), closing(connect(uri(path.resolve(), "rw"))) as db:
        db.execute("PRAGMA journal_mode = DELETE")
        if _commits(db):
            db.execute("UPDATE commits SET store = ?", [_SEALED])


def unseal(db: SqliteConnection) -> None:
    """Before it is given a log. From then on it is a store of its own."""
    if (found := _commits(db)) and found[0] == _SEALED:
        db.execute("UPDATE commits SET store = random() | 1 WHERE store = ?", [_SEALED])


def uri(path: Path, mode: str) -> str:
    return f"{path.as_uri()}?mode={mode}"


@lru_cache
def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def size_of(file: Path) -> int:
    """The last process to close a store may remove its log at any moment."""
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0


def size(path: Path) -> int:
    return size_of(log_of(path))


def salt(path: Path) -> bytes:
    """It changes whenever the store's log starts afresh. Empty if there is none."""
    return _header(path)[16:24]


def check(path: Path, with_log: str, *, read_only: bool) -> None:
    """Before anything that could write. It costs little unless something is odd.

    with_log: the URI by which to read the file together with its log.
    """
    if len(header := _header(path)) < _LOG_HEADER or not (page := int.from_bytes(header[8:12])):
        return
    _check_length(path, header[16:24], _FRAME_HEADER + page)
    log = log_of(path).name
    advice = f"If {path.name} is a backup that was copied there, delete {log} and {path.name}-shm."
    with closing(connect(with_log, is_bare=True)) as db:
        # While this lasts, no checkpoint can take the file past it.
        db.execute("BEGIN")
        logged, own = _commits(db), _commits_in_file(path)
        if own and (own[0] == _SEALED or (logged and not _may_follow(logged, own))):
            raise StoreError(f"{log} is the log of another file, or of another time. {advice}")
        # An earlier format does not count its commits. Its writer reads all of it anyway.
        is_vouched = (logged and own) or (read_only and logged == own == ())
        if not (is_vouched and _has_every_page(db, path, page)) and not _is_whole(db):
            raise StoreError(
                f"{path} is damaged: it has been cut short, or {log} is not its log. {advice}"
            )


def _may_follow(logged: tuple[int, ...], own: tuple[int, ...]) -> bool:
    store, in_file, latest = logged
    return own[0] == store and in_file <= own[2] <= latest


def _commits(db: SqliteConnection) -> tuple[int, ...] | None:
    """Empty in an earlier format, and None if it cannot be read."""
    with suppress(sqlite3.DatabaseError):
        if not db.rows("SELECT 1 FROM sqlite_master WHERE name = 'commits'"):
            return ()
        # In a file whose checkpoint was cut off, the table's page may still be another's.
        for row in db.rows("SELECT store, in_file, latest FROM commits WHERE kind = 'memsift'"):
            return tuple(row) if all(isinstance(one, int) for one in row) else None
    return None


def _commits_in_file(path: Path) -> tuple[int, ...] | None:
    with closing(connect(uri(path, "ro&immutable=1"), is_bare=True)) as db:
        # This lets SQLite read a file whose last pages are still in the log.
        db.execute("PRAGMA writable_schema = ON")
        return _commits(db)


def _has_every_page(db: SqliteConnection, path: Path, page: int) -> bool:
    """With a log, SQLite reads a missing page as zeros. But a few are rightly never written."""
    missing = set(range(path.stat().st_size // page + 1, db.rows("PRAGMA page_count")[0][0] + 1))
    with suppress(FileNotFoundError), log_of(path).open("rb") as log:
        log.seek(_LOG_HEADER)
        while missing and (number := log.read(4)):
            missing.discard(int.from_bytes(number))
            log.seek(_FRAME_HEADER + page - 4, os.SEEK_CUR)
    return not missing


def _is_whole(db: SqliteConnection) -> bool:
    try:
        return db.rows("PRAGMA quick_check(1)") == [("ok",)]
    except sqlite3.DatabaseError as error:
        if kind_of(error) in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            return False
        raise


def _header(path: Path) -> bytes:
    with suppress(FileNotFoundError), log_of(path).open("rb") as file:
        return file.read(_LOG_HEADER)
    return b""


def _check_length(path: Path, own_salt: bytes, frame: int) -> None:
    # A crash may cut a frame too, but never one that the shared index has recorded.
    recorded = _recorded_frames(path, own_salt) if (size(path) - _LOG_HEADER) % frame else 0
    is_short = recorded and 0 < size(path) < _LOG_HEADER + recorded * frame
    # It is asked again, in case a live writer has started the log afresh.
    if is_short and _recorded_frames(path, own_salt) == recorded:
        raise StoreError(
            f"{log_of(path).name} has been cut short, and acknowledged writes are missing. Restore "
            f"a backup; or, to open what is left, delete {path.name}-shm."
        )


def _recorded_frames(path: Path, own_salt: bytes) -> int:
    """How many frames of the log with this salt were committed, by its shared index."""
    index = path.with_name(f"{path.name}-shm")
    with suppress(FileNotFoundError, AttributeError):  # Windows has no pread.
        pread, status = os.pread, index.stat()
        if (identity := (status.st_dev, status.st_ino)) not in _never_closed:
            _never_closed[identity] = os.open(index, os.O_RDONLY)
        descriptor = _never_closed[identity]
        first, second = (pread(descriptor, _INDEX_HEADER, at) for at in (0, _INDEX_HEADER))
        if first == second and first[32:40] == own_salt:
            return int(struct.unpack_from("=I", first, 16)[0])
    return 0
