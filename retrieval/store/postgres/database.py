"""One PostgreSQL database: opening it, transactions, outages and errors."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import psycopg
from psycopg import errors

from retrieval.errors import StoreError
from retrieval.libraries import first_line
from retrieval.store import retries
from retrieval.store.base import LOCK_SECONDS, Connection, NoStoreError
from retrieval.store.connections import ConnectionPool
from retrieval.store.postgres import tables
from retrieval.store.postgres.address import Address
from retrieval.store.postgres.connection import PostgresConnection
from retrieval.store.retries import InDoubt, Interrupted

CONNECTIONS = 10

_ADVICE: dict[type, str] = {
    errors.LockNotAvailable: f"stayed locked by another writer for {LOCK_SECONDS} s",
    errors.DiskFull: "cannot grow: the disk is full. The write was undone",
    errors.ReadOnlySqlTransaction: "is read-only, as a standby is",
}
_CONFLICTS = (errors.DeadlockDetected, errors.SerializationFailure)


class PostgresDatabase:
    def __init__(self, url: str, *, read_only: bool = False) -> None:
        self._address = Address(url)
        self.label = self._address.label
        self._pool = ConnectionPool(partial(PostgresConnection, self._address), limit=CONNECTIONS)
        self._has_answered = False
        self._outage: tuple[float, float] | None = None
        """When the first and the last attempt failed, if none has succeeded since."""
        try:
            self._check_or_create(read_only)
        except BaseException:
            self.close()
            raise

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction(writes=False, alone=False)

    def writing(self, *, alone: bool = False) -> AbstractContextManager[Connection]:
        return self._transaction(writes=True, alone=alone)

    def confirm(self) -> None:
        with self.writing():
            pass

    def scrub(self) -> None:
        """No client can reach a server's dead rows and log. docs/deployment.md says who can."""

    def holds(self, path: Path) -> bool:
        return False

    def size(self) -> int:
        with self.reading() as db:
            return tables.size(db)

    def check_files(self) -> list[str]:
        """Pages are for the server's own checksums and pg_amcheck."""
        return []

    def close(self) -> None:
        self._pool.close()

    def _check_or_create(self, read_only: bool) -> None:
        with self.reading() as db:
            if not tables.is_new(db, self.label):
                return
        if read_only:
            raise NoStoreError(f"There is no store in {self.label}.")
        with self.writing(alone=True) as db:
            if tables.is_new(db, self.label):
                tables.create(db, self.label)

    @contextmanager
    def _transaction(self, *, writes: bool, alone: bool) -> Iterator[Connection]:
        db, is_committing = self._begin(writes, alone), False
        try:
            yield db
            is_committing = True
            if writes and not db.commit():
                raise InDoubt(f"{self.label} stopped waiting for its standbys.")
        except psycopg.Error as error:
            raise self._failure(error, db, is_committing) from None
        finally:
            self._release(db)

    def _begin(self, writes: bool, alone: bool) -> PostgresConnection:
        """Waits out an outage. A server that has never answered is more likely a mistake."""
        while True:
            db = None
            try:
                db = self._pool.take()
                db.begin(writes=writes, alone=alone)
            except BaseException as error:
                may_pass = db is None or not db.is_open
                if db:
                    self._release(db)
                if not isinstance(error, psycopg.Error):
                    raise
                if not (may_pass and self._has_answered and self._may_wait()):
                    what = "failed" if db else "cannot be reached"
                    raise StoreError(self._explain(error, what)) from None
                time.sleep(retries.PAUSE_SECONDS)
            else:
                self._has_answered, self._outage = True, None
                return db

    def _may_wait(self) -> bool:
        """All calls share one deadline, so that a long outage refuses them and queues none."""
        now = time.monotonic()
        first, last = self._outage or (now, now)
        first = now if now - last > retries.OUTAGE_SECONDS else first
        self._outage = first, now
        return now - first < retries.OUTAGE_SECONDS

    def _release(self, db: PostgresConnection) -> None:
        try:
            db.end()
        finally:
            if not db.is_open:
                # If one connection was lost, the idle ones probably were too.
                self._pool.close_idle()
            self._pool.give_back(db if db.is_open else None)

    def _failure(
        self, error: psycopg.Error, db: PostgresConnection, is_committing: bool
    ) -> StoreError:
        if not db.is_open:
            lost = self._explain(error, "lost its connection")
            return InDoubt(lost) if is_committing else Interrupted(lost)
        may_pass = isinstance(error, _CONFLICTS)
        if isinstance(error, errors.ReadOnlySqlTransaction):
            # A new connection may find the new primary.
            db.close()
            may_pass = self._address.has_several_hosts
        return (Interrupted if may_pass else StoreError)(self._explain(error))

    def _explain(self, error: psycopg.Error, otherwise: str = "failed") -> str:
        # The detail of a server's error can quote a memory.
        cause = error.diag.message_primary or first_line(error)
        what = _ADVICE.get(type(error), otherwise)
        return f"{self.label} {what} ({' '.join(cause.split())})."
