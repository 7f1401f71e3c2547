"""Read one scope, inside one transaction."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from retrieval.arrays import Array
from retrieval.errors import StoreError
from retrieval.memory import Record, Stored
from retrieval.store.base import Connection
from retrieval.store.codec import decode_vectors
from retrieval.store.schema import scope_key

_SELECT = f"SELECT {', '.join(Record._fields + Stored._fields[1:])} FROM memories WHERE scope = ?"
_STATE = (
    "SELECT scope, life, revision, next_serial, "
    "(SELECT generation FROM embedders WHERE active = 1), "
    "(SELECT dimensions FROM embedders WHERE active = 1), name FROM scopes WHERE scope = ?"
)
_GIVEN = len(Record._fields)
_PAGE = 2048
_NO_LIMIT = 2**62


class ScopeReader:
    """A scope that does not exist reads as empty, with `key` 0. In a write, it locks the scope."""

    def __init__(self, db: Connection, name: str) -> None:
        self.db = db
        self.name = name
        row = db.execute(_STATE + db.row_lock, [scope_key(name)]).fetchone()
        if row and row[-1] != name:
            raise StoreError(f"The scope {name!r} has the hash of another. Choose another name.")
        self.key: int = row[0] if row else 0
        self.life: int = row[1] if row else 0
        """A random number. A scope that is erased and made again gets another one."""
        self.revision: int = row[2] if row else 0
        self.next_serial: int = row[3] if row else 0
        self.generation: int = row[4] if row else 0
        self.dimensions: int | None = row[5] if row else None
        self.lineage = self.life, self.generation, db.epoch
        """Revisions can be compared only while this stays the same."""

    def by_id(self, ids: Iterable[str]) -> dict[str, Stored]:
        return {stored.record.id: stored for stored in self._among("id", ids)}

    def by_serial(self, serials: Sequence[int]) -> list[Stored]:
        """The memories with these serials, in the same order."""
        found = {stored.serial: stored for stored in self._among("serial", serials)}
        return self._in_order(found, serials, "memory")

    def successors(self, ids: Iterable[str]) -> list[Stored]:
        """The memories that supersede one of `ids`, in insertion order."""
        return sorted(self._among("supersedes", ids), key=lambda stored: stored.serial)

    def pinned(self) -> list[Stored]:
        """The pinned memories, hidden ones too, in insertion order."""
        rows = self.db.execute(f"{_SELECT} AND pinned = 1 ORDER BY serial", [self.key])
        return [_stored(row) for row in rows]

    def in_session(self, session: str, limit: int) -> list[Stored]:
        """The last `limit` memories of a session, in insertion order."""
        sql = f"{_SELECT} AND session = ? ORDER BY serial DESC LIMIT ?"
        return [_stored(row) for row in self.db.execute(sql, [self.key, session, limit])][::-1]

    def tokens(self, passages: Sequence[tuple[int, int]]) -> list[bytes | None]:
        """The token data of each (serial, passage number), or None where there is none."""
        sql = "SELECT serial, passage, data FROM tokens WHERE scope = ? AND generation = ?"
        rows = self.db.select_in(
            f"{sql} AND serial IN (...)", [self.key, self.generation], {at for at, _ in passages}
        )
        found = {(serial, passage): data for serial, passage, data in rows}
        return [found.get(one) for one in passages]

    def listing(self, limit: int | None = None, offset: int = 0) -> list[Stored]:
        rows = self.db.execute(
            f"{_SELECT} ORDER BY serial LIMIT ? OFFSET ?",
            [
                self.key,
                min(_NO_LIMIT if limit is None else limit, _NO_LIMIT),
                min(offset, _NO_LIMIT),
            ],
        )
        return [_stored(row) for row in rows]

    def page(self, after: int) -> list[Stored]:
        """The next memories in insertion order, from the serial after `after`."""
        rows = self.db.execute(
            f"{_SELECT} AND serial > ? ORDER BY serial LIMIT ?", [self.key, after, _PAGE]
        )
        return [_stored(row) for row in rows]

    def between(self, start: int, end: int) -> list[Stored]:
        """The memories with serials from `start` up to `end`, in order."""
        sql = f"{_SELECT} AND serial >= ? AND serial < ? ORDER BY serial"
        return [_stored(row) for row in self.db.execute(sql, [self.key, start, end])]

    def revisions(self, start: int, end: int) -> dict[int, int]:
        """For the same memories, when each last changed."""
        sql = "SELECT serial, revision FROM memories WHERE scope = ? AND serial >= ? AND serial < ?"
        return dict(self.db.execute(sql, [self.key, start, end]).fetchall())

    def count(self) -> int:
        row = self.db.execute("SELECT count(*) FROM memories WHERE scope = ?", [self.key])
        return int(row.fetchone()[0])

    def written_since(self, revision: int) -> Iterator[list[Stored]]:
        """Pages of the memories added or changed after `revision`, in insertion order."""
        serials = sorted(self._serials_since("memories", revision))
        for at in range(0, len(serials), _PAGE):
            yield self.by_serial(serials[at : at + _PAGE])

    def deleted_since(self, revision: int) -> list[int]:
        return self._serials_since("deletions", revision)

    def vectors(self, serials: Sequence[int], passages: int) -> Array:
        """A row of float16 for each passage of these memories, which have `passages` in all."""
        data = b"".join(self._vector_data(serials))
        if (vectors := decode_vectors(data, passages, self.dimensions or 0)) is None:
            raise StoreError(f"The store is damaged: a vector of scope {self.name!r} is cut short.")
        return vectors

    def vectors_by_memory(self, memories: Sequence[Stored]) -> list[Array | None]:
        """Each memory's own rows, or None for a memory whose data has the wrong size."""
        found = zip(memories, self._vector_data([one.serial for one in memories]), strict=True)
        return [decode_vectors(data, len(one.spans), self.dimensions or 0) for one, data in found]

    def retired(self) -> dict[int, int]:
        """By serial, since when a memory that is now deleted had superseded each."""
        sql = "SELECT serial, retired_at FROM memories WHERE scope = ? AND retired_at IS NOT NULL"
        return dict(self.db.execute(sql, [self.key]).fetchall())

    def values(self, field: str) -> dict[int, Any]:
        """One field of every memory that has it, by serial."""
        if field not in Record._fields:
            raise ValueError(f"{field!r} is not a field of a memory.")
        sql = f"SELECT serial, {field} FROM memories WHERE scope = ? AND {field} IS NOT NULL"
        rows = self.db.execute(sql, [self.key]).fetchall()
        return {at: bool(value) for at, value in rows} if field == "pinned" else dict(rows)

    def _vector_data(self, serials: Sequence[int]) -> list[bytes]:
        sql = "SELECT serial, data FROM vectors WHERE scope = ? AND generation = ?"
        sql += " AND serial IN (...)"
        found = dict(self.db.select_in(sql, [self.key, self.generation], serials))
        return self._in_order(found, serials, "vector")

    def _among(self, column: str, values: Iterable[Any]) -> Iterator[Stored]:
        sql = f"{_SELECT} AND {column} IN (...)"
        return map(_stored, self.db.select_in(sql, [self.key], values))

    def _serials_since(self, table: str, revision: int) -> list[int]:
        sql = f"SELECT serial FROM {table} WHERE scope = ? AND revision > ?"
        return [serial for (serial,) in self.db.execute(sql, [self.key, revision])]

    def _in_order(self, found: dict[int, Any], serials: Sequence[int], what: str) -> list[Any]:
        try:
            return [found[serial] for serial in serials]
        except KeyError:
            raise StoreError(
                f"The store is damaged: a {what} of scope {self.name!r} is missing."
            ) from None


def _stored(row: Sequence[Any]) -> Stored:
    return Stored(Record._make((*row[: _GIVEN - 1], bool(row[_GIVEN - 1]))), *row[_GIVEN:])
