"""One SQLite database, in a file or in memory: opening it, transactions and errors."""

import logging
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from retrieval.errors import StoreError
from retrieval.store.base import LOCK_SECONDS, NoStoreError
from retrieval.store.connections import ConnectionPool
from retrieval.store.schema import FORMAT_VERSION, INDEXES, TABLES, check_version
from retrieval.store.sqlite.connection import SqliteConnection
from retrieval.store.sqlite.logfile import check_remains

logger = logging.getLogger("memsift")

SQLITE_VERSION = sqlite3.sqlite_version
APPLICATION_ID = int.from_bytes(b"sift")
_SCRUB_SECONDS = 10
_ADVICE = {
    "SQLITE_BUSY": f"stayed locked by another writer for {LOCK_SECONDS} s",
    "SQLITE_CANTOPEN": "cannot be opened; check its permissions and its folder's",
    "SQLITE_CORRUPT": "is damaged; restore it from a backup",
    "SQLITE_FULL": "cannot grow: the disk is full. The write was undone",
    "SQLITE_IOERR": "could not be read or written; check the disk and its free space",
    "SQLITE_NOTADB": "is not a memsift store, or its header is damaged",
    "SQLITE_READONLY": "is read-only; to search it, open it with read_only=True",
}


class SqliteDatabase:
    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        self.label = str(path) if path else "The in-memory store"
        self._path = path
        self._read_only = read_only
        self._uri = ":memory:" if path is None else self._prepare_file(path)
        self._pool = ConnectionPool(self._connect, in_memory=path is None)
        try:
            self._check_or_create()
        except BaseException:
            self.close()
            raise

    def reading(self) -> "_Transaction":
        return _Transaction(self, "BEGIN")

    def writing(self, *, alone: bool = False) -> "_Transaction":
        # Lock first: a reader that later tries to write gets SQLITE_BUSY without waiting.
        return _Transaction(self, "BEGIN IMMEDIATE")

    def confirm(self) -> None:
        """A commit is synced before anyone can read it."""

    def scrub(self) -> None:
        if self._path is None:
            return
        with self._connection() as db:
            db.execute(f"PRAGMA busy_timeout = {_SCRUB_SECONDS * 1000}")
            deadline = time.monotonic() + _SCRUB_SECONDS
            try:
                # Being blocked is reported in the row, and at once if another checkpoint runs.
                while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    if time.monotonic() > deadline:
                        logger.warning(
                            "Deleted data stays in %s-wal until a long-running reader finishes "
                            "and the store is next closed or deleted from.",
                            self.label,
                        )
                        return
                    time.sleep(0.005)
            finally:
                db.execute(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}")

    def holds(self, path: Path) -> bool:
        return any(
            path.resolve() == own or (path.exists() and own.exists() and path.samefile(own))
            for own in self._files()
        )

    def size(self) -> int:
        return sum(path.stat().st_size for path in self._files() if path.exists())

    def check_files(self) -> list[str]:
        try:
            with self.reading() as db:
                found = [line for (line,) in db.execute("PRAGMA integrity_check")]
        except StoreError as error:
            return [str(error)]
        return [] if found == ["ok"] else found

    def copy_to(self, path: Path) -> None:
        """Write the committed data of one moment into an empty file."""
        with self._connection() as db, closing(sqlite3.connect(path)) as copy:
            db.backup(copy)

    def seal(self) -> None:
        """Make it one file, which opens from read-only media too. Nobody else may have it open."""
        with self._connection() as db:
            db.execute("PRAGMA journal_mode = DELETE")

    def close(self) -> None:
        self._pool.close()

    def _files(self) -> list[Path]:
        return [Path(f"{self._path}{end}") for end in ("", "-wal", "-shm")] if self._path else []

    def _prepare_file(self, path: Path) -> str:
        uri = f"{path.as_uri()}?mode="
        log = path.with_name(path.name + "-wal")
        try:
            if path.is_dir():
                raise StoreError(f"{path} is a folder. A store is one file, such as memory.db.")
            has_log = log.exists() and log.stat().st_size > 0
            if has_log and (not path.exists() or not path.stat().st_size):
                raise StoreError(f"{path} is missing or empty, but its log {log.name} is not.")
            if has_log:
                check_remains(path, log)
            if self._read_only:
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
            elif 0 < path.stat().st_size < 512:
                # SQLite would take a one-byte file for a new database, and overwrite it.
                raise StoreError(f"{path} {_ADVICE['SQLITE_NOTADB']}.")
        except OSError as error:
            raise StoreError(f"{path} cannot be opened: {error.strerror}.") from error
        except sqlite3.Error as error:
            raise self._explain(error) from error
        return f"{uri}rw"

    def _connect(self) -> SqliteConnection:
        db = sqlite3.connect(
            self._uri,
            LOCK_SECONDS,
            factory=SqliteConnection,
            uri=True,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
                "PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216;"
                f"PRAGMA cache_size = -8000; PRAGMA query_only = {self._read_only};"
            )
        except BaseException:
            db.close()
            raise
        return db

    def _check_or_create(self) -> None:
        with self.reading() as db:
            is_new = self._is_new(db)
        if self._read_only:
            if is_new:
                raise StoreError(f"{self.label} is empty, not a memsift store.")
            return
        if is_new:
            with self.writing() as db:
                if self._is_new(db):
                    for name, table in TABLES.items():
                        layout = " WITHOUT ROWID" if table.is_narrow else ""
                        db.execute(f"CREATE TABLE {name} {table.definition}{layout}")
                    for statement in INDEXES:
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if self._path is not None:
            self._use_wal()

    def _is_new(self, db: sqlite3.Connection) -> bool:
        owner = db.execute("PRAGMA application_id").fetchone()[0]
        version = db.execute("PRAGMA user_version").fetchone()[0]
        has_tables = db.execute("SELECT 1 FROM sqlite_master").fetchone()
        if not (owner or version or has_tables):
            return True
        if owner != APPLICATION_ID:
            raise StoreError(f"{self.label} is another program's database, not a memsift store.")
        check_version(version, self.label)
        return False

    def _use_wal(self) -> None:
        deadline = time.monotonic() + LOCK_SECONDS
        with self._connection() as db:
            while True:
                try:
                    db.execute("PRAGMA journal_mode = WAL").fetchone()
                    return
                except sqlite3.OperationalError as error:
                    # The switch ignores the busy timeout.
                    if _kind(error) != "SQLITE_BUSY" or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    def _connection(self) -> "_Transaction":
        return _Transaction(self, None)

    def _explain(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"{self.label} {_ADVICE.get(_kind(error), 'failed')} ({error}).")


class _Transaction:
    """Lends a connection for a block, and turns SQLite's errors into ours."""

    def __init__(self, database: SqliteDatabase, begin: str | None) -> None:
        self._database = database
        self._begin = begin

    def __enter__(self) -> SqliteConnection:
        try:
            self._db = self._database._pool.take()
        except sqlite3.Error as error:
            raise self._database._explain(error) from error
        try:
            if self._begin:
                self._db.execute(self._begin)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self._db

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error is None and self._begin:
                self._db.execute("COMMIT")
        except sqlite3.Error as failed:
            error = failed
        finally:
            if self._db.in_transaction:
                with suppress(sqlite3.Error):
                    self._db.execute("ROLLBACK")
            self._database._pool.give_back(self._db)
        if isinstance(error, sqlite3.Error):
            raise self._database._explain(error) from error


def _kind(error: sqlite3.Error) -> str:
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
