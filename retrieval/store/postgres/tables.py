"""Recognise the store's tables on a server, create them, or bring them to the present format."""

from retrieval.errors import StoreError
from retrieval.store import rows
from retrieval.store.base import Connection
from retrieval.store.postgres import receipts
from retrieval.store.postgres.connection import SCHEMA
from retrieval.store.reader import select_memories
from retrieval.store.schema import (
    FORMAT_VERSION,
    INDEXES,
    INDEXES_OF_FORMAT_2,
    TABLES,
    Table,
    check_version,
)

PARTITIONS = 16
_MIGRATED_AT_ONCE = 512
_OWN = f"pg_class WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = '{SCHEMA}')"


def version(db: Connection, label: str) -> int:
    """The store's format, or 0 if it is new. Raises if this release cannot read it."""
    names = {name for (name,) in db.execute(f"SELECT relname FROM {_OWN} AND NOT relispartition")}
    if not names:
        return 0
    if not names >= {"format", "memories"}:
        raise StoreError(f"The schema {SCHEMA} of {label} is another program's, not a store.")
    if not db.execute("SELECT has_schema_privilege(?, 'USAGE')", [SCHEMA]).fetchone()[0]:
        raise StoreError(f"{label} lacks the privilege USAGE on the schema {SCHEMA}.")
    return check_version(db.execute("SELECT max(version) FROM format").fetchone()[0], label)


def create(db: Connection, label: str) -> None:
    encoding = db.execute("SELECT current_setting('server_encoding')").fetchone()[0]
    if encoding != "UTF8":
        raise StoreError(f"{label} has the encoding {encoding}. A store needs a UTF8 database.")
    # IF NOT EXISTS would ask for the right to create schemas even where one is ready for us.
    if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]).fetchone():
        db.execute(f"CREATE SCHEMA {SCHEMA}")
    db.execute("CREATE TABLE format (version INTEGER PRIMARY KEY)")
    db.execute("INSERT INTO format VALUES (?)", [FORMAT_VERSION])
    for name in TABLES:
        _create_table(db, name)
    for statement in (*INDEXES, *receipts.DEFINITIONS):
        db.execute(statement.format(byte_order=db.byte_order))


def migrate(db: Connection, label: str) -> None:
    """From format 1. Readers wait until it has committed. Snapshots are made again later."""
    sql = f"SELECT pg_get_userbyid(relowner), pg_has_role(relowner, 'USAGE') FROM {_OWN}"
    [(owner, is_owner)] = db.rows(f"{sql} AND relname = 'memories'")
    if not is_owner:
        raise StoreError(f"Only the role {owner} can migrate {label}. Run `memsift upgrade` as it.")
    db.execute("LOCK TABLE format, scopes, memories, snapshots")
    # A limit that suits the application's statements would stop this for good.
    db.execute("SET LOCAL statement_timeout = 0")
    db.execute("ALTER TABLE scopes RENAME life TO incarnation")
    db.execute(
        "ALTER TABLE memories ADD passages BIGINT NOT NULL DEFAULT 1, ADD session_key BIGINT, "
        "ADD pinned BIGINT NOT NULL DEFAULT 0, ADD tags TEXT, "
        "ADD checksum BYTEA NOT NULL DEFAULT ''"
    )
    db.execute(f"ALTER TABLE memories {_without_statistics(TABLES['memories'])}")
    for (scope,) in db.rows("SELECT scope FROM scopes"):
        _fill_new_columns(db, scope)
    db.execute("DELETE FROM snapshots")
    _create_table(db, "tokens")
    for statement in (*INDEXES_OF_FORMAT_2, *receipts.DEFINITIONS):
        db.execute(statement.format(byte_order=db.byte_order))
    _share_like_memories(db, ["tokens", "receipts"], owner)
    db.execute("UPDATE format SET version = ?", [FORMAT_VERSION])


def _fill_new_columns(db: Connection, scope: int) -> None:
    select = f"{select_memories(1, 'memories')} WHERE scope = ? AND serial > ? ORDER BY serial"
    after = -1
    while page := db.rows(f"{select} LIMIT {_MIGRATED_AT_ONCE}", [scope, after]):
        memories = [rows.read(row, 1) for row in page]
        values = ((one.serial, *rows.row_of(one)[-3:]) for one in memories)
        # The range keeps the planner from joining each page with the whole scope.
        db.execute(
            "UPDATE memories SET checksum = new.checksum, passages = new.passages, "
            "session_key = new.key FROM unnest(?::bigint[], ?::bytea[], ?::bigint[], ?::bigint[]) "
            "AS new (serial, checksum, passages, key) WHERE scope = ? "
            "AND memories.serial = new.serial AND memories.serial > ? AND memories.serial <= ?",
            [*map(list, zip(*values, strict=True)), scope, after, memories[-1].serial],
        )
        after = memories[-1].serial


def _share_like_memories(db: Connection, tables: list[str], owner: str) -> None:
    """Whoever could read or write the store before its migration must still be able to."""
    [(quoted,)] = db.rows("SELECT quote_ident(?)", [owner])
    sql = "SELECT oid::regclass::text FROM pg_class WHERE oid = ANY (?::regclass[]) "
    sql += "UNION SELECT relid::text FROM pg_partition_tree('tokens')"
    for (name,) in db.rows(sql, [tables]):
        db.execute(f"ALTER TABLE {name} OWNER TO {quoted}")
    grants = db.rows(
        "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END "
        "FROM pg_class, aclexplode(relacl) WHERE oid = 'memories'::regclass"
    )
    for privilege, role in grants:
        db.execute(f"GRANT {privilege} ON {', '.join(tables)} TO {role}")


def _create_table(db: Connection, name: str) -> None:
    table = TABLES[name]
    spread = " PARTITION BY HASH (scope)" if table.is_scoped else ""
    db.execute(f"CREATE TABLE {name} {table.definition.replace('BLOB', 'BYTEA')}{spread}")
    if table.is_scoped:
        for part in range(PARTITIONS):
            db.execute(
                f"CREATE TABLE {name}_{part} PARTITION OF {name} "
                f"FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {part})"
            )
        db.execute(f"ALTER TABLE {name} {_without_statistics(table)}")


def _without_statistics(table: Table) -> str:
    """By its statistics a new scope has one row, so the planner would scan it for every lookup.

    They would also keep samples of erased text.
    """
    return ", ".join(f"ALTER {column} SET STATISTICS 0" for column in table.columns)


def size(db: Connection) -> int:
    sql = f"SELECT sum(pg_total_relation_size(oid)) FROM {_OWN} AND relkind = 'r'"
    return int(db.execute(sql).fetchone()[0])
