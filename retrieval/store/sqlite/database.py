"""One SQLite database, in a file or in memory: opening it, transactions and errors."""

import logging
import math
import sqlite3
import time
from collections.abc import Collection, Generator
from contextlib import closing, nullcontext
from operator import methodcaller
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store import migration
from retrieval.store.base import LOCK_SECONDS, LOCKED, lock_deadline
from retrieval.store.connections import ConnectionPool
from retrieval.store.interrupts import guarded
from retrieval.store.retries import Interrupted
from retrieval.store.schema import FORMAT_VERSION, TABLES, check_version
from retrieval.store.sqlite import opening, slots, tables
from retrieval.store.sqlite.connection import SqliteConnection
from retrieval.store.sqlite.failures import explain
from retrieval.store.turns import Line, Ticket

logger = logging.getLogger("memsift")

SQLITE_VERSION = sqlite3.sqlite_version
_OLDEST_SQLITE = (3, 24, 0)
# One thread at a time is the usual case, and only its connection gets a large page cache.
_FIRST_CACHE_KB, _OTHER_CACHE_KB = 8000, 256
_SCRUB_SECONDS, _OLD_READER_SECONDS = 10, 1


class SqliteDatabase:
    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"This Python has SQLite {sqlite3.sqlite_version}, but a store needs "
                f"{'.'.join(map(str, _OLDEST_SQLITE))} or later."
            )
        self.label = str(path) if path else "The in-memory store"
        self._path = path
        self._read_only = read_only
        self.format = 0
        self._reported: set[object] = set()
        self._owes_scrub = False
        try:
            if path:
                opening.prepare(path, read_only=read_only)
            if read_only:
                with closing(self._connect_to_store(0)) as db:
                    self.format = tables.version(db, self.label)
                if self.format == 0:
                    raise StoreError(f"{self.label} is empty, not a memsift store.")
        except sqlite3.Error as error:
            raise explain(error, self.label) from error
        self._writers = Line(f"{self.label} {LOCKED}.", limit=1)
        # Each connection to a file of format 1 would have a copy of its own.
        limit = 1 if self.format == 1 else math.inf
        self._pool = ConnectionPool(self._connect, self.label, limit=limit, in_memory=path is None)
        try:
            if not read_only:
                self._open()
        except BaseException:
            self.close()
            raise

    @guarded
    def reading(self, scopes: Collection[str] = ()) -> Generator[SqliteConnection, None, None]:
        try:
            while True:
                with self._pool.lend(lock_deadline()) as db:
                    if db.seen and self._path and db.seen != opening.state(self._path):
                        db.close()
                        continue
                    db.execute("BEGIN")
                    db.format = FORMAT_VERSION
                    if self.format != FORMAT_VERSION and not db.is_copy:
                        # Another process may have migrated the store since the last transaction.
                        self.format = db.format = tables.version(db, self.label)
                    try:
                        yield db
                    except Exception:
                        self._require_unchanged(db)
                        raise
                    return self._require_unchanged(db)
        except sqlite3.Error as error:
            raise explain(error, self.label) from error

    @guarded
    def writing(
        self, scopes: Collection[str] = (), *, alone: bool = False
    ) -> Generator[SqliteConnection, None, None]:
        if self.format != FORMAT_VERSION:
            self._bring_up_to_date()
        with self._locked() as db:
            # A later release may have migrated the store under this process.
            db.format = check_version(db.rows("PRAGMA user_version")[0][0], self.label)
            yield db
        if self._owes_scrub:
            self._empty_log(patience=0)

    def confirm(self) -> None:
        """A commit is synced before anyone can read it."""

    def scrub(self) -> None:
        if self._path and (obstacle := self._empty_log(_SCRUB_SECONDS)):
            logger.warning(
                "The change was made, but the old text is still in the files of %s, until a later "
                "write or the last close clears it. %s",
                self.label,
                obstacle,
            )

    def compact(self) -> None:
        with self.writing() as db:
            for name, table in TABLES.items():
                if table.private:
                    slots.drop_vacant(db, name)
        with (
            self._writers.turn(Ticket(), lock_deadline()),
            self._connection(lock_deadline()) as db,
            db.spilling_to_disk(),
        ):
            db.execute("VACUUM")
        self.scrub()

    def holds(self, path: Path) -> bool:
        return any(path.resolve() == own or _is_same_file(path, own) for own in self._files())

    def size(self) -> int:
        return sum(map(opening.size_of, self._files()))

    def check_files(self) -> list[str]:
        try:
            with self._as_stored() as db:
                db.execute("BEGIN")
                found = [line for (line,) in db.rows("PRAGMA integrity_check") if line != "ok"]
                held = {name for (name,) in db.rows("SELECT name FROM sqlite_master")}
                slotted = [name for name in TABLES if f"{name}_slots" in held]
                return found or [
                    f"{count} slot(s) of the table {name} hold data that belongs to no row."
                    for name in slotted
                    if (count := slots.count_strays(db, name))
                ]
        except StoreError as error:
            return [str(error)]

    def copy_to(self, path: Path) -> None:
        """Write the committed data of one moment into an empty file."""
        with self._as_stored() as db, closing(sqlite3.connect(path)) as copy:
            db.backup(copy)

    def close(self) -> None:
        self._pool.close()

    def _files(self) -> list[Path]:
        return [Path(f"{self._path}{end}") for end in ("", "-wal", "-shm")] if self._path else []

    @guarded
    def _as_stored(self) -> Generator[SqliteConnection, None, None]:
        """A connection to the store itself, even where reads are served from a copy."""
        try:
            if not self._read_only:
                with self._pool.lend(lock_deadline()) as db:
                    yield db
                return
            with closing(self._connect_to_store(1)) as db:
                yield db
                self._require_unchanged(db)
        except sqlite3.Error as error:
            raise explain(error, self.label) from error

    def _require_unchanged(self, db: SqliteConnection) -> None:
        """Without locks, what was read while the file changed may be a mixture of two states."""
        if db.seen and self._path and not db.is_copy and db.seen[0] != opening.state(self._path)[0]:
            raise Interrupted(f"{self.label} changed while it was being read. Try again.")

    def _connect(self, number: int) -> SqliteConnection:
        if not (self._read_only and self._path and self.format == 1):
            return self._connect_to_store(number)
        # SQLite makes this a file without a name, so not even a kill leaves it behind.
        seen, copy = opening.state(self._path), self._connect_to("", number)
        try:
            with self._as_stored() as db:
                self.format = tables.version(db, self.label)
                if self.format != 1:
                    copy.close()
                    return self._connect_to_store(number)
                db.backup(copy)
            with copy.spilling_to_disk():
                copy.execute("BEGIN")
                if (found := tables.version(copy, self.label)) < FORMAT_VERSION:
                    tables.migrate(copy, found)
                copy.execute("COMMIT")
        except BaseException:
            copy.close()
            raise
        copy.execute("PRAGMA query_only = ON")
        copy.seen, copy.epoch, copy.is_copy = seen, seen, True
        return copy

    def _connect_to_store(self, number: int) -> SqliteConnection:
        if not (self._path and self._read_only):
            uri = f"{self._path.as_uri()}?mode=rw" if self._path else ":memory:"
            return self._connect_to(uri, number)
        uri, seen = opening.for_reading(self._path)
        db = self._connect_to(uri, number)
        db.execute("PRAGMA query_only = ON")
        db.seen = db.epoch = seen
        return db

    def _connect_to(self, uri: str, number: int) -> SqliteConnection:
        db = sqlite3.connect(
            uri,
            timeout=LOCK_SECONDS,
            factory=SqliteConnection,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            db.reported = self._reported
            # By default, one damaged byte fails the whole statement, and the error quotes the text.
            db.text_factory = methodcaller("decode", "utf-8", "surrogateescape")
            db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
                "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216;"
                f"PRAGMA cache_size = -{_OTHER_CACHE_KB if number else _FIRST_CACHE_KB};"
            )
        except BaseException:
            db.close()
            raise
        return db

    def _open(self) -> None:
        with self.reading():
            is_new = self.format == 0
        if is_new:
            self._bring_up_to_date()
        if self._path is not None:
            with self._connection(deadline := lock_deadline()) as db:
                db.lock("PRAGMA journal_mode = WAL", deadline)
        if self.format != FORMAT_VERSION:
            try:
                self._bring_up_to_date()
            except StoreError as error:
                migration.carry_on(error, self.format)

    def _bring_up_to_date(self) -> None:
        with self._locked(is_large=True) as db:
            found = tables.version(db, self.label)
            if found == 0:
                tables.create(db)
            elif found < FORMAT_VERSION:
                tables.migrate(db, found)
        self.format = FORMAT_VERSION
        if 0 < found < FORMAT_VERSION:
            self.scrub()

    @guarded
    def _locked(self, *, is_large: bool = False) -> Generator[SqliteConnection, None, None]:
        deadline = lock_deadline()
        with (
            self._writers.turn(Ticket(), deadline),
            self._connection(deadline) as db,
            db.spilling_to_disk() if is_large and self._path else nullcontext(),
        ):
            # Lock first: a reader that later tries to write gets SQLITE_BUSY without waiting.
            db.lock("BEGIN IMMEDIATE", deadline)
            yield db
            db.execute("COMMIT")

    @guarded
    def _connection(self, deadline: float) -> Generator[SqliteConnection, None, None]:
        """Lends a connection, and turns SQLite's errors into ours."""
        try:
            with self._pool.lend(deadline) as db:
                yield db
        except sqlite3.Error as error:
            raise explain(error, self.label) from error

    def _empty_log(self, patience: float) -> str | None:
        """Copy the log into the file, and cut it to nothing. Returns what prevented that."""
        # If this fails or is interrupted, the next write tries again.
        self._owes_scrub = True
        began, needed = time.monotonic(), None
        try:
            while True:
                # A passive checkpoint holds up nobody. It stops short of an old reader's pages.
                with self._connection(lock_deadline()) as db:
                    [(is_busy, frames, copied)] = db.rows("PRAGMA wal_checkpoint(PASSIVE)")
                if not is_busy:
                    needed = frames if needed is None else min(needed, frames)
                has_old_reader = not is_busy and copied < needed
                if not (is_busy or has_old_reader) and self._truncate_log(began + patience):
                    return None
                waited = time.monotonic() - began
                if waited >= min(patience, _OLD_READER_SECONDS if has_old_reader else patience):
                    return "Another reader or writer is still using the log."
                # The longer it takes, the more of the time is left to other writers.
                time.sleep(min(0.002 + waited / 2, 0.2))
        except StoreError as error:
            return str(error)

    def _truncate_log(self, deadline: float) -> bool:
        """This holds the write lock while it waits for readers, so it waits only briefly."""
        with self._writers.turn(Ticket(), deadline), self._connection(deadline) as db:
            [(is_blocked, _, _)] = db.try_briefly("PRAGMA wal_checkpoint(TRUNCATE)")
            if not is_blocked:
                self._owes_scrub = False
            return not is_blocked


def seal(path: Path) -> None:
    """Make a store one file, which opens from read-only media too. Nobody may have it open."""
    try:
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        raise explain(error, str(path)) from error


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
