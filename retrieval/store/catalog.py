"""What holds for a whole store: its settings, its embedder and its list of scopes."""

import sys
from typing import NamedTuple

from retrieval.core.arrays import Array
from retrieval.store.base import Connection
from retrieval.store.codec import decode_probes

_EMBEDDERS = "SELECT generation, name, dimensions, probes FROM embedders"
ACTIVE_EMBEDDER = f"{_EMBEDDERS} WHERE active = 1"


class EmbedderRecord(NamedTuple):
    """The model behind one generation of vectors. A keywords-only store's has no name."""

    generation: int
    name: str | None
    dimensions: int | None
    probes: bytes | None

    @property
    def probe_vectors(self) -> Array:
        return decode_probes(self.probes, self.dimensions)

    @property
    def contents(self) -> str:
        if self.name is None:
            return "no vectors (keywords only)"
        return f"vectors from {self.name} ({self.dimensions} dimensions)"


def settings(db: Connection) -> dict[str, str]:
    return dict(db.rows("SELECT name, value FROM settings"))


def write_setting(db: Connection, name: str, value: str, *, replace: bool = True) -> None:
    action = "UPDATE SET value = excluded.value" if replace else "NOTHING"
    db.execute(f"INSERT INTO settings VALUES (?, ?) ON CONFLICT (name) DO {action}", [name, value])


def active_embedder(db: Connection) -> EmbedderRecord | None:
    """None until the first memory is written."""
    return next(map(EmbedderRecord._make, db.rows(ACTIVE_EMBEDDER)), None)


def pending_embedder(db: Connection) -> EmbedderRecord | None:
    """The one that an unfinished re-embedding is moving the store to."""
    sql = f"{_EMBEDDERS} WHERE generation > (SELECT generation FROM embedders WHERE active = 1)"
    return next(map(EmbedderRecord._make, db.rows(f"{sql} ORDER BY generation DESC")), None)


def record_embedder(db: Connection, record: EmbedderRecord, *, active: bool) -> None:
    sql = "INSERT INTO embedders (generation, name, dimensions, probes, active) "
    sql += "VALUES (?, ?, ?, ?, ?) ON CONFLICT (generation) DO NOTHING"
    db.execute(sql, [*record, int(active)])


def scope_totals(db: Connection) -> list[tuple[str, int, int, int | None, int | None]]:
    """Each scope's name, counts of memories and superseded ones, and first and last time."""
    totals = "name, count(*), count(superseded_at), min(timestamp), max(timestamp)"
    return sorted(db.rows(f"SELECT {totals} FROM memories JOIN scopes USING (scope) GROUP BY name"))


def scope_names(db: Connection, prefix: str = "") -> list[str]:
    """The scopes that hold a memory and whose names begin with `prefix`, sorted."""
    name, bounds = f"name COLLATE {db.byte_order}", [prefix, *_first_after(prefix)]
    within = " AND ".join([f"{name} >= ?", f"{name} < ?"][: len(bounds)])
    # PostgreSQL would make EXISTS a join, which may read the memories of other scopes.
    is_held = "(SELECT 1 FROM memories WHERE memories.scope = scopes.scope LIMIT 1) IS NOT NULL"
    rows = db.rows(f"SELECT name FROM scopes WHERE {within} AND {is_held}", bounds)
    return sorted(name for (name,) in rows)


def all_scope_names(db: Connection) -> list[str]:
    """Also of those whose memories have all been deleted, which keep their record of sources."""
    return sorted(str(name) for (name,) in db.rows("SELECT name FROM scopes"))


def _first_after(prefix: str) -> list[str]:
    """The least text that is greater than all that begin with `prefix`, if there is one."""
    if not (stem := prefix.rstrip(chr(sys.maxunicode))):
        return []
    following = ord(stem[-1]) + 1
    # The surrogates, from D800 to DFFF, are not characters.
    return [stem[:-1] + chr(0xE000 if following == 0xD800 else following)]
