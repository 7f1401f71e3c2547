"""A PostgreSQL connection that runs the store's SQL.

It keeps no state on the server between transactions, so PgBouncer may move it at any commit.
Each round trip costs a network's delay, so statements travel together wherever they can.
"""

import sys
import threading
import time
import weakref
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.errors import Diagnostic
from psycopg.pq import Format

from retrieval.store.base import LOCK_SECONDS
from retrieval.store.catalog import ACTIVE_EMBEDDER
from retrieval.store.postgres.address import Address
from retrieval.store.reader import select_state
from retrieval.store.schema import FORMAT_VERSION, scope_key

SCHEMA = "memsift"

Access = Literal["read", "write", "alone"]

_STORE_LOCK = int.from_bytes(SCHEMA.encode())
_WORTH_COPYING = 4
_MOST_PUT_OFF = 32
_STANDBY_SECONDS = 60
# A bitmap scan would read and sort the rest of a scope to return one page of it.
_SETTINGS = (
    f"SET LOCAL search_path = {SCHEMA}",
    "SET LOCAL jit = off",
    "SET LOCAL enable_bitmapscan = off",
)
_NO_TIME_LIMIT = "SET LOCAL statement_timeout TO DEFAULT"
# A failover or recovery starts another postmaster, and restoring a dump makes another schema.
_EPOCH = f"extract(epoch FROM pg_postmaster_start_time()), to_regnamespace('{SCHEMA}')::oid"
_VERSION = "(SELECT max(version) FROM format)"
_BEGIN_READING = (
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
    *_SETTINGS,
    f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'",
)
# Each statement must see what the writer before it committed, whatever the server's default.
# A warning is the only sign that a commit did not reach the standbys, so it must be sent.
_BEGIN_WRITING = (
    "BEGIN ISOLATION LEVEL READ COMMITTED",
    *_SETTINGS,
    "SET LOCAL client_min_messages = warning",
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'",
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
        self._queued: list[tuple[str, Sequence[Any]]] = []
        self._ahead: dict[tuple[Any, ...], list[Any]] = {}
        """By statement and key, what was read as the transaction began. Any change drops it."""
        # As with a file, a Retriever that is dropped without close() lets go quietly.
        weakref.finalize(self, self._db.close)

    @property
    def is_open(self) -> bool:
        return not self._db.closed

    def begin(
        self, access: Access, known_format: int, deadline: float, scopes: Collection[str] = ()
    ) -> None:
        """`known_format` is the last that was seen, or 0 if there may be no store yet.

        The same round trip brings what the caller will ask first about `scopes`.
        """
        self._deadline = None if access == "read" else deadline
        version = _VERSION if known_format else "0"
        if access != "read":
            lock, idle = _LOCKS[access]
            self._add(*_BEGIN_WRITING, f"SET LOCAL idle_in_transaction_session_timeout = '{idle}s'")
            self._add(*self._time_limits(), f"SELECT {lock}({_STORE_LOCK})", _NO_TIME_LIMIT)
        elif 0 < known_format < FORMAT_VERSION:
            # A snapshot does not hide a migration's new tables, so one must not be under way.
            self._add(*_BEGIN_READING, "LOCK TABLE format IN ACCESS SHARE MODE")
        else:
            self._add(*_BEGIN_READING)
            version = str(known_format and FORMAT_VERSION)
        places: dict[tuple[Any, ...], int] = {}
        if scopes and known_format == FORMAT_VERSION:
            state = select_state(FORMAT_VERSION)
            # A write takes its scopes in order, and may have to create one before it locks another.
            for key in map(scope_key, scopes if access == "read" else [*scopes][:1]):
                places[state, key] = self._add_locking(state, key)
            if access != "read":
                places[(ACTIVE_EMBEDDER,)] = self._add(ACTIVE_EMBEDDER)
        self._add(f"SELECT {version}, {_EPOCH}")
        answers = self._send()
        self._ahead = {question: answers[at] for question, at in places.items()}
        [(self.format, *epoch)] = answers[-1]
        self.epoch = tuple(epoch)

    def commit(self, last_statements: Sequence[str], deadline: float) -> bool:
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
            self._add(*last_statements, "COMMIT")
            self._send()
        finally:
            alarm.cancel()
            self._db.remove_notice_handler(listen)
        return "WARNING" not in severities

    def end(self) -> None:
        """Leave no transaction open. If that fails, the connection is closed."""
        self._queued, self._ahead = [], {}
        try:
            self._db.rollback()
        except psycopg.Error:
            self.close()
        if self._expires and time.monotonic() > self._expires:
            self.close()

    def close(self) -> None:
        self._db.close()

    abandon = close

    def whole(self, table: str) -> str:
        return table

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        self._ahead.clear()
        return self.rows(sql, parameters)

    def rows(self, sql: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        if (ahead := self._ahead.pop((sql,), None)) is not None:
            return ahead
        self._queued.append((sql, parameters))
        return self._send()[-1]

    def locked_row(self, sql: str, key: int) -> Any:
        if (found := self._ahead.pop((sql, key), None)) is None:
            at = self._add_locking(sql, key)
            found = self._send()[at]
        return found[0] if found else None

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> None:
        """A few statements are put off, to travel with the next that needs an answer."""
        for row in parameters:
            self._ahead.clear()
            self._queued.append((sql, row))
        if len(self._queued) > _MOST_PUT_OFF:
            self._send()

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
            marks = ",".join("?" * len(columns))
            self.executemany(f"INSERT INTO {target} VALUES ({marks})", listed)
            return
        self._ahead.clear()
        if self._queued:
            self._send()
        with self._db.cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for row in listed:
                copy.write_row(row)

    def _probe(self, wanted: str, sql: str, parameters: Sequence[Any]) -> list[Any]:
        # One probe of the index for each value. Given ANY, or without the OFFSET, the planner
        # scans the whole scope whenever it takes the scope for a small one.
        probes = f"SELECT found.* FROM {wanted}, LATERAL ({sql} OFFSET 0) AS found"
        return self.rows(probes, parameters)

    def _add(self, *statements: str) -> int:
        """Returns the place of the last among the answers of the next `_send`."""
        self._queued += ((sql, ()) for sql in statements)
        return len(self._queued) - 1

    def _add_locking(self, sql: str, key: int) -> int:
        if self._deadline is None:
            self._queued.append((sql, [key]))
            return len(self._queued) - 1
        self._add(*self._time_limits())
        self._queued.append((f"{sql} FOR UPDATE", [key]))
        return self._add(_NO_TIME_LIMIT) - 1

    def _time_limits(self) -> list[str]:
        """`lock_timeout` starts afresh for each lock, and one row can take several in turn."""
        left = max(round(((self._deadline or 0) - time.monotonic()) * 1000), 1000)
        return [f"SET LOCAL lock_timeout = {left}", f"SET LOCAL statement_timeout = {left}"]

    def _send(self) -> list[list[Any]]:
        """The rows of each queued statement, in one round trip. The first error is raised."""
        queued, self._queued = self._queued, []
        if len(queued) == 1:
            return [_rows_of(self._run(*queued[0]))]
        failure: BaseException | None = None
        outer = sys.exception()
        try:
            with self._db.pipeline():
                try:
                    cursors = [self._run(*statement) for statement in queued]
                except psycopg.Error as error:
                    # Raised through the pipeline, it would make psycopg log those that follow.
                    failure = error
        except Exception as error:
            failure = failure or error
        if failure is None:
            return list(map(_rows_of, cursors))
        # As a pipeline ends, psycopg raises what follows from a failure or Ctrl-C in its place.
        while (
            (cause := failure.__context__) and cause is not outer and not isinstance(cause, OSError)
        ):
            failure = cause
        raise failure

    def _run(self, sql: str, parameters: Sequence[Any]) -> psycopg.Cursor[Any]:
        """The parameters travel apart from the statement, so that no log quotes them."""
        sql = sql.replace("?", "%s") if parameters else sql
        return self._db.execute(sql, parameters or None, binary=True)

    def _cancel(self) -> None:
        with suppress(psycopg.Error):
            self._db.cancel_safe()


def _rows_of(cursor: psycopg.Cursor[Any]) -> list[Any]:
    return [] if cursor.rownumber is None else cursor.fetchall()
