"""Move one scope's rows between two stores, whatever their databases."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from retrieval.errors import StoreError
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import TABLES
from retrieval.store.writer import ScopeWriter

_SERIALS = 2048
_CARRIED = ("memories", "vectors", "tokens", "derivations")


def copy_scope(source: ScopeReader, target: ScopeWriter) -> None:
    """Into an empty scope, as one change. Only the vectors that are in use go along."""
    if target.next_serial:
        # Serials are kept, so a scope that has used some must begin a new life.
        target.erase()
        target = ScopeWriter(target.db, target.name, create=True)
    target.take_serials(source.next_serial)
    for table in _CARRIED:
        own = {"scope": target.key, "revision": target.revision, "generation": target.generation}
        own = {name: value for name, value in own.items() if name in TABLES[table].types}
        columns = [name for name in TABLES[table].columns if name not in own]
        for page in _pages(source, table, columns):
            target.db.insert(table, [*own, *columns], ((*own.values(), *row) for row in page))


def hold_the_same(one: ScopeReader, other: ScopeReader) -> bool:
    columns = [name for name in TABLES["memories"].columns if name not in ("scope", "revision")]
    pages = (filter(None, _pages(scope, "memories", columns)) for scope in (one, other))
    return all(left == right for left, right in zip_longest(*pages))


def _pages(scope: ScopeReader, table: str, columns: list[str]) -> Iterator[list[Any]]:
    sql = f"SELECT {', '.join(columns)} FROM {table} WHERE scope = ? AND serial >= ? AND serial < ?"
    sql += f" AND generation = {scope.generation}" if table in ("vectors", "tokens") else ""
    for start in range(0, scope.next_serial, _SERIALS):
        try:
            rows = scope.db.execute(f"{sql} ORDER BY serial", [scope.key, start, start + _SERIALS])
            page = rows.fetchall()
        except scope.db.Error as error:
            # The other store's transaction would take this for a failure of its own.
            raise StoreError(f"The scope {scope.name!r} cannot be read ({error}).") from None
        yield page
