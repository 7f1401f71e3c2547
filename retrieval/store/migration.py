"""Bring the rows of a store of format 1 or 2 into the present tables. Only this knows format 1."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from retrieval.core.memory import Stored
from retrieval.errors import StoreError
from retrieval.store import rows
from retrieval.store.adoption import adopt
from retrieval.store.base import Connection, Database
from retrieval.store.schema import FORMAT_VERSION, INDEXES, checksum_of, column_in
from retrieval.store.scope_writer import ScopeWriter

_AT_ONCE = 256
_NEW_IN_FORMAT_2 = ("tags", "passages", "session_key", "checksum")
_LACKING_IN_FORMAT_1 = dict.fromkeys(_NEW_IN_FORMAT_2, "NULL") | {"pinned": "0"}


def move_rows(db: Connection, format: int, table: str, source: str) -> None:
    """The tables have their new columns, and the old memories are in `table`.

    `source` is what to select them from. They are deleted as they are read, so that new rows can
    take their space.
    """
    db.format = FORMAT_VERSION
    lacking = _LACKING_IN_FORMAT_1 if format == 1 else {}
    columns = ", ".join(lacking.get(name) or column_in(2, name) for name in rows.COLUMNS)
    if format == 1:
        db.execute("DELETE FROM snapshots")
    for scope in _scopes(db, table):
        # On a server the new rows are in the same table, but never past the last that was read.
        where, after = "WHERE scope = ? AND serial > ?", -1
        select = f"SELECT {columns} FROM {source} {where} ORDER BY serial LIMIT {_AT_ONCE}"
        while page := scope.rows(select, after):
            memories = [_read_format_1(row) if format == 1 else rows.read(row, 2) for row in page]
            bounds = after, (after := memories[-1].serial)
            scope.execute(f"DELETE FROM {table} {where} AND serial <= ?", [bounds])
            pairs = zip(memories, page, strict=True)
            scope.insert(memories, {one.serial: row[rows.RETIRED_AT] for one, row in pairs})
        sql = "SELECT block, stamp, through FROM snapshots WHERE scope = ?"
        update = "UPDATE snapshots SET revision = ?, checksum = ? WHERE scope = ? AND block = ?"
        for block, stamp, through in scope.rows(sql):
            checksum = checksum_of(block, stamp, scope.revision, through)
            db.executemany(update, [(scope.revision, checksum, scope.key, block)])
    for statement in INDEXES:
        db.execute(statement.format(byte_order=db.byte_order))
    for scope in _scopes(db, "memories"):
        adopt(scope)


def attempt(database: Database, bring_up_to_date: Callable[[], None]) -> None:
    """A store of format 2 that cannot be migrated, as on a full disk, is still of use."""
    try:
        if database.format != FORMAT_VERSION:
            bring_up_to_date()
    except StoreError as error:
        if database.format != 2:
            raise
        outlook = "it can be searched, and each write tries again to migrate it"
        logging.getLogger("memsift").warning("The store stays in format 2: %s. %s", outlook, error)


def _scopes(db: Connection, memories: str) -> Iterator[ScopeWriter]:
    sql = (
        "SELECT name, scope, instance, revision, next_serial, "
        f"(SELECT max(serial) + 1 FROM {memories} WHERE {memories}.scope = scopes.scope) "
        f"FROM scopes WHERE scope > ? ORDER BY scope LIMIT {_AT_ONCE}"
    )
    after = -(2**63)
    while page := db.rows(sql, [after]):
        for name, after, instance, revision, next_serial, used in page:
            next_serial = max(next_serial, used or 0)
            db.executemany(
                "UPDATE scopes SET next_serial = ?, checksum = ? WHERE scope = ?",
                [(next_serial, checksum_of(after, instance, revision, next_serial), after)],
            )
            yield ScopeWriter(db, name, create=False)


def _read_format_1(row: Sequence[Any]) -> Stored:
    """It has no checksums, so a part is damaged only if it cannot be read at all."""
    stored, part = rows.read(rows.with_checksum(row), 2), "metadata"
    try:
        json.loads(stored.record.metadata or "{}").keys()
        part = "fields"
        if stored.to_memory("") and stored.spans:
            return stored
    except rows.UNREADABLE:
        pass
    return rows.salvaged(stored, stored.damage or (part,))
