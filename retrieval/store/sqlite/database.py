"""One SQLite database, in a file or in memory: opening it, transactions and errors."""

import logging
import math
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store import migration
from retrieval.store.base import LOCKED, lock_deadline
from retrieval.store.connections import ConnectionPool
from retrieval.store.locks import FairSemaphore
from retrieval.store.schema import FORMAT_VERSION, TABLES, check_version
from retrieval.store.sqlite import logfile, opening, slots, tables
from retrieval.store.sqlite.checkpoints import Checkpoints
from retrieval.store.sqlite.connection import SqliteConnection, connect, explained

logger = logging.getLogger("memsift")

SQLITE_VERSION = sqlite3.sqlite_version
_OLDEST_SQLITE = (3, 24, 0)
_SCRUB_SECONDS = 10


class SqliteDatabase:
    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise StoreError(
                f"This Python has SQLite {sqlite3.sqlite_version}, but a store needs "
                f"{'.'.join(map(str, _OLDEST_SQLITE))} or later."
            )
        self.label = str(path) if path else "The in-memory store"
        self._path, self._read_only = path, read_only
        self.format = 0
        self._reported: set[object] = set()
        if path:
            with explained(self.label):
                opening.prepare(path, read_only=read_only)
        if path and read_only:
            with explained(self.label), closing(opening.open_for_reading(path)) as db:
                self.format = tables.version(db, self.label)
            if self.format == 0:
                raise StoreError(f"{self.label} is empty, not a memsift store.")
        self._writers = FairSemaphore(f"{self.label} {LOCKED}.", limit=1)
        self._checkpoints = path and Checkpoints(path, self._writers, self._locked)
        # Each connection to a file of format 1 would have a copy of its own.
        limit = 1 if self.format == 1 or path is None else math.inf
        self._pool = ConnectionPool(self._connect, self.label, limit, in_memory=path is None)
        try:
            if not read_only:
                self._open()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self, scopes: Collection[str] = ()) -> Iterator[SqliteConnection]:
        while True:
            with explained(self.label), self._pool.lend(lock_deadline()) as db:
                if opening.is_outdated(db, self._path):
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
                    opening.require_unchanged(db, self._path)
                    raise
                return opening.require_unchanged(db, self._path)

    @contextmanager
    def writing(
        self, scopes: Collection[str] = (), *, alone: bool = False
    ) -> Iterator[SqliteConnection]:
        if self.format != FORMAT_VERSION:
            self._bring_up_to_date()
        with self._writers.held(deadline := lock_deadline()):
            with self._locked(deadline) as db:
                # A later release may have migrated the store under this process.
                db.format = check_version(db.rows("PRAGMA user_version")[0][0], self.label)
                yield db
            if self._checkpoints:
                self._checkpoints.after_write()

    def confirm(self) -> None:
        """A commit is synced before anyone can read it."""

    def scrub(self) -> None:
        if self._checkpoints and (obstacle := self._checkpoints.empty_log(_SCRUB_SECONDS)):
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
        with self._writers.held(lock_deadline()), self._as_stored() as db, db.spilling_to_disk():
            db.execute("VACUUM")
        self.scrub()

    def holds(self, path: Path) -> bool:
        return any(path.resolve() == own or _is_same_file(path, own) for own in self._files())

    def size(self) -> int:
        return sum(map(logfile.size_of, self._files()))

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
        if self._checkpoints:
            self._checkpoints.close()
        self._pool.close()

    def _files(self) -> list[Path]:
        return [Path(f"{self._path}{end}") for end in ("", "-wal", "-shm")] if self._path else []

    @contextmanager
    def _as_stored(self) -> Iterator[SqliteConnection]:
        """A connection to the store itself, even where reads are served from a copy."""
        if self._read_only and self._path:
            with explained(self.label), closing(opening.open_for_reading(self._path)) as db:
                yield db
                opening.require_unchanged(db, self._path)
        else:
            with explained(self.label), self._pool.lend(lock_deadline()) as db:
                yield db

    def _connect(self, number: int) -> SqliteConnection:
        if self._path and self._read_only:
            db = opening.open_for_reading(self._path, is_first=number == 0)
            if self.format == 1 and tables.version(db, self.label) == 1:
                db.close()
                db = opening.open_migrated_copy(self._path)
        else:
            uri = logfile.uri(self._path, "rw") if self._path else ":memory:"
            db = connect(uri, is_first=number == 0)
        db.reported = self._reported
        return db

    def _open(self) -> None:
        with self.reading():
            is_new = self.format == 0
        if is_new:
            self._bring_up_to_date()
        if self._path is not None:
            with self._as_stored() as db:
                logfile.unseal(db)
                db.lock("PRAGMA journal_mode = WAL", lock_deadline())
        migration.attempt(self, self._bring_up_to_date)

    def _bring_up_to_date(self) -> None:
        deadline = lock_deadline()
        with self._writers.held(deadline), self._locked(deadline, is_large=True) as db:
            found = tables.version(db, self.label)
            if found == 0:
                tables.create(db)
            elif found < FORMAT_VERSION:
                tables.migrate(db, found)
        self.format = FORMAT_VERSION
        if 0 < found < FORMAT_VERSION:
            self.scrub()

    @contextmanager
    def _locked(self, deadline: float, is_large: bool = False) -> Iterator[SqliteConnection]:
        """A write transaction. The caller holds `_writers`."""
        with (
            explained(self.label),
            self._pool.lend(deadline) as db,
            db.spilling_to_disk() if is_large and self._path else nullcontext(),
        ):
            # Lock first: a reader that later tries to write gets SQLITE_BUSY without waiting.
            db.lock("BEGIN IMMEDIATE", deadline)
            changes, has_log = db.total_changes, self._path and logfile.size(self._path)
            yield db
            if self._path and db.total_changes != changes:
                logfile.count_commit(db, is_first_in_log=not has_log)
            db.execute("COMMIT")


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
