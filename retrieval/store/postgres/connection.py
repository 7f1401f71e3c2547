"""A PostgreSQL connection that runs the store's SQL.

It keeps no state on the server between transactions, so PgBouncer may move it at any commit.
"""

import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.errors import Diagnostic
from psycopg.pq import TransactionStatus

from retrieval.store.base import LOCK_SECONDS
from retrieval.store.postgres.address import Address

SCHEMA = "memsift"

_STORE_LOCK = int.from_bytes(SCHEMA.encode())
_WORTH_COPYING = 4
# A bitmap scan would read and sort the rest of a scope to return one page of it.
_SETTINGS = (
    f"SET LOCAL search_path = {SCHEMA}; SET LOCAL jit = off; SET LOCAL enable_bitmapscan = off"
)
# A failover or recovery starts another postmaster, and restoring a dump makes another schema.
_EPOCH = f"extract(epoch FROM pg_postmaster_start_time()), to_regnamespace('{SCHEMA}')::oid"
_BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}; SELECT {_EPOCH}"


def _begin_writing(lock: str, idle_seconds: int) -> str:
    # Each statement must see what the writer before it committed, whatever the server's default.
    # The idle timeout frees the scopes of a worker that has vanished.
    return (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; {_SETTINGS}; "
        f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{idle_seconds}s'; "
        "SELECT set_config('synchronous_commit', 'on', true) "
        "WHERE current_setting('synchronous_commit') = 'off'; "
        f"SELECT {lock}({_STORE_LOCK}); SELECT {_EPOCH}"
    )


_BEGIN_WRITING = _begin_writing("pg_advisory_xact_lock_shared", LOCK_SECONDS - 10)
# The end of a re-embedding waits for a model.
_BEGIN_ALONE = _begin_writing("pg_advisory_xact_lock", 10 * LOCK_SECONDS)
# A commit waits for the standbys only if it wrote something. One that found its work already done
# must wait too, because that may be the unconfirmed first try of the same call.
_COMMIT_WRITING = (
    "SELECT FROM format WHERE pg_current_xact_id_if_assigned() IS NULL FOR KEY SHARE; COMMIT"
)


class PostgresConnection:
    Error = psycopg.Error

    def __init__(self, address: Address) -> None:
        self.epoch: object = None
        self.row_lock = ""
        self._db = psycopg.connect(**address.options, autocommit=True, prepare_threshold=None)
        # As with a file, a Retriever that is dropped without close() lets go quietly.
        weakref.finalize(self, self._db.close)

    @property
    def is_open(self) -> bool:
        return not self._db.closed

    def begin(self, *, writes: bool, alone: bool) -> None:
        self.row_lock = " FOR UPDATE" if writes else ""
        cursor = self._db.execute(
            _BEGIN_ALONE if alone else _BEGIN_WRITING if writes else _BEGIN_READING
        )
        while cursor.nextset():
            pass
        self.epoch = cursor.fetchone()

    def commit(self) -> bool:
        """False if the server gave up waiting for its standbys, which it only warns of."""
        severities: list[str | None] = []

        def listen(notice: Diagnostic) -> None:
            severities.append(notice.severity_nonlocalized)

        self._db.add_notice_handler(listen)
        try:
            self._db.execute(_COMMIT_WRITING)
        finally:
            self._db.remove_notice_handler(listen)
        return "WARNING" not in severities

    def end(self) -> None:
        """Leave no transaction open. If that fails, the connection is closed."""
        try:
            with suppress(psycopg.Error):
                self._db.rollback()
        finally:
            if self._db.pgconn.transaction_status != TransactionStatus.IDLE:
                self.close()

    def close(self) -> None:
        self._db.close()

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        return self._db.execute(sql.replace("?", "%s"), parameters, binary=True)

    def executemany(self, sql: str, parameters: Iterable[Sequence[Any]], /) -> None:
        rows = list(parameters)
        if len(rows) == 1:
            self.execute(sql, rows[0])
        elif rows:
            self._db.cursor().executemany(sql.replace("?", "%s"), rows)

    def select_in(self, sql: str, leading: Sequence[Any], values: Iterable[Any]) -> list[Any]:
        if not (listed := list(dict.fromkeys(values))):
            return []
        # One probe of the index for each value. Given ANY, or without the OFFSET, the planner
        # scans the whole scope whenever it takes the scope for a small one.
        kind = "text" if isinstance(listed[0], str) else "bigint"
        probe = f"{sql.replace('IN (...)', '= wanted')} OFFSET 0"
        sql = f"SELECT found.* FROM unnest(?::{kind}[]) AS wanted, LATERAL ({probe}) AS found"
        return list(self.execute(sql, [listed, *leading]).fetchall())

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
