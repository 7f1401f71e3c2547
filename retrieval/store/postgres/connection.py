"""A PostgreSQL connection that runs the store's SQL.

It keeps no state on the server between transactions, so PgBouncer may move it at any commit.
Each round trip costs a network's delay, so statements travel together wherever they can.
"""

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
from retrieval.store.postgres.pipeline import Answer, Pipeline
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
        self._pipeline = Pipeline(self._db)
        self._ahead: dict[tuple[Any, ...], Answer] = {}
        """By statement and key, what was read as the transaction began. Any change drops it."""
        self._in_transaction = False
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
        self._in_transaction = True
        version = _VERSION if known_format else "0"
        if access != "read":
            lock, idle = _LOCKS[access]
            self._add(*_BEGIN_WRITING, f"SET LOCAL idle_in_transaction_session_timeout = '{idle}s'")
            self._add_until_deadline(f"SELECT {lock}({_STORE_LOCK})")
        elif 0 < known_format < FORMAT_VERSION:
            # A snapshot does not hide a migration's new tables, so one must not be under way.
            self._add(*_BEGIN_READING, "LOCK TABLE format IN ACCESS SHARE MODE")
        else:
            self._add(*_BEGIN_READING)
            version = str(known_format and FORMAT_VERSION)
        facts = self._pipeline.add(f"SELECT {version}, {_EPOCH}")
        if scopes and known_format == FORMAT_VERSION:
            self._read_ahead(list(scopes))
        self._pipeline.run()
        self.format, *epoch = facts.fetchone()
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
            self._pipeline.run()
            self._in_transaction = False
        finally:
            alarm.cancel()
            self._db.remove_notice_handler(listen)
        return "WARNING" not in severities

    def end(self) -> None:
        """Leave no transaction open. If that fails, the connection is closed."""
        self._pipeline.clear()
        self._ahead.clear()
        try:
            if self._in_transaction and self.is_open:
                self._add("ROLLBACK")
                # Nothing depends on the end of a read, so it is not waited for.
                (self._pipeline.send if self._deadline is None else self._pipeline.run)()
                self._in_transaction = False
        except psycopg.Error:
            self.close()
        if self._expires and time.monotonic() > self._expires:
            self.close()

    def close(self) -> None:
        self._db.close()

    abandon = close

    def whole(self, table: str) -> str:
        return table

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Answer:
        self._ahead.clear()
        return self._answer(self._pipeline.add(sql, parameters))

    def rows(self, sql: str, parameters: Sequence[Any] = (), /) -> list[Any]:
        ahead = self._ahead.pop((sql,), None)
        return (ahead or self._answer(self._pipeline.add(sql, parameters))).rows

    def locked_row(self, sql: str, key: int) -> Any:
        ahead = self._ahead.pop((sql, key), None)
        return (ahead or self._answer(self._add_locking(sql, key))).fetchone()

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> None:
        """A few statements are put off, to travel with the next that needs an answer."""
        for row in parameters:
            self._ahead.clear()
            self._pipeline.add(sql, row)
        if len(self._pipeline) > _MOST_PUT_OFF:
            self._pipeline.run()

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
        self._ahead.clear()
        if len(self._pipeline):
            self._pipeline.run()
        with self._db.cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for row in listed:
                copy.write_row(row)

    def _probe(self, wanted: str, sql: str, parameters: Sequence[Any]) -> list[Any]:
        # One probe of the index for each value. Given ANY, or without the OFFSET, the planner
        # scans the whole scope whenever it takes the scope for a small one.
        return self.rows(
            f"SELECT found.* FROM {wanted}, LATERAL ({sql} OFFSET 0) AS found", parameters
        )

    def _read_ahead(self, scopes: list[str]) -> None:
        is_write, state = self._deadline is not None, select_state(FORMAT_VERSION)
        # A write takes its scopes in order, and may have to create one before it locks the next.
        for key in map(scope_key, scopes[:1] if is_write else scopes):
            self._ahead[state, key] = self._add_locking(state, key)
        if is_write:
            self._ahead[(ACTIVE_EMBEDDER,)] = self._pipeline.add(ACTIVE_EMBEDDER)

    def _add(self, *statements: str) -> None:
        for statement in statements:
            self._pipeline.add(statement)

    def _add_locking(self, sql: str, key: int) -> Answer:
        if self._deadline is None:
            return self._pipeline.add(sql, [key])
        return self._add_until_deadline(f"{sql} FOR UPDATE", key)

    def _add_until_deadline(self, sql: str, *parameters: object) -> Answer:
        """`lock_timeout` starts afresh for each lock, and one row can take several in turn."""
        left = max(round(((self._deadline or 0) - time.monotonic()) * 1000), 1000)
        self._add(f"SET LOCAL lock_timeout = {left}", f"SET LOCAL statement_timeout = {left}")
        answer = self._pipeline.add(sql, parameters)
        self._add("SET LOCAL statement_timeout TO DEFAULT")
        return answer

    def _answer(self, answer: Answer) -> Answer:
        self._pipeline.run()
        return answer

    def _cancel(self) -> None:
        with suppress(psycopg.Error):
            self._db.cancel_safe()
