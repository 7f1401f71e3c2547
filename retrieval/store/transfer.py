"""Move one scope's rows between two stores, whatever their databases and formats."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, TypeVar

from retrieval.core.memory import Stored
from retrieval.errors import StoreError
from retrieval.store import generations, items
from retrieval.store.adoption import adopt
from retrieval.store.codec import Embedded
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import TABLES
from retrieval.store.scope_writer import ScopeWriter

T = TypeVar("T")

_AT_ONCE = 4096


def is_empty(scope: ScopeReader) -> bool:
    """Whether it has no memory, and no record of one that was deleted."""
    tables = ["memories", "items"] if scope.db.format > 2 else ["memories"]
    sql = "SELECT 1 FROM {} WHERE scope = ? LIMIT 1"
    return not any(scope.rows(sql.format(table)) for table in tables)


def copy_scope(source: ScopeReader, target: ScopeWriter) -> None:
    """Into an empty scope, as one change. Only the generation that is in use goes along."""
    if target.next_serial:
        # Serials are kept, so a scope that has used some must become a new instance.
        target.erase()
        target = ScopeWriter(target.db, target.name, create=True)
    target.take_serials(source.next_serial)
    for page, retired, embedded in _read(source, _contents(source)):
        target.insert(page, retired)
        generations.insert(target, target.generation, embedded)
    if source.db.format < 3:
        adopt(target)
    else:
        for table, rows in _read(source, _record(source)):
            target.db.insert(table, TABLES[table].columns, rows)


def hold_the_same(one: ScopeReader, other: ScopeReader) -> bool:
    def contents(scope: ScopeReader) -> Iterator[object]:
        yield scope.retired()
        yield from scope.pages(damaged=True)
        if min(one.db.format, other.db.format) > 2:
            yield from _record(scope)

    pairs = zip_longest(*(_read(scope, contents(scope)) for scope in (one, other)))
    return all(left == right for left, right in pairs)


def _record(scope: ScopeReader) -> Iterator[tuple[str, list[Any]]]:
    """The rows of the record of sources, by table and some at a time, with their checksums."""
    for name in ("items", "given"):
        table = TABLES[name]
        sql = f"SELECT {', '.join(table.columns)} FROM {name} WHERE scope = ? "
        sql += f"AND serial >= ? AND serial < ? ORDER BY {table.key}"
        for start in range(0, scope.next_serial, _AT_ONCE):
            if rows := scope.rows(sql, start, start + _AT_ONCE):
                yield name, rows
    yield "files", sorted((scope.key, *file) for file in items.paths(scope).items())


def _contents(
    scope: ScopeReader,
) -> Iterator[tuple[list[Stored], dict[int, int], dict[int, Embedded]]]:
    retired = scope.retired()
    for page in scope.pages(damaged=True):
        damaged, embedded = [one for one in page if one.damage], {}
        if scope.dimensions and not damaged:
            found = list(zip(page, scope.embedded(page), strict=True))
            damaged = [one for one, own in found if isinstance(own, str)]
            embedded = {one.serial: own for one, own in found if not isinstance(own, str)}
        if damaged:
            raise StoreError(
                f"The scope {scope.name!r} was not copied, because its memory "
                f"{damaged[0].record.id!r} is damaged. See `memsift verify`."
            )
        yield page, retired, embedded


def _read(scope: ScopeReader, parts: Iterable[T]) -> Iterator[T]:
    try:
        yield from parts
    except scope.db.Error as error:
        # The other store's transaction would take this for a failure of its own.
        kind = type(error).__name__
        raise StoreError(f"The scope {scope.name!r} cannot be read ({kind}).") from None
