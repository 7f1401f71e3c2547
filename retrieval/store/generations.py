"""A second generation of vectors, written beside the one in use until it is complete."""

from collections.abc import Iterable

from retrieval.arrays import Array
from retrieval.store.base import Connection
from retrieval.store.catalog import EmbedderRecord
from retrieval.store.codec import encode_vectors
from retrieval.store.reader import ScopeReader

# PostgreSQL would make NOT EXISTS a join, and may compare each memory with all the scope's vectors.
_LACKS = (
    "(SELECT 1 FROM vectors WHERE vectors.scope = memories.scope "
    "AND vectors.serial = memories.serial AND generation = ?) IS NULL"
)


def pending(db: Connection) -> EmbedderRecord | None:
    row = db.execute(
        "SELECT generation, name, dimensions, probes FROM embedders "
        "WHERE generation > (SELECT generation FROM embedders WHERE active = 1) "
        "ORDER BY generation DESC"
    ).fetchone()
    return EmbedderRecord(*row) if row else None


def next_generation(db: Connection) -> int:
    return 1 + int(db.execute("SELECT coalesce(max(generation), 0) FROM embedders").fetchone()[0])


def count_lacking(db: Connection, generation: int) -> int:
    return int(
        db.execute(f"SELECT count(*) FROM memories WHERE {_LACKS}", [generation]).fetchone()[0]
    )


def lacking(scope: ScopeReader, generation: int, after: int, limit: int) -> list[int]:
    """The next serials that have no vectors of this generation."""
    sql = f"SELECT serial FROM memories WHERE scope = ? AND serial > ? AND {_LACKS}"
    sql += " ORDER BY serial LIMIT ?"
    return [serial for (serial,) in scope.db.execute(sql, [scope.key, after, generation, limit])]


def revisions(db: Connection) -> dict[str, object]:
    """Every scope's life and revision, which together change with any write."""
    rows = db.execute("SELECT name, life, revision FROM scopes")
    return {name: (life, revision, db.epoch) for name, life, revision in rows}


def write(
    scope: ScopeReader, generation: int, vectors: Iterable[tuple[int, Array]], read_at: int
) -> None:
    """A memory that has changed or gone since the revision `read_at` is passed over."""
    scope.db.executemany(
        "INSERT INTO vectors (scope, serial, generation, data) SELECT scope, serial, ?, ? "
        "FROM memories WHERE scope = ? AND serial = ? AND revision <= ? "
        "ON CONFLICT (scope, serial, generation) DO NOTHING",
        ((generation, encode_vectors(own), scope.key, serial, read_at) for serial, own in vectors),
    )


def activate(db: Connection, generation: int) -> None:
    db.execute(
        "UPDATE embedders SET active = CASE generation WHEN ? THEN 1 ELSE 0 END", [generation]
    )


def drop_older(scope: ScopeReader, start: int, end: int) -> None:
    """Among the serials from `start` up to `end`, the vectors from before the active generation."""
    sql = "DELETE FROM vectors WHERE scope = ? AND serial >= ? AND serial < ? AND generation < ?"
    scope.db.execute(sql, [scope.key, start, end, scope.generation])
