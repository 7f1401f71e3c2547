"""One SQLite database, in a file or in memory: opening it, transactions and errors."""

import logging
import sqlite3
import time
from collections.abc import Collection, Generator
from contextlib import closing
from operator import methodcaller
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store.base import LOCK_SECONDS, LOCKED, lock_deadline, warn_of_format_1
from retrieval.store.connections import ConnectionPool
from retrieval.store.interrupts import guarded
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
        self._format = 0
        self._reported: set[object] = set()
        self._owes_scrub = False
        try:
            self._uri = ":memory:" if path is None else opening.prepare(path, read_only=read_only)
        except sqlite3.Error as error:
            raise explain(error, self.label) from error
        self._writers = Line(f"{self.label} {LOCKED}.", limit=1)
        self._pool = ConnectionPool(self._connect, self.label, in_memory=path is None)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    @guarded
    def reading(self, scopes: Collection[str] = ()) -> Generator[SqliteConnection, None, None]:
        try:
            with self._pool.lend(lock_deadline()) as db:
                db.execute("BEGIN")
                if self._format != FORMAT_VERSION:
                    # Another process may have migrated the store since the last transaction.
                    self._format = db.format = tables.version(db, self.label)
                else:
                    db.format = FORMAT_VERSION
                yield db
        except sqlite3.Error as error:
            raise explain(error, self.label) from error

    @guarded
    def writing(
        self, scopes: Collection[str] = (), *, alone: bool = False
    ) -> Generator[SqliteConnection, None, None]:
        if self._format != FORMAT_VERSION:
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
        with self._writers.turn(Ticket(), lock_deadline()), self._connection(lock_deadline()) as db:
            # VACUUM builds a copy of the whole store, which may not fit in RAM.
            db.execute("PRAGMA temp_store = FILE")
            try:
                db.execute("VACUUM")
            finally:
                db.execute("PRAGMA temp_store = MEMORY")
        self.scrub()

    def holds(self, path: Path) -> bool:
        return any(path.resolve() == own or _is_same_file(path, own) for own in self._files())

    def size(self) -> int:
        return sum(map(opening.size_of, self._files()))

    def check_files(self) -> list[str]:
        try:
            with self.reading() as db:
                found = [line for (line,) in db.rows("PRAGMA integrity_check") if line != "ok"]
                slotted = [
                    name for name, table in TABLES.items() if table.private and db.format > 1
                ]
                return found or [
                    f"{count} slot(s) of the table {name} hold data that belongs to no row."
                    for name in slotted
                    if (count := slots.count_strays(db, name))
                ]
        except StoreError as error:
            return [str(error)]

    def copy_to(self, path: Path) -> None:
        """Write the committed data of one moment into an empty file."""
        with self._connection(lock_deadline()) as db, closing(sqlite3.connect(path)) as copy:
            db.backup(copy)

    def close(self) -> None:
        self._pool.close()

    def _files(self) -> list[Path]:
        return [Path(f"{self._path}{end}") for end in ("", "-wal", "-shm")] if self._path else []

    def _connect(self, number: int) -> SqliteConnection:
        db = sqlite3.connect(
            self._uri,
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
                f"PRAGMA query_only = {self._read_only};"
            )
        except BaseException:
            db.close()
            raise
        return db

    def _open(self) -> None:
        with self.reading():
            is_new = self._format == 0
        if self._read_only:
            if is_new:
                raise StoreError(f"{self.label} is empty, not a memsift store.")
            return
        if is_new:
            self._bring_up_to_date()
        if self._path is not None:
            with self._connection(deadline := lock_deadline()) as db:
                db.lock("PRAGMA journal_mode = WAL", deadline)
        if self._format != FORMAT_VERSION:
            try:
                self._bring_up_to_date()
            except StoreError as error:
                warn_of_format_1(error)

    def _bring_up_to_date(self) -> None:
        with self._locked() as db:
            found = tables.version(db, self.label)
            if found == 0:
                tables.create(db)
            elif found == 1:
                tables.migrate(db)
        self._format = FORMAT_VERSION
        if found == 1:
            self.scrub()

    @guarded
    def _locked(self) -> Generator[SqliteConnection, None, None]:
        deadline = lock_deadline()
        with self._writers.turn(Ticket(), deadline), self._connection(deadline) as db:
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
