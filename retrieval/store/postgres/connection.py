"""A PostgreSQL connection that runs the store's SQL.

It keeps no state on the server between transactions, so PgBouncer may move it at any commit.
"""

import threading
import time
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.errors import Diagnostic
from psycopg.pq import Format, TransactionStatus

from retrieval.store.base import LOCK_SECONDS
from retrieval.store.postgres.address import Address
from retrieval.store.schema import FORMAT_VERSION

SCHEMA = "memsift"

Access = Literal["read", "write", "alone"]

_STORE_LOCK = int.from_bytes(SCHEMA.encode())
_WORTH_COPYING = 4
_STANDBY_SECONDS = 60
# A bitmap scan would read and sort the rest of a scope to return one page of it.
_SETTINGS = (
    f"SET LOCAL search_path = {SCHEMA}; SET LOCAL jit = off; SET LOCAL enable_bitmapscan = off"
)
# A failover or recovery starts another postmaster, and restoring a dump makes another schema.
_EPOCH = f"extract(epoch FROM pg_postmaster_start_time()), to_regnamespace('{SCHEMA}')::oid"
_VERSION = "(SELECT max(version) FROM format)"
_BEGIN_READING = (
    f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}; "
    f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'"
)
# Each statement must see what the writer before it committed, whatever the server's default.
# A warning is the only sign that a commit did not reach the standbys, so it must be sent.
_BEGIN_WRITING = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS}; SET LOCAL client_min_messages = warning; "
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
# The idle timeout frees the scopes of a worker that has vanished. It is longer for a write that
# runs alone, because the end of a re-embedding waits for a model.
_LOCKS = {
    "write": ("pg_advisory_xact_lock_shared", LOCK_SECONDS - 10),
    "alone": ("pg_advisory_xact_lock", 10 * LOCK_SECONDS),
}


class _LenientText(Loader):
    """One damaged byte must not fail a whole statement. The memory's checksum shows it."""

    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8", "surrogateescape")


