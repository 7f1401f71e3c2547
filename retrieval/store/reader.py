"""Read one scope, inside one transaction."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from retrieval.core.arrays import Array
from retrieval.core.memory import Record, Stored
from retrieval.errors import StoreError
from retrieval.store import rows
from retrieval.store.base import Connection
from retrieval.store.codec import Embedded, are_bounded, are_unit, decode_tokens, decode_vectors
from retrieval.store.schema import checksum_of, column_in, scope_key

logger = logging.getLogger("memsift")

_PAGE = 2048
_NO_LIMIT = 2**62


class ScopeReader:
    """A scope that does not exist reads as empty, with `key` 0. In a write, it locks the scope.

    A damaged memory is left out with a warning, except by the calls that take `damaged=True`.
    """

    def __init__(self, db: Connection, name: str) -> None:
        self.db = db
        self.name = name
        row = db.locked_row(select_state(db.format), scope_key(name))
        if row and row[-1] != name:
            raise StoreError(f"The scope {name!r} has the hash of another. Choose another name.")
        self.key: int = row[0] if row else 0
        self.instance: int = row[1] if row else 0
        """A random number. A scope that is erased and made again gets another one."""
        self.revision: int = row[2] if row else 0
        self.next_serial: int = row[3] if row else 0
        self.generation: int = row[5] if row else 0
        self.dimensions: int | None = row[6] if row else None
        self.accesses: int | None = row[7] if row else 0
        """It changes whenever an access count does. None in a format that does not say."""
        self.is_sound = not row or db.format < 3 or checksum_of(*row[:4]) == row[4]
        if not self.is_sound:
            self._recover(row)
        self.lineage = self.instance, self.generation, db.epoch, db.format
        """Revisions can be compared only while this stays the same."""
        self._select = _select_memories(db.format, db.whole("memories"))

    def rows(self, sql: str, *values: Any) -> list[Any]:
        """The rows of a statement whose first parameter is the scope."""
        return self.db.rows(sql, [self.key, *values])

    def rows_in(self, sql: str, values: Iterable[Any]) -> list[Any]:
        """The same, where its `IN (...)` stands for any number of `values`."""
        return self.db.select_in(sql, [self.key], values)

    def execute(self, sql: str, values: Iterable[Sequence[Any]] = ((),)) -> None:
        """Run a statement whose first parameter is the scope, once for each of `values`."""
        if parameters := [(self.key, *row) for row in values]:
            self.db.executemany(sql, parameters)

    def insert_rows(self, table: str, columns: Sequence[str], new: Iterable[Sequence[Any]]) -> None:
        self.db.insert(table, ["scope", *columns], ((self.key, *row) for row in new))

    def by_id(self, ids: Iterable[str], *, damaged: bool = False) -> dict[str, Stored]:
        return {stored.record.id: stored for stored in self._named("id", set(ids), damaged)}

    def keys_of(self, ids: Collection[str]) -> Collection[object]:
        """What the indexes hold for these ids. Other ids may have the same."""
        return ids if self.db.format < 3 else set(map(rows.name_key, ids))

    def by_serial(self, serials: Sequence[int], *, damaged: bool = False) -> list[Stored]:
        """The memories with these serials, in the same order."""
        found = {stored.serial: stored for stored in self._among("serial", serials, damaged)}
        return [found[serial] for serial in serials if serial in found]

    def successors(self, ids: Iterable[str], *, damaged: bool = False) -> list[Stored]:
        """The memories that supersede one of `ids`, in insertion order."""
        return sorted(self._named("supersedes", set(ids), damaged), key=lambda one: one.serial)

    def pinned(self) -> list[Stored]:
        """The pinned memories, hidden ones too, in insertion order."""
        return sorted(self._where("pinned = 1"), key=lambda stored: stored.serial)

    def in_session(self, session: str, limit: int) -> list[Stored]:
        """The last `limit` memories of a session, in insertion order."""
        latest = "session_key = ? AND session = ? ORDER BY serial DESC LIMIT ?"
        return self._where(latest, rows.name_key(session), session, limit)[::-1]

    def by_session(self) -> Iterator[Stored]:
        """All memories by their session's key, those without one first, and then by serial."""
        for page in self._paged("session_key IS NULL AND serial > ? ORDER BY serial"):
            yield from self._sound(page)
        sql = f"{self._select} AND session_key IS NOT NULL AND (session_key, serial) > (?, ?) "
        sql, after = f"{sql} ORDER BY session_key, serial LIMIT {_PAGE}", (-1, -1)
        while page := self._stored(found := self.rows(sql, *after), damaged=True):
            after = found[-1][rows.COLUMNS.index("session_key")], page[-1].serial
            yield from self._sound(page)

    def listing(self, limit: int | None = None, offset: int = 0) -> list[Stored]:
        """In insertion order. A damaged memory still counts towards `limit` and `offset`."""
        sql = "SELECT serial FROM memories WHERE scope = ? ORDER BY serial LIMIT 1 OFFSET ?"
        first = self.rows(sql, min(offset, _NO_LIMIT)) if offset else [(0,)]
        limit = min(_NO_LIMIT if limit is None else limit, _NO_LIMIT)
        return self._where("serial >= ? ORDER BY serial LIMIT ?", *first[0], limit) if first else []

    def pages(self, *, damaged: bool = False) -> Iterator[list[Stored]]:
        """All memories in insertion order, some at a time."""
        for page in self._paged("serial > ? ORDER BY serial"):
            yield page if damaged else self._sound(page)

    def between(self, start: int, end: int) -> list[Stored]:
        """The memories with serials from `start` up to `end`, in order."""
        return self._where("serial >= ? AND serial < ? ORDER BY serial", start, end)

    def revisions(self, start: int, end: int) -> dict[int, int]:
        """For the same memories, when each last changed."""
        sql = "SELECT serial, revision FROM memories WHERE scope = ? AND serial >= ? AND serial < ?"
        return dict(self.rows(sql, start, end))

    def count_passages(self, start: int, end: int) -> int:
        """How many passages the same memories have."""
        sql = "SELECT sum(passages) FROM memories WHERE scope = ? AND serial >= ? AND serial < ?"
        return int(self.rows(sql, start, end)[0][0] or 0)

    def count(self) -> int:
        return int(self.rows("SELECT count(*) FROM memories WHERE scope = ?")[0][0])

    def written_since(self, revision: int) -> Iterator[list[Stored]]:
        """Pages of the memories added or changed after `revision`, in insertion order."""
        serials = sorted(self._serials_since("memories", revision))
        pages = (self.by_serial(serials[at : at + _PAGE]) for at in range(0, len(serials), _PAGE))
        return filter(None, pages)

    def deleted_since(self, revision: int) -> list[int]:
        return self._serials_since("deletions", revision)

    def vectors(self, serials: Sequence[int], passages: int) -> Array:
        """A row of float16 for each passage of these memories, which have `passages` in all.

        The rows of a memory whose vectors are damaged are zeros.
        """
        data, dimensions = self._vector_data(serials), self.dimensions or 0
        vectors = decode_vectors(b"".join(data), passages, dimensions)
        if vectors is not None and are_bounded(vectors):
            return vectors
        sql = f"SELECT serial, id, passages FROM {self.db.whole('memories')}"
        found = self.rows_in(f"{sql} WHERE scope = ? AND serial IN (...)", serials)
        known, parts = {serial: rest for serial, *rest in found}, []
        for serial, own in zip(serials, data, strict=True):
            name, count = known.get(serial, (None, 1))
            vectors = decode_vectors(own, count, dimensions)
            if vectors is None or not are_bounded(vectors):
                self._warn(name, "has damaged vectors, so only its words can find it")
                vectors = np.zeros((count, dimensions), np.float16)
            parts.append(vectors)
        if sum(map(len, parts)) != passages:
            raise StoreError(f"The scope {self.name!r} is damaged. Run `memsift verify`.")
        return np.concatenate(parts)

    def tokens(self, passages: Sequence[tuple[int, int]]) -> list[bytes | None]:
        """The token data of each (serial, passage number), or None if it is absent or damaged."""
        sql = f"SELECT serial, passage, data FROM {self.db.whole('tokens')} WHERE scope = ?"
        sql += " AND generation = ? AND serial = one AND passage = other"
        wanted = [(int(serial), int(passage)) for serial, passage in passages]
        found = self.db.select_pairs(sql, [self.key, self.generation], wanted)
        data = {(serial, passage): decode_tokens(own) for serial, passage, own in found}
        return [data.get(one) for one in wanted]

    def embedded(self, memories: Sequence[Stored]) -> Iterator[Embedded | str]:
        """What the embedder made of each, or else what is damaged: "vectors" or "token data"."""
        tokens: dict[int, list[Any]] = {one.serial: [] for one in memories}
        held = self._derived("tokens", "passage, data", tokens)
        for serial, _, data in sorted(held, key=lambda row: row[1]):
            tokens[serial].append(decode_tokens(data))
        serials = [one.serial for one in memories]
        for one, data in zip(memories, self._vector_data(serials), strict=True):
            count, own = len(one.spans), tokens[one.serial]
            vectors = decode_vectors(data, count, self.dimensions or 0)
            if vectors is None or not are_unit(vectors):
                yield "vectors"
            elif None in own or len(own) not in (0, count):
                yield "token data"
            else:
                yield Embedded(vectors, own)

    def with_derived_damage(self, memories: Sequence[Stored]) -> list[Stored]:
        """The same, with what `embedded` finds in the `damage` of those that had none."""
        sound = [one for one in memories if not one.damage] if self.dimensions else []
        found = zip(sound, self.embedded(sound), strict=True)
        damage = {one.serial: (own,) for one, own in found if isinstance(own, str)}
        return [one._replace(damage=damage.get(one.serial, one.damage)) for one in memories]

    def retired(self) -> dict[int, int]:
        """By serial, since when a memory that is now deleted had superseded each."""
        sql = "SELECT serial, retired_at FROM memories WHERE scope = ? AND retired_at IS NOT NULL"
        return dict(self.rows(sql))

    def values(self, field: str) -> dict[int, Any]:
        """One field of every memory that has it, by serial."""
        if field not in Record._fields:
            raise ValueError(f"{field!r} is not a field of a memory.")
        rest = f"FROM {self.db.whole('memories')} WHERE scope = ? AND {field} IS NOT NULL"
        if field == "derived_from":
            linked = [serial for (serial,) in self.rows(f"SELECT serial {rest}")]
            return {one.serial: one.record.derived_from for one in self.by_serial(linked)}
        if field in rows.PARTS:
            found = self.rows(f"SELECT serial, {field}, checksum {rest}")
            return {at: own for at, own, checksum in found if rows.holds(field, own, checksum)}
        found = self.rows(f"SELECT serial, {field} {rest}")
        return {at: bool(own) for at, own in found} if field == "pinned" else dict(found)

    def _recover(self, damaged_state: Sequence[Any]) -> None:
        """Work the scope's counters out from its rows. The next write saves them."""

        def highest(column: str, *tables: str) -> int:
            sql = f"SELECT coalesce(max({column}), -1) FROM {{}} WHERE scope = ?"
            return max(int(self.rows(sql.format(table))[0][0]) for table in tables)

        # As another instance, no index and no saved block that rests on the lost ones is used.
        self.instance = checksum_of(*damaged_state)
        self.revision = highest("revision", "memories", "deletions") + 1
        self.next_serial = highest("serial", "memories", "deletions", "items") + 1

    def _paged(self, condition: str) -> Iterator[list[Stored]]:
        sql, after = f"{self._select} AND {condition} LIMIT {_PAGE}", -1
        while page := self._stored(self.rows(sql, after), damaged=True):
            after = page[-1].serial
            yield page

    def _named(self, field: str, names: set[str], damaged: bool) -> list[Stored]:
        if not names:
            return []
        alike = self._among(column_in(self.db.format, f"{field}_key"), self.keys_of(names), True)
        found = [one for one in alike if getattr(one.record, field) in names]
        # Damage can turn an id into another memory's. Then it is the damaged one that is deleted.
        return sorted(found, key=lambda one: bool(one.damage)) if damaged else self._sound(found)

    def _vector_data(self, serials: Sequence[int]) -> list[bytes]:
        found = dict(self._derived("vectors", "data", serials))
        return [own if type(own := found.get(serial)) is bytes else b"" for serial in serials]

    def _derived(self, table: str, columns: str, serials: Iterable[int]) -> list[Any]:
        sql = f"SELECT serial, {columns} FROM {self.db.whole(table)} WHERE scope = ?"
        sql += " AND generation = ? AND serial IN (...)"
        return self.db.select_in(sql, [self.key, self.generation], serials)

    def _among(self, column: str, values: Iterable[Any], damaged: bool) -> list[Stored]:
        return self._stored(self.rows_in(f"{self._select} AND {column} IN (...)", values), damaged)

    def _where(self, condition: str, *values: Any) -> list[Stored]:
        return self._stored(self.rows(f"{self._select} AND {condition}", *values), False)

    def _serials_since(self, table: str, revision: int) -> list[int]:
        sql = f"SELECT serial FROM {table} WHERE scope = ? AND revision > ?"
        return [serial for (serial,) in self.rows(sql, revision)]

    def _stored(self, found: Iterable[Sequence[Any]], damaged: bool) -> list[Stored]:
        memories = [rows.read(row, self.db.format) for row in found]
        return memories if damaged else self._sound(memories)

    def _sound(self, memories: list[Stored]) -> list[Stored]:
        for stored in memories:
            if stored.damage:
                self._warn(stored.record.id, "is damaged, and is left out")
        return [stored for stored in memories if not stored.damage]

    def _warn(self, memory_id: object, problem: str) -> None:
        if (report := (self.instance, memory_id, problem)) not in self.db.reported:
            self.db.reported.add(report)
            advice = "Delete it or add it again, and run `memsift verify`."
            logger.warning("Memory %r of scope %r %s. %s", memory_id, self.name, problem, advice)


@cache
def _select_memories(format: int, source: str) -> str:
    columns = ", ".join(column_in(format, name) for name in rows.COLUMNS)
    return f"SELECT {columns} FROM {source} WHERE scope = ?"


@cache
def select_state(format: int) -> str:
    instance, checksum = (column_in(format, name) for name in ("instance", "scopes.checksum"))
    return (
        f"SELECT scope, {instance}, revision, next_serial, {checksum}, "
        "(SELECT generation FROM embedders WHERE active = 1), "
        "(SELECT dimensions FROM embedders WHERE active = 1), "
        f"{column_in(format, 'accesses')}, name FROM scopes WHERE scope = ?"
    )
