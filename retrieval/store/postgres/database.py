"""One PostgreSQL database: opening it, transactions, outages and errors."""

import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import psycopg
from psycopg import errors

from retrieval.errors import StoreError
from retrieval.store import migration, retries
from retrieval.store.base import LOCKED, Connection, NoStoreError, lock_deadline
from retrieval.store.connections import ConnectionPool
from retrieval.store.locks import FairSemaphore
from retrieval.store.postgres import tables
from retrieval.store.postgres.address import Address
from retrieval.store.postgres.connection import Access, PostgresConnection
from retrieval.store.postgres.receipts import Receipt
from retrieval.store.retries import InDoubt, Interrupted, retried
from retrieval.store.schema import FORMAT_VERSION, check_version
from retrieval.system.libraries import first_line

CONNECTIONS = 10
_KEPT_FOR_READERS = 2

_ADVICE: dict[type, str] = {
    errors.LockNotAvailable: LOCKED,
    errors.DiskFull: "cannot grow: the disk is full. The write was undone",
    errors.ReadOnlySqlTransaction: "is read-only, as a standby is",
}
_CONFLICTS = (errors.DeadlockDetected, errors.SerializationFailure)


class PostgresDatabase:
    def __init__(self, url: str, *, read_only: bool = False) -> None:
        self._address = address = Address(url, read_only=read_only)
        self.label = address.label
        reported: set[object] = set()
        self._pool = ConnectionPool(
            lambda _: PostgresConnection(address, reported), self.label, limit=CONNECTIONS
        )
        # Writers to one scope wait here, where they hold no connection.
        self._scopes = FairSemaphore(f"{self.label} {LOCKED}.")
        self._writers = FairSemaphore(f"{self.label} {LOCKED}.", CONNECTIONS - _KEPT_FOR_READERS)
        self.format = 0
        self._has_answered = False
        self._outage: tuple[float, float] | None = None
        """When the first and the last attempt failed, if none has succeeded since."""
        try:
            with self.reading() as db:
                self.format = tables.version(db, self.label)
            if not read_only:
                migration.attempt(self, self._bring_up_to_date)
            elif self.format == 0:
                raise NoStoreError(f"There is no store in {self.label}.")
        except BaseException:
            self.close()
            raise

    def reading(self, scopes: Collection[str] = ()) -> AbstractContextManager[Connection]:
        return self._transaction("read", lock_deadline(), scopes)

    @contextmanager
    def writing(self, scopes: Collection[str] = (), *, alone: bool = False) -> Iterator[Connection]:
        if self.format != FORMAT_VERSION:
            self._bring_up_to_date()
        deadline, receipt = lock_deadline(), None
        with self._scopes.held(deadline, scopes), self._writers.held(deadline):
            try:
                with self._transaction("alone" if alone else "write", deadline, scopes) as db:
                    yield db
                    receipt = Receipt()
                    self._commit(db, *receipt.statements)
            except Interrupted as error:
                if receipt is None or not self._was_made(receipt, error):
                    raise

    def confirm(self) -> None:
        with self.writing():
            pass

    def scrub(self) -> None:
        """No client can reach a server's dead rows and log. docs/deployment.md says who can."""

    def compact(self) -> None:
        raise StoreError(f"{self.label} is a server, whose space is for its own VACUUM to free.")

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

    @retried
    def _bring_up_to_date(self) -> None:
        """It looks first at what there is, so it can be repeated without a receipt."""
        with self._transaction("alone", lock_deadline()) as db:
            found = tables.version(db, self.label)
            if found == 0:
                tables.create(db, self.label)
            elif found < FORMAT_VERSION:
                tables.migrate(db, self.label, found)
            self._commit(db)
        self.format = FORMAT_VERSION

    def _commit(self, db: PostgresConnection, *last_statements: str, deadline: float = 0) -> None:
        if not db.commit(last_statements, deadline or time.monotonic() + retries.OUTAGE_SECONDS):
            raise Interrupted(f"{self.label} stopped waiting for its standbys.")

    def _was_made(self, receipt: Receipt, cause: StoreError) -> bool:
        """Ask the server about a commit that was not confirmed. Raises if it cannot say."""
        deadline = time.monotonic() + retries.OUTAGE_SECONDS
        while time.monotonic() < deadline:
            try:
                with self._transaction("write", deadline) as db:
                    is_made = receipt.settle(db)
                    self._commit(db, deadline=deadline)
                if is_made or not receipt.may_be_pruned:
                    return is_made
                break
            except Interrupted:
                time.sleep(retries.PAUSE_SECONDS)
            except StoreError:
                break
        raise InDoubt(f"{cause} The write may or may not have been made.") from None

    @contextmanager
    def _transaction(
        self, access: Access, deadline: float, scopes: Collection[str] = ()
    ) -> Iterator[PostgresConnection]:
        """Undone at the end, unless the caller has committed it.

        It waits out an outage. A server that has never answered is more likely a mistake.
        """
        while True:
            db = None
            try:
                with self._pool.lend(deadline) as db:
                    try:
                        db.begin(access, self.format, deadline, scopes)
                    except psycopg.Error as error:
                        if not db.is_open:
                            raise
                        raise self._failure(error, db) from None
                    self._has_answered, self._outage = True, None
                    if db.format:
                        self.format = check_version(db.format, self.label)
                    if db.format == 1 and access == "read":
                        raise StoreError(
                            f"{self.label} has format 1, which must be migrated before it can be "
                            "read. Run `memsift upgrade` as the role that owns its tables."
                        )
                    try:
                        yield db
                    except psycopg.Error as error:
                        raise self._failure(error, db) from None
                    return
            except psycopg.Error as error:
                may_pass = db is None or not db.is_open
                if may_pass:
                    # If one connection was lost, the idle ones probably were too.
                    self._pool.close_idle()
                if not (may_pass and self._has_answered and self._may_wait()):
                    what = "failed" if db else "cannot be reached"
                    raise StoreError(self._explain(error, what)) from None
            time.sleep(retries.PAUSE_SECONDS)

    def _may_wait(self) -> bool:
        """All calls share one deadline, so that a long outage refuses them and queues none."""
        now = time.monotonic()
        first, last = self._outage or (now, now)
        first = now if now - last > retries.OUTAGE_SECONDS else first
        self._outage = first, now
        return now - first < retries.OUTAGE_SECONDS

    def _failure(self, error: psycopg.Error, db: PostgresConnection) -> StoreError:
        if not db.is_open:
            self._pool.close_idle()
            return Interrupted(self._explain(error, "lost its connection"))
        may_pass = isinstance(error, _CONFLICTS)
        if isinstance(error, errors.ReadOnlySqlTransaction):
            # A new connection may find the new primary.
            db.close()
            self._pool.close_idle()
            may_pass = self._address.has_several_hosts
        return (Interrupted if may_pass else StoreError)(self._explain(error))

    def _explain(self, error: psycopg.Error, otherwise: str = "failed") -> str:
        # The detail of a server's error can quote a memory.
        cause = error.diag.message_primary or first_line(error)
        what = _ADVICE.get(type(error), otherwise)
        if isinstance(error, errors.QueryCanceled):
            what = f"{LOCKED}, or a statement was cancelled"
        return f"{self.label} {what} ({' '.join(cause.split())})."
