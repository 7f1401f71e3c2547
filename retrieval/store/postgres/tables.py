"""Recognise the store's tables on a server, or create them."""

from retrieval.errors import StoreError
from retrieval.store.base import Connection
from retrieval.store.postgres.connection import SCHEMA
from retrieval.store.schema import FORMAT_VERSION, INDEXES, TABLES, Table, check_version

PARTITIONS = 16
_OWN = f"pg_class WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = '{SCHEMA}')"


def is_new(db: Connection, label: str) -> bool:
    """Raises if it is neither new nor a store that this version reads."""
    names = {name for (name,) in db.execute(f"SELECT relname FROM {_OWN} AND NOT relispartition")}
    if not names:
        return True
    if not names >= {"format", "memories"}:
        raise StoreError(f"The schema {SCHEMA} of {label} is another program's, not a store.")
    if not db.execute("SELECT has_schema_privilege(?, 'USAGE')", [SCHEMA]).fetchone()[0]:
        raise StoreError(f"{label} lacks the privilege USAGE on the schema {SCHEMA}.")
    check_version(db.execute("SELECT max(version) FROM format").fetchone()[0], label)
    return False


def create(db: Connection, label: str) -> None:
    encoding = db.execute("SELECT current_setting('server_encoding')").fetchone()[0]
    if encoding != "UTF8":
        raise StoreError(f"{label} has the encoding {encoding}. A store needs a UTF8 database.")
    # IF NOT EXISTS would ask for the right to create schemas even where one is ready for us.
    if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]).fetchone():
        db.execute(f"CREATE SCHEMA {SCHEMA}")
    db.execute("CREATE TABLE format (version INTEGER PRIMARY KEY)")
    db.execute("INSERT INTO format VALUES (?)", [FORMAT_VERSION])
    for name, table in TABLES.items():
        spread = " PARTITION BY HASH (scope)" if table.is_scoped else ""
        db.execute(f"CREATE TABLE {name} {table.definition.replace('BLOB', 'BYTEA')}{spread}")
        for part in range(PARTITIONS if table.is_scoped else 0):
            db.execute(
                f"CREATE TABLE {name}_{part} PARTITION OF {name} "
                f"FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {part})"
            )
        if table.is_scoped:
            db.execute(f"ALTER TABLE {name} {_without_statistics(table)}")
    for statement in INDEXES:
        db.execute(statement)


def _without_statistics(table: Table) -> str:
    """By its statistics a new scope has one row, so the planner would scan it for every lookup.

    They would also keep samples of erased text.
    """
    return ", ".join(f"ALTER {column} SET STATISTICS 0" for column in table.columns)


def size(db: Connection) -> int:
    sql = f"SELECT sum(pg_total_relation_size(oid)) FROM {_OWN} AND relkind = 'r'"
    return int(db.execute(sql).fetchone()[0])
