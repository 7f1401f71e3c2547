"""Find and mend damage in the rows by which memories are found, which lie beside their own."""

from collections.abc import Iterator, Sequence

from retrieval.core.memory import Stored
from retrieval.store import catalog, items
from retrieval.store.base import Connection
from retrieval.store.generations import DERIVED
from retrieval.store.items import Item, State
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import TABLES, scope_key
from retrieval.store.scope_writer import ScopeWriter

REPAIR = "--repair mends that"
_AT_ONCE = 4096
_BELONGING = (*DERIVED, "derivations", "given")
"""The tables whose rows go with their memory."""


def of_store(db: Connection) -> Iterator[str]:
    """A sentence for each fault that belongs to no one scope."""
    known = set(map(scope_key, catalog.all_scope_names(db)))
    for name, table in TABLES.items():
        if table.is_scoped and _has(db, name):
            counts = db.rows(f"SELECT scope, count(*) FROM {name} GROUP BY scope")
            if lost := sum(count for scope, count in counts if scope not in known):
                yield f"{lost} row(s) of the table {name} belong to no scope. Restore a backup."
    active = db.rows("SELECT 1 FROM embedders WHERE active = 1")
    if len(active) != 1 and db.rows("SELECT 1 FROM memories LIMIT 1"):
        yield "The store does not say which embedder it uses. Restore a backup."


def with_unlisted(scope: ScopeReader, page: Sequence[Stored]) -> list[Stored]:
    """The same, with damage in the bookkeeping of those that their sources would not lead to."""
    sql = "SELECT serial, source FROM derivations WHERE scope = ? AND serial IN (...)"
    derived = (one.serial for one in page if one.record.derived_from)
    listed = set(scope.rows_in(sql, derived))
    return [
        one
        if one.damage or {(one.serial, key) for key in scope.keys_of(one.record.sources)} <= listed
        else one._replace(damage=("bookkeeping",))
        for one in page
    ]


def of_scope(scope: ScopeReader) -> Iterator[str]:
    [(last,)] = scope.rows("SELECT max(serial) FROM memories WHERE scope = ?")
    if not scope.is_sound or (last or -1) >= scope.next_serial:
        yield f"its counters are damaged; {REPAIR}."
    for table in (name for name in _BELONGING if _has(scope.db, name)):
        if count := _count(scope, table, "NULL"):
            yield f"{count} row(s) of the table {table} belong to no memory; {REPAIR}."
    if count := _count(scope, "deletions", "NOT NULL"):
        yield f"{count} of its memories are listed as deleted; {REPAIR}."
    if count := sum(1 for _ in _damaged_items(scope)) + len(_damaged_paths(scope)):
        remedy = f"{REPAIR}, but a source may then store their items again"
        yield f"{count} row(s) of its record of sources are damaged; {remedy}."


def mend(scope: ScopeWriter) -> None:
    """The memories themselves are taken as true."""
    scope.renew()
    for table in _BELONGING:
        scope.execute(f"DELETE {_rows_whose_memory(table, 'NULL')}")
    damaged = list(_damaged_items(scope))
    listed = [one for one in damaged if 0 <= one.serial < scope.next_serial]
    held = scope.by_serial([one.serial for one in listed], damaged=True)
    states = {one.serial: State.CORRECTED for one in held}
    mended = (one._replace(state=states.get(one.serial, State.DELETED)) for one in listed)
    items.write(scope, mended, damaged)
    sql = "DELETE FROM files WHERE scope = ? AND source = ?"
    scope.execute(sql, [(source,) for source in _damaged_paths(scope)])


def _has(db: Connection, table: str) -> bool:
    return db.format > 2 or table not in ("items", "files", "given")


def _count(scope: ScopeReader, table: str, state: str) -> int:
    return int(scope.rows(f"SELECT count(*) {_rows_whose_memory(table, state)}")[0][0])


def _rows_whose_memory(table: str, state: str) -> str:
    return (
        f"FROM {table} WHERE scope = ? AND (SELECT 1 FROM memories "
        f"WHERE memories.scope = {table}.scope AND memories.serial = {table}.serial) IS {state}"
    )


def _damaged_items(scope: ScopeReader) -> Iterator[Item]:
    sql = f"SELECT {', '.join(Item._fields)}, checksum FROM items WHERE scope = ? "
    sql += f"AND (serial, source) > (?, ?) ORDER BY serial, source LIMIT {_AT_ONCE}"
    after = [-(2**63)] * 2
    while scope.db.format > 2 and (page := scope.rows(sql, *after)):
        for *values, checksum in page:
            item = Item._make(values)
            if not isinstance(item.state, int) or items.checksum(item) != checksum:
                yield item
        after = page[-1][:2]


def _damaged_paths(scope: ScopeReader) -> list[int]:
    return [key for key, path in items.paths(scope).items() if items.key_of(str(path)) != key]
