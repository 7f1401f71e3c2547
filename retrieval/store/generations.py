"""What an embedder derives from memories: vectors and token data, a generation for each embedder.

A second generation is written beside the one in use until it is complete.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from retrieval.store.base import Connection
from retrieval.store.codec import Embedded, encode_tokens, encode_vectors
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import column_in

Derived = Literal["vectors", "tokens"]
DERIVED: tuple[Derived, ...] = ("vectors", "tokens")


def next_generation(db: Connection) -> int:
    return 1 + int(db.rows("SELECT coalesce(max(generation), 0) FROM embedders")[0][0])


def count_lacking(db: Connection, table: Derived, generation: int) -> int:
    """How many memories of the whole store have nothing of this generation in `table`."""
    return int(db.rows(f"SELECT count(*) FROM memories WHERE {_lacks(table)}", [generation])[0][0])


def lacking(
    scope: ScopeReader, table: Derived, generation: int, after: int, limit: int
) -> list[int]:
    """The next serials that have nothing of this generation in `table`."""
    sql = f"SELECT serial FROM memories WHERE scope = ? AND serial > ? AND {_lacks(table)}"
    sql += " ORDER BY serial LIMIT ?"
    return [serial for (serial,) in scope.rows(sql, after, generation, limit)]


def has_tokens(db: Connection) -> bool:
    return bool(db.rows("SELECT 1 FROM tokens LIMIT 1"))


def revisions(db: Connection) -> dict[str, object]:
    """Every scope's instance and revision, which together change with any write."""
    rows = db.rows(f"SELECT name, {column_in(db.format, 'instance')}, revision FROM scopes")
    return {name: (*state, db.epoch) for name, *state in rows}


def insert(
    scope: ScopeReader,
    generation: int,
    embedded: Mapping[int, Embedded],
    tables: Sequence[Derived] = DERIVED,
) -> None:
    """For serials that have nothing of this generation in `tables`."""
    key, items = ["generation", "serial"], embedded.items()
    if "vectors" in tables:
        vectors = ((generation, at, encode_vectors(own.vectors)) for at, own in items)
        scope.insert_rows("vectors", [*key, "data"], vectors)
    if "tokens" in tables:
        tokens = (
            (generation, at, passage, encode_tokens(data))
            for at, own in items
            for passage, data in enumerate(own.tokens)
        )
        scope.insert_rows("tokens", [*key, "passage", "data"], tokens)


def fill(
    scope: ScopeReader, generation: int, embedded: Mapping[int, Embedded], read_at: int
) -> None:
    """Write what is lacking. A memory that changed or went since `read_at` is passed over."""
    for table in DERIVED:
        sql = f"SELECT serial FROM memories WHERE scope = ? AND revision <= ? AND {_lacks(table)}"
        sql += " AND serial IN (...)"
        found = scope.db.select_in(sql, [scope.key, read_at, generation], embedded)
        insert(scope, generation, {at: embedded[at] for (at,) in found}, [table])


def activate(db: Connection, generation: int) -> None:
    sql = "UPDATE embedders SET active = CASE generation WHEN ? THEN 1 ELSE 0 END"
    db.execute(sql, [generation])


def drop_older(scope: ScopeReader, start: int, end: int) -> None:
    """Among the serials from `start` up to `end`, all from before the active generation."""
    for table in DERIVED:
        sql = f"DELETE FROM {table} WHERE scope = ? AND serial >= ? AND serial < ?"
        scope.execute(f"{sql} AND generation < ?", [(start, end, scope.generation)])


def _lacks(table: Derived) -> str:
    # PostgreSQL would make NOT EXISTS a join, and may compare each memory with the whole scope.
    return (
        f"(SELECT 1 FROM {table} WHERE {table}.scope = memories.scope "
        f"AND {table}.serial = memories.serial AND generation = ? LIMIT 1) IS NULL"
    )
