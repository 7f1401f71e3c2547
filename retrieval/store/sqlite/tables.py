"""Recognise the store's tables in a file, create them, or bring them to the present format."""

from collections.abc import Iterator
from typing import Any

from retrieval.errors import StoreError
from retrieval.store import rows
from retrieval.store.reader import select_memories
from retrieval.store.schema import FORMAT_VERSION, INDEXES, TABLES, check_version
from retrieval.store.sqlite import slots
from retrieval.store.sqlite.connection import SqliteConnection

APPLICATION_ID = int.from_bytes(b"sift")
_MOVED_AT_ONCE = 256


def version(db: SqliteConnection, label: str) -> int:
    """The store's format, or 0 if it is new. Raises if this release cannot read it."""
    [(owner,)], [(found,)] = db.rows("PRAGMA application_id"), db.rows("PRAGMA user_version")
    if not (owner or found or db.rows("SELECT 1 FROM sqlite_master LIMIT 1")):
        return 0
    if owner != APPLICATION_ID:
        raise StoreError(f"{label} is another program's database, not a memsift store.")
    return check_version(found, label)


def create(db: SqliteConnection) -> None:
    for name in TABLES:
        _create_table(db, name)
    _finish(db)


def migrate(db: SqliteConnection) -> None:
    """From format 1. Every page that held private values is freed, and so overwritten.

    That also clears the copies that earlier deletes left behind. Snapshots are made again later.
    """
    for index in ("memories_by_id", "memories_by_revision", "successors", "derivations_by_source"):
        db.execute(f"DROP INDEX {index}")
    db.execute("DROP TABLE snapshots")
    moved = ("scopes", "memories", "vectors")
    for name in moved:
        db.execute(f"ALTER TABLE {name} RENAME TO old_{name}")
    for name in (*moved, "tokens", "snapshots"):
        _create_table(db, name)
    db.execute("INSERT INTO scopes SELECT * FROM old_scopes")
    others = ("scope", "revision", "retired_at")
    select = select_memories(1, "old_memories").replace("SELECT", f"SELECT {', '.join(others)},", 1)
    for page in _drain(db, "old_memories", select):
        converted = ((*row[:3], *rows.row_of(rows.read(row[3:], 1))) for row in page)
        db.insert("memories", [*others, *rows.WRITTEN], converted)
    select = "SELECT scope, serial, generation, CAST(data AS BLOB) FROM old_vectors"
    for page in _drain(db, "old_vectors", select):
        db.insert("vectors", TABLES["vectors"].columns, page)
    for name in moved:
        db.execute(f"DROP TABLE old_{name}")
    _finish(db)


def _drain(db: SqliteConnection, table: str, select: str) -> Iterator[list[Any]]:
    """The rows, deleted as they are read. New rows take their pages, so the file barely grows."""
    first = f"SELECT rowid FROM {table} ORDER BY rowid LIMIT {_MOVED_AT_ONCE}"
    while last := db.rows(first)[-1:]:
        page = db.rows(f"{select} WHERE rowid <= ? ORDER BY rowid", last[0])
        db.execute(f"DELETE FROM {table} WHERE rowid <= ?", last[0])
        yield page


def _create_table(db: SqliteConnection, name: str) -> None:
    table = TABLES[name]
    if table.private:
        plain = {
            column: kind for column, kind in table.types.items() if column not in table.private
        }
        table = table._replace(types=plain | dict.fromkeys(("slot", "room"), "BIGINT NOT NULL"))
    db.execute(f"CREATE TABLE {name} {table.definition}{' WITHOUT ROWID' * table.is_narrow}")
    for statement in slots.definitions(name) if table.private else ():
        db.execute(statement)


def _finish(db: SqliteConnection) -> None:
    for statement in INDEXES:
        db.execute(statement.format(byte_order=db.byte_order))
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
