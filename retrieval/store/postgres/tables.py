"""Recognise the store's tables on a server, create them, or bring them to the present format."""

from retrieval.errors import StoreError
from retrieval.store import migration
from retrieval.store.base import Connection
from retrieval.store.postgres import receipts
from retrieval.store.postgres.connection import SCHEMA
from retrieval.store.schema import FORMAT_VERSION, INDEXES, TABLES, check_version

PARTITIONS = 16
_OWN = f"pg_class WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = '{SCHEMA}')"


def version(db: Connection, label: str) -> int:
    """The store's format, or 0 if it is new. Raises if this release cannot read it."""
    names = {name for (name,) in db.rows(f"SELECT relname FROM {_OWN} AND NOT relispartition")}
    if not names:
        return 0
    if not names >= {"format", "memories"}:
        raise StoreError(f"The schema {SCHEMA} of {label} is another program's, not a store.")
    if not db.rows("SELECT has_schema_privilege(?, 'USAGE')", [SCHEMA])[0][0]:
        raise StoreError(f"{label} lacks the privilege USAGE on the schema {SCHEMA}.")
    return check_version(db.rows("SELECT max(version) FROM format")[0][0], label)


def create(db: Connection, label: str) -> None:
    [(encoding,)] = db.rows("SELECT current_setting('server_encoding')")
    if encoding != "UTF8":
        raise StoreError(f"{label} has the encoding {encoding}. A store needs a UTF8 database.")
    # IF NOT EXISTS would ask for the right to create schemas even where one is ready for us.
    if not db.rows("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]):
        db.execute(f"CREATE SCHEMA {SCHEMA}")
    db.execute("CREATE TABLE format (version INTEGER PRIMARY KEY)")
    db.execute("INSERT INTO format VALUES (?)", [FORMAT_VERSION])
    for name in TABLES:
        _create_table(db, name)
        _drop_statistics(db, name)
    for statement in (*INDEXES, *receipts.DEFINITIONS):
        db.execute(statement.format(byte_order=db.byte_order))


def migrate(db: Connection, label: str, format: int) -> None:
    """The tables are changed where they are. Readers wait until it has committed."""
    sql = f"SELECT pg_get_userbyid(relowner), pg_has_role(relowner, 'USAGE') FROM {_OWN}"
    [(owner, is_owner)] = db.rows(f"{sql} AND relname = 'memories'")
    if not is_owner:
        raise StoreError(f"Only the role {owner} can migrate {label}. Run `memsift upgrade` as it.")
    # A limit that suits the application's statements would stop this for good.
    db.execute("SET LOCAL statement_timeout = 0")
    db.execute("LOCK TABLE format, scopes, memories, derivations, snapshots")
    db.execute(f"ALTER TABLE scopes RENAME {'life' if format == 1 else 'incarnation'} TO instance")
    db.execute("DROP INDEX memories_by_id, successors")
    db.execute("TRUNCATE derivations")
    db.execute("ALTER TABLE derivations ALTER source TYPE BIGINT USING 0")
    held = {name for (name,) in db.rows(f"SELECT relname FROM {_OWN}")}
    for name, table in TABLES.items():
        if name not in held:
            _create_table(db, name)
        elif "checksum" in table.types:
            added = (
                f"ADD IF NOT EXISTS {column} {kind}" + " DEFAULT '0'" * kind.endswith("NOT NULL")
                for column, kind in table.types.items()
            )
            db.execute(f"ALTER TABLE {name} {', '.join(added).replace('BLOB', 'BYTEA')}")
        _drop_statistics(db, name)
    for statement in () if "receipts" in held else receipts.DEFINITIONS:
        db.execute(statement)
    migration.move_rows(db, format, "memories", "memories")
    _share_like_memories(db, [name for name in (*TABLES, "receipts") if name not in held], owner)
    db.execute("UPDATE format SET version = ?", [FORMAT_VERSION])


def _share_like_memories(db: Connection, tables: list[str], owner: str) -> None:
    """Whoever could read or write the store before its migration must still be able to."""
    [(quoted,)] = db.rows("SELECT quote_ident(?)", [owner])
    sql = "SELECT coalesce(relid, own)::text FROM unnest(?::regclass[]) AS own "
    for (name,) in db.rows(f"{sql} LEFT JOIN pg_partition_tree(own) ON true", [tables]):
        db.execute(f"ALTER TABLE {name} OWNER TO {quoted}")
    grants = db.rows(
        "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, "
        "is_grantable FROM pg_class, aclexplode(relacl) WHERE oid = 'memories'::regclass"
    )
    for privilege, role, is_grantable in grants:
        option = " WITH GRANT OPTION" * is_grantable
        db.execute(f"GRANT {privilege} ON {', '.join(tables)} TO {role}{option}")


def _create_table(db: Connection, name: str) -> None:
    table = TABLES[name]
    spread = " PARTITION BY HASH (scope)" if table.is_scoped else ""
    db.execute(f"CREATE TABLE {name} {table.definition.replace('BLOB', 'BYTEA')}{spread}")
    for part in range(PARTITIONS) if table.is_scoped else ():
        share = f"FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {part})"
        db.execute(f"CREATE TABLE {name}_{part} PARTITION OF {name} {share}")


def _drop_statistics(db: Connection, name: str) -> None:
    """By its statistics a new scope has one row, so the planner would scan it for every lookup.

    They would also keep samples of erased text.
    """
    if (table := TABLES[name]).is_scoped:
        changes = ", ".join(f"ALTER {column} SET STATISTICS 0" for column in table.columns)
        db.execute(f"ALTER TABLE {name} {changes}")


def size(db: Connection) -> int:
    sql = f"SELECT sum(pg_total_relation_size(oid)) FROM {_OWN} AND relkind = 'r'"
    return int(db.rows(sql)[0][0])
