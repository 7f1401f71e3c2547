"""Change one scope, inside one transaction."""

import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from retrieval.arrays import Array
from retrieval.instants import BEGINNING
from retrieval.memory import History, MemoryType, Record, Stored
from retrieval.store import links, snapshots
from retrieval.store.base import Connection
from retrieval.store.codec import encode_vectors
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import TABLES, scope_key


class Embedded(NamedTuple):
    """What the embedder made of one memory."""

    vectors: Array
    """A row for each passage."""
    tokens: Sequence[bytes] = ()
    """Each passage's token data, or nothing if the model gives none."""


class Draft(NamedTuple):
    """A record that is ready to be written."""

    record: Record
    passage_ends: str | None
    estimated_type: MemoryType
    estimated_importance: float
    embedded: Embedded | None
    """None keeps the stored vectors, or means that the store has none."""


_WRITTEN = (*Record._fields, *Draft._fields[1:-1], "revision")
_REPLACE = f"UPDATE memories SET {' = ?, '.join(_WRITTEN)} = ? WHERE scope = ? AND serial = ?"


class ScopeWriter(ScopeReader):
    """Takes the scope's next revision under its lock, so revisions commit in their own order."""

    def __init__(self, db: Connection, name: str, *, create: bool) -> None:
        super().__init__(db, name)
        # Other writers may make it, and erase it again, before its row is ours.
        while create and not self.key:
            db.execute(
                "INSERT INTO scopes (scope, name, life, revision, next_serial) "
                "VALUES (?, ?, ?, 0, 0) ON CONFLICT (scope) DO NOTHING",
                [scope_key(name), name, secrets.randbits(63)],
            )
            super().__init__(db, name)
        self.revision += 1
        db.execute("UPDATE scopes SET revision = ? WHERE scope = ?", [self.revision, self.key])
        self.erased_something = False
        self.new_serials = range(0)
        self.dropped: list[snapshots.Snapshot] = []

    def put(self, drafts: Sequence[Draft], existing: dict[str, Stored]) -> None:
        """Add or replace memories. `existing` has those of their ids that are stored now."""
        records = {draft.record.id: draft.record for draft in drafts}
        replaced = [existing[name].record for name in records if name in existing]
        reworded = [old.id for old in replaced if old.text != records[old.id].text]
        self.erased_something |= bool(replaced)

        self.dropped += snapshots.drop(self, (existing[old.id].serial for old in replaced))
        fresh = iter(self.take_serials(len(records) - len(replaced)))
        serials = [existing[name].serial if name in existing else next(fresh) for name in records]
        numbered = list(zip(serials, drafts, strict=True))
        rows = [
            (at, (*draft.record[:-1], int(draft.record.pinned), *draft[1:-1], self.revision))
            for at, draft in numbered
        ]
        new = self.new_serials
        self._insert(
            "memories", ["serial", *_WRITTEN], ((at, *row) for at, row in rows if at in new)
        )
        self.db.executemany(_REPLACE, ((*row, self.key, at) for at, row in rows if at not in new))
        # Of every generation: a re-embedding may have made some from the old wording.
        outdated = [
            (existing[old.id].serial,) for old in replaced if old.wording != records[old.id].wording
        ]
        for table in ("vectors", "tokens"):
            self._each(f"DELETE FROM {table} WHERE scope = ? AND serial = ?", outdated)
        embedded = [(at, draft.embedded) for at, draft in numbered if draft.embedded]
        self._insert(
            "vectors",
            ["serial", "generation", "data"],
            ((at, self.generation, encode_vectors(own.vectors)) for at, own in embedded),
        )
        self._insert(
            "tokens",
            ["serial", "generation", "passage", "data"],
            ((at, self.generation, *one) for at, own in embedded for one in enumerate(own.tokens)),
        )
        self._forget_sources(existing[old.id] for old in replaced)
        self._insert(
            "derivations",
            ["serial", "source"],
            ((at, source) for at, draft in numbered for source in draft.record.sources),
        )
        links.check_links(self, records.values())
        if stale := links.derived_from(self, reworded, spared=records):
            self._remove(self.by_id(stale))
            # What was just written must not rest on something that its own change erased.
            links.check_links(self, [new._replace(supersedes=None) for new in records.values()])
        self._restate({one.supersedes for one in (*replaced, *records.values()) if one.supersedes})

    def restore(self, histories: Mapping[str, History]) -> None:
        """Counts only rise, so that an old export cannot undo what happened since."""
        for name, stored in self.by_id(histories).items():
            since, count, last = histories[name]
            if count > stored.access_count or (last is not None and stored.last_accessed is None):
                self.db.execute(
                    "UPDATE memories SET access_count = ?, last_accessed = ? "
                    "WHERE scope = ? AND id = ?",
                    [max(count, stored.access_count), last, self.key, name],
                )
            if since is not None:
                self._retire(name, since)
                self._restate([name])

    def delete(self, ids: Collection[str]) -> int:
        doomed = self.by_id({*ids, *links.derived_from(self, ids, spared=())})
        self._remove(doomed)
        return len(doomed)

    def erase(self) -> int:
        count = self.count()
        for name, table in TABLES.items():
            if table.is_scoped:
                self.db.execute(f"DELETE FROM {name} WHERE scope = ?", [self.key])
        self.erased_something = self.key != 0
        return count

    def take_serials(self, count: int) -> range:
        self.db.execute(
            "UPDATE scopes SET next_serial = next_serial + ? WHERE scope = ?", [count, self.key]
        )
        self.new_serials = range(self.next_serial, self.next_serial + count)
        self.next_serial += count
        return self.new_serials

    def _remove(self, doomed: dict[str, Stored]) -> None:
        self.erased_something |= bool(doomed)
        self._close_gaps(doomed)
        serials = [(stored.serial,) for stored in doomed.values()]
        self.dropped += snapshots.drop(self, (serial for (serial,) in serials))
        self._each("DELETE FROM memories WHERE scope = ? AND serial = ?", serials)
        self._each("DELETE FROM vectors WHERE scope = ? AND serial = ?", serials)
        self._each("DELETE FROM tokens WHERE scope = ? AND serial = ?", serials)
        self._forget_sources(doomed.values())
        self._insert("deletions", ["revision", "serial"], ((self.revision, *at) for at in serials))

    def _close_gaps(self, doomed: dict[str, Stored]) -> None:
        """Keep chains whole, and keep hidden what the doomed memories superseded."""
        for stored in doomed.values():
            if stored.record.supersedes:
                self._retire(stored.record.supersedes, _superseding_time(stored))
        for successor in self.successors(doomed):
            if successor.record.id in doomed:
                continue
            older = successor.record.supersedes
            while older is not None and older in doomed:
                older = doomed[older].record.supersedes
            self._change(successor.record.id, "supersedes", older)

    def _retire(self, memory_id: str, since: int) -> None:
        self.db.execute(
            "UPDATE memories SET retired_at = ? WHERE scope = ? AND id = ? "
            "AND (retired_at IS NULL OR retired_at > ?)",
            [since, self.key, memory_id, since],
        )

    def _restate(self, ids: Iterable[str]) -> None:
        """Work out again since when each of these memories has been superseded."""
        for memory_id in ids:
            row = self.db.execute(
                "SELECT superseded_at, retired_at FROM memories WHERE scope = ? AND id = ?",
                [self.key, memory_id],
            ).fetchone()
            if row is None:
                continue
            times = [_superseding_time(successor) for successor in self.successors([memory_id])]
            since = min(times if row[1] is None else [*times, row[1]], default=None)
            if since != row[0]:
                self._change(memory_id, "superseded_at", since)

    def _change(self, memory_id: str, column: str, value: object) -> None:
        self.db.execute(
            f"UPDATE memories SET {column} = ?, revision = ? WHERE scope = ? AND id = ?",
            [value, self.revision, self.key, memory_id],
        )
        self.dropped += snapshots.drop(self, [self.by_id([memory_id])[memory_id].serial])

    def _forget_sources(self, memories: Iterable[Stored]) -> None:
        serials = ((one.serial,) for one in memories if one.record.derived_from)
        self._each("DELETE FROM derivations WHERE scope = ? AND serial = ?", serials)

    def _insert(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        self.db.insert(table, ["scope", *columns], ((self.key, *row) for row in rows))

    def _each(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run a statement whose first parameter is the scope, once for each row."""
        self.db.executemany(sql, ((self.key, *row) for row in rows))


def count_access(scope: ScopeReader, ids: Iterable[str], now: int) -> None:
    """No index holds these columns, so the scope's revision stays as it is."""
    scope.db.executemany(
        "UPDATE memories SET access_count = access_count + 1, last_accessed = ? "
        "WHERE scope = ? AND id = ?",
        ((now, scope.key, name) for name in ids),
    )


def _superseding_time(successor: Stored) -> int:
    # An undated memory is visible as of any time, so what it replaces never is.
    timestamp = successor.record.timestamp
    return BEGINNING if timestamp is None else timestamp