class PostgresConnection:
    Error = psycopg.Error
    byte_order = '"C"'

    def __init__(self, address: Address, reported: set[object]) -> None:
        self.epoch: object = None
        self.format = 0
        self.reported = reported
        self._deadline: float | None = None
        """When a write stops waiting for locks. None in a read."""
        self._expires: float | None = None
        options: dict[str, Any] = address.options | {"autocommit": True, "prepare_threshold": None}
        try:
            self._db = psycopg.connect(**options)
        except psycopg.OperationalError:
            if not address.accepts_standby:
                raise
            options["target_session_attrs"] = "any"
            self._db = psycopg.connect(**options)
            # A standby may lag, so the primary is looked for again before long.
            self._expires = time.monotonic() + _STANDBY_SECONDS
        self._db.adapters.register_loader("text", _LenientText)
        # As with a file, a Retriever that is dropped without close() lets go quietly.
        weakref.finalize(self, self._db.close)

    @property
    def is_open(self) -> bool:
        return not self._db.closed

    def begin(self, access: Access, known_format: int, deadline: float) -> None:
        """`known_format` is the last that was seen, or 0 if there may be no store yet."""
        self._deadline = None if access == "read" else deadline
        version = _VERSION if known_format else "0"
        if access != "read":
            lock, idle = _LOCKS[access]
            start = f"{_BEGIN_WRITING}; SET LOCAL idle_in_transaction_session_timeout = '{idle}s'; "
            start += self._until_deadline(f"SELECT {lock}({_STORE_LOCK})")
        elif known_format == 1:
            # A snapshot does not hide a migration's new tables, so one must not be under way.
            start = f"{_BEGIN_READING}; LOCK TABLE format IN ACCESS SHARE MODE"
        else:
            start, version = _BEGIN_READING, str(known_format and FORMAT_VERSION)
        self.format, *epoch = self._last_row(f"{start}; SELECT {version}, {_EPOCH}")
        self.epoch = tuple(epoch)

    def commit(self, last_statement: str, deadline: float) -> bool:
        """False if the wait for the standbys was given up, by the server or at the deadline."""
        severities: list[str | None] = []

        def listen(notice: Diagnostic) -> None:
            severities.append(notice.severity_nonlocalized)

        # No setting limits that wait, so it can only be cancelled from outside.
        alarm = threading.Timer(max(deadline - time.monotonic(), 1), self._cancel)
        alarm.daemon = True
        self._db.add_notice_handler(listen)
        try:
            # Python starts no thread once it is shutting down, but a last write must still work.
            with suppress(RuntimeError):
                alarm.start()
            self._db.execute(f"{last_statement}; COMMIT")
        finally:
            alarm.cancel()
            self._db.remove_notice_handler(listen)
        return "WARNING" not in severities

    def end(self) -> None:
        """Leave no transaction open. If that fails, the connection is closed."""
        with suppress(psycopg.Error):
            self._db.rollback()
        is_idle = self._db.pgconn.transaction_status == TransactionStatus.IDLE
        if not is_idle or (self._expires and time.monotonic() > self._expires):
            self.close()

    def close(self) -> None:
        self._db.close()

    abandon = close

    def whole(self, table: str) -> str:
        return table

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        return self._db.execute(sql.replace("?", "%s"), parameters, binary=True)

    def rows(self, sql: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        found: list[Any] = self.execute(sql, parameters).fetchall()
        return found

    def locked_row(self, sql: str, key: int) -> Any:
        if self._deadline is None:
            return self.execute(sql, [key]).fetchone()
        return self._last_row(self._until_deadline(f"{sql.replace('?', str(key))} FOR UPDATE"))

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> None:
        rows = list(parameters)
        if len(rows) == 1:
            self.execute(sql, rows[0])
        elif rows:
            self._db.cursor().executemany(sql.replace("?", "%s"), rows)

    def select_in(self, sql: str, leading: Sequence[Any], values: Iterable[Any]) -> list[Any]:
        if not (listed := list(dict.fromkeys(values))):
            return []
        kind = "text" if isinstance(listed[0], str) else "bigint"
        wanted = f"unnest(?::{kind}[]) AS wanted"
        return self._probe(wanted, sql.replace("IN (...)", "= wanted"), [listed, *leading])

    def select_pairs(
        self, sql: str, leading: Sequence[Any], pairs: Sequence[tuple[int, int]]
    ) -> list[Any]:
        wanted = "unnest(?::bigint[], ?::bigint[]) AS wanted (one, other)"
        halves = map(list, zip(*pairs, strict=True))
        return self._probe(wanted, sql, [*halves, *leading]) if pairs else []

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        listed, target = list(rows), f"{table} ({', '.join(columns)})"
        if len(listed) < _WORTH_COPYING:
            self.executemany(
                f"INSERT INTO {target} VALUES ({','.join('?' * len(columns))})", listed
            )
            return
        with self._db.cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for row in listed:
                copy.write_row(row)

    def _probe(self, wanted: str, sql: str, parameters: Sequence[Any]) -> list[Any]:
        # One probe of the index for each value. Given ANY, or without the OFFSET, the planner
        # scans the whole scope whenever it takes the scope for a small one.
        return self.rows(
            f"SELECT found.* FROM {wanted}, LATERAL ({sql} OFFSET 0) AS found", parameters
        )

    def _until_deadline(self, statement: str) -> str:
        """`lock_timeout` starts afresh for each lock, and one row can take several in turn."""
        left = max(round(((self._deadline or 0) - time.monotonic()) * 1000), 1000)
        return (
            f"SET LOCAL lock_timeout = {left}; SET LOCAL statement_timeout = {left}; {statement}; "
            "SET LOCAL statement_timeout TO DEFAULT"
        )

    def _last_row(self, statements: str) -> Any:
        """Runs several statements in one round trip. The row is that of the last SELECT."""
        cursor, row = self._db.execute(statements), None
        while True:
            row = cursor.fetchone() if cursor.description else row
            if not cursor.nextset():
                return row

    def _cancel(self) -> None:
        with suppress(psycopg.Error):
            self._db.cancel_safe()
