"""Recognise the store's tables in a file, create them, or bring them to the present format."""

from retrieval.errors import StoreError
from retrieval.store import migration
from retrieval.store.schema import FORMAT_VERSION, INDEXES, TABLES, Table, check_version
from retrieval.store.sqlite import logfile, slots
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
    for statement in INDEXES:
        db.execute(statement.format(byte_order=db.byte_order))
    _finish(db)


def migrate(db: SqliteConnection, format: int) -> None:
    """Every page that held a text or a name outside the slots is freed, and so overwritten.

    That also clears the copies that earlier deletes left behind.
    """
    moved = ["scopes", "memories", "derivations"]
    moved += ["vectors", "snapshots"] if format == 1 else ["memories_slots"]
    sql = "SELECT type, name FROM sqlite_master WHERE type <> 'table' AND sql IS NOT NULL"
    for kind, name in db.select_in(f"{sql} AND tbl_name IN (...)", [], moved):
        escaped = name.replace('"', '""')
        db.execute(f'DROP {kind} "{escaped}"')
    for name in moved:
        db.execute(f"ALTER TABLE {name} RENAME TO old_{name}")
    for name in TABLES:
        if not db.rows("SELECT 1 FROM sqlite_master WHERE name = ?", [name]):
            _create_table(db, name)
    db.execute("INSERT INTO scopes SELECT *, 0, 0 FROM old_scopes")
    source = "old_memories"
    if format == 1:
        first = f"SELECT rowid FROM old_vectors ORDER BY rowid LIMIT {_MOVED_AT_ONCE}"
        while last := db.rows(first)[-1:]:
            rest = "FROM old_vectors WHERE rowid <= ?"
            page = db.rows(f"SELECT scope, serial, generation, CAST(data AS BLOB) {rest}", last[0])
            db.execute(f"DELETE {rest}", last[0])
            db.insert("vectors", TABLES["vectors"].columns, page)
    else:
        source += " LEFT JOIN old_memories_slots USING (slot)"
        db.execute("ALTER TABLE snapshots ADD checksum BIGINT NOT NULL DEFAULT 0")
        db.execute(
            "CREATE TRIGGER moved AFTER DELETE ON old_memories "
            "BEGIN DELETE FROM old_memories_slots WHERE slot = old.slot; END"
        )
    migration.move_rows(db, format, "old_memories", source)
    if db.rows("SELECT 1 FROM old_memories NOT INDEXED LIMIT 1"):
        raise StoreError("Some memories belong to no scope. Restore the store from a backup.")
    for name in moved:
        db.execute(f"DROP TABLE old_{name}")
    _finish(db)


def _create_table(db: SqliteConnection, name: str) -> None:
    table = plain = TABLES[name]
    if table.private:
        kept = (f"{own} {kind}" for own, kind in table.types.items() if own not in table.private)
        plain = Table(f"{', '.join(kept)}, slot, room", table.key)
    db.execute(f"CREATE TABLE {name} {plain.definition}{' WITHOUT ROWID' * table.is_narrow}")
    for statement in slots.definitions(name) if table.private else ():
        db.execute(statement)


def _finish(db: SqliteConnection) -> None:
    logfile.create(db)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
