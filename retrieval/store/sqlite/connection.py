"""A SQLite connection: the calls that differ between databases, and what its errors mean."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import methodcaller
from pathlib import Path
from typing import Any

from retrieval.errors import StoreError
from retrieval.store.base import LOCK_SECONDS, LOCKED
from retrieval.store.schema import FORMAT_VERSION, TABLES
from retrieval.store.sqlite import slots

# Before 3.32, SQLite takes at most 999 parameters.
_VALUES_PER_STATEMENT = 480
_BRIEF_MS = 100
# One thread at a time is the usual case, and only its connection gets a large page cache.
_FIRST_CACHE_KB, _OTHER_CACHE_KB = 8000, 256

NOT_A_STORE = "is not a memsift store, or its header is damaged"
_ADVICE = {
    "SQLITE_BUSY": LOCKED,
    "SQLITE_CANTOPEN": "cannot be opened; check its permissions and its folder's",
    "SQLITE_CORRUPT": "is damaged; restore it from a backup",
    "SQLITE_FULL": "cannot grow: the disk is full. The write was undone",
    "SQLITE_IOERR": "could not be read or written; check the disk and its free space",
    "SQLITE_NOTADB": NOT_A_STORE,
    "SQLITE_READONLY": "is read-only; to search it, open it with read_only=True",
}


class SqliteConnection(sqlite3.Connection):
    epoch: object = None
    format = FORMAT_VERSION
    byte_order = "BINARY"
    reported: set[object]
    is_open = True
    is_copy = False
    seen: tuple[object, object] | None = None
    """The state of the store's files that it serves, if it cannot follow their changes."""

    def whole(self, table: str) -> str:
        return f"{table} LEFT JOIN {table}_slots USING (slot)"

    def rows(self, sql: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        # A cursor that is left unfinished would keep its view of the store past the transaction.
        return self.execute(sql, parameters).fetchall()

    def locked_row(self, sql: str, key: int) -> Any:
        """A write holds the whole file already."""
        found = self.rows(sql, [key])
        return found[0] if found else None

    def select_in(self, sql: str, leading: Sequence[Any], values: Iterable[Any]) -> list[Any]:
        found = []
        for chunk in _chunks(list(values)):
            found += self.rows(sql.replace("...", _marks(len(chunk))), [*leading, *chunk])
        return found

    def select_pairs(
        self, sql: str, leading: Sequence[Any], pairs: Sequence[tuple[int, int]]
    ) -> list[Any]:
        found = []
        # CROSS JOIN fixes the order, so that each pair is one probe of the index.
        joined = sql.replace(" FROM ", " FROM wanted CROSS JOIN ", 1)
        for chunk in _chunks(pairs):
            wanted = f"WITH wanted (one, other) AS (VALUES {','.join(['(?,?)'] * len(chunk))})"
            found += self.rows(f"{wanted} {joined}", [*(n for two in chunk for n in two), *leading])
        return found

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        if TABLES[table].private:
            slots.insert(self, table, columns, rows)
        elif listed := list(rows):
            sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({_marks(len(columns))})"
            self.executemany(sql, listed)

    def lock(self, sql: str, deadline: float) -> None:
        """Run a statement that takes the write lock, and wait for that until the deadline.

        Ctrl-C cannot stop SQLite's own wait, so this one is made of many brief ones.
        """
        while True:
            try:
                self.execute(f"PRAGMA busy_timeout = {_BRIEF_MS}")
                self.rows(sql)
                return
            except sqlite3.OperationalError as error:
                if kind_of(error) != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                # The switch to WAL fails at once, whatever the busy timeout.
                time.sleep(0.002)
            finally:
                self.execute(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}")

    @contextmanager
    def spilling_to_disk(self) -> Iterator[None]:
        """For work on the whole store, whose temporary data may not fit in RAM."""
        self.execute("PRAGMA temp_store = FILE")
        try:
            yield
        finally:
            self.end()
            self.execute("PRAGMA temp_store = MEMORY")

    def close(self) -> None:
        self.is_open = False
        super().close()

    def end(self) -> None:
        if self.is_open and self.in_transaction:
            with suppress(sqlite3.Error):
                self.execute("ROLLBACK")

    abandon = end


def connect(uri: str, *, is_first: bool = False, is_bare: bool = False) -> SqliteConnection:
    """With `is_bare` it has none of the settings, and so has not read the file yet."""
    db = sqlite3.connect(
        uri,
        timeout=LOCK_SECONDS,
        factory=SqliteConnection,
        uri=True,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        db.reported = set()
        # By default, one damaged byte fails the whole statement, and the error quotes the text.
        db.text_factory = methodcaller("decode", "utf-8", "surrogateescape")
        if not is_bare:
            db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
                "PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 0;"
                "PRAGMA temp_store = MEMORY;"
                f"PRAGMA cache_size = -{_FIRST_CACHE_KB if is_first else _OTHER_CACHE_KB};"
            )
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Turn SQLite's errors into messages that say what to do."""
    try:
        yield
    except sqlite3.Error as error:
        advice = _ADVICE.get(kind := kind_of(error), "failed")
        if kind in ("SQLITE_READONLY", "SQLITE_CANTOPEN") and os.access(label, os.W_OK):
            beside = filter(Path.exists, (Path(f"{label}-wal"), Path(f"{label}-shm")))
            if foreign := " and ".join(one.name for one in beside if not os.access(one, os.W_OK)):
                advice = f"is locked by {foreign}, which this account may not write. "
                advice += "Close the store everywhere, and give those files to its owner"
        raise StoreError(f"{label} {advice} ({error}).") from error


def kind_of(error: sqlite3.Error) -> str:
    """The name of its primary result code, such as SQLITE_BUSY."""
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def _chunks(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    for at in range(0, len(values), _VALUES_PER_STATEMENT):
        yield values[at : at + _VALUES_PER_STATEMENT]


def _marks(count: int) -> str:
    return ",".join("?" * count)
