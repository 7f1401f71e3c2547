"""Change one scope, inside one transaction."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from retrieval.core.memory import History, MemoryType, Record, Stored
from retrieval.store import generations, items, links, rows, saved_blocks
from retrieval.store.base import Connection
from retrieval.store.codec import Embedded
from retrieval.store.generations import DERIVED
from retrieval.store.reader import ScopeReader
from retrieval.store.schema import TABLES, checksum_of, scope_key


class Draft(NamedTuple):
    """A record that is ready to be written."""

    record: Record
    passage_ends: str | None
    estimated_type: MemoryType
    estimated_importance: float
    embedded: Embedded | None
    """None keeps the stored vectors, or means that the store has none."""


_ERASED_AT_ONCE = 4096
# Private columns are never updated, so a memory is changed by writing these rows again.
_OWN_TABLES = ("memories", "derivations")
_UNUSED: dict[str, Any] = {"superseded_at": None, "access_count": 0, "last_accessed": None}
_NOTE_ACCESSES = "UPDATE scopes SET accesses = accesses + 1 WHERE scope = ?"


class ScopeWriter(ScopeReader):
    """Takes the scope's next revision under its lock, so revisions commit in their own order."""

    def __init__(self, db: Connection, name: str, *, create: bool) -> None:
        super().__init__(db, name)
        if create and not self.key:
            state = scope_key(name), secrets.randbits(63), 0, 0
            # If another writer has just made it, the update locks its row against an erasure.
            db.executemany(
                "INSERT INTO scopes (scope, instance, revision, next_serial, checksum, name) "
                "VALUES (?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (scope) DO UPDATE SET revision = scopes.revision",
                [(*state, checksum_of(*state), name)],
            )
            super().__init__(db, name)
        self.revision += 1
        self._save_state()
        self.erased_something = False
        self.new_serials = range(0)
        self.has_long_text = False
        """Whether it wrote a memory of several passages."""
        self.dropped: list[saved_blocks.SavedBlock] = []

    def follows(self, earlier: ScopeReader) -> bool:
        """Whether nobody has added, changed or deleted a memory since that read of the scope."""
        is_next = self.revision == earlier.revision + 1
        return is_next and (not earlier.key or self.lineage == earlier.lineage)

    def put(
        self, drafts: Sequence[Draft], existing: Mapping[str, Stored], grown: Collection[str] = ()
    ) -> dict[str, int]:
        """Add or replace memories, and return their serials by id.

        existing: those of their ids that are stored now.
        grown: the ids whose new text only goes on from the old, so what was derived from it holds.
        """
        records = {draft.record.id: draft.record for draft in drafts}
        old = {name: existing[name] for name in records if name in existing}
        fresh = iter(self.take_serials(len(records) - len(old)))
        memories = [
            old[draft.record.id]._replace(**_written(draft))
            if draft.record.id in old
            else Stored(serial=next(fresh), **_UNUSED, **_written(draft))
            for draft in drafts
        ]
        retired = self._retired_among(old.values())
        for one in old.values():
            if "links" in one.damage and retired[one.serial] != one.superseded_at:
                del retired[one.serial]
        self.erased_something |= bool(old)
        self._delete_rows(old.values(), _OWN_TABLES)
        self.insert(memories, retired)
        self.has_long_text |= any(draft.passage_ends for draft in drafts)
        replaced = [(one, records[name]) for name, one in old.items()]
        # Of every generation: a re-embedding may have made some from the old wording.
        outdated = (one for one, new in replaced if one.damage or one.record.wording != new.wording)
        self._delete_rows(outdated, [*DERIVED, "given"])
        pairs = zip(memories, drafts, strict=True)
        embedded = {stored.serial: draft.embedded for stored, draft in pairs if draft.embedded}
        generations.insert(self, self.generation, embedded)

        links.check_sources(self, records.values())
        links.check_supersession(self, records, old)
        reworded = [new.id for one, new in replaced if one.record.text != new.text]
        touched = (one.serial for one, new in replaced if one.record != new)
        items.raise_state(self, touched, items.State.TOUCHED)
        items.raise_state(self, (old[name].serial for name in reworded), items.State.CORRECTED)
        if stale := links.derived_from(self, {*reworded} - {*grown}, spared=records):
            self._remove(self.by_id(stale, damaged=True))
            # What was just written must not rest on something that its own change erased.
            links.check_sources(self, records.values())
        linked = (*(one.record for one in old.values()), *records.values())
        mended = (name for name, one in old.items() if one.damage)
        self._restate({*mended, *(one.supersedes for one in linked if one.supersedes)})
        return {one.record.id: one.serial for one in memories}

    def insert(self, memories: Sequence[Stored], retired: Mapping[int, int | None]) -> None:
        """Write rows under serials that have none. `retired` is as `ScopeReader.retired` gives."""
        new = (rows.row_of(one, retired.get(one.serial), self.revision) for one in memories)
        self.insert_rows("memories", rows.COLUMNS, new)
        keys = ((one.serial, key) for one in memories for key in self.keys_of(one.record.sources))
        self.insert_rows("derivations", ["serial", "source"], keys)

    def restore(self, histories: Mapping[str, History]) -> None:
        """Counts only rise, so that an old export cannot undo what happened since."""
        for name, stored in self.by_id(histories).items():
            _, count, last = histories[name]
            if count > stored.access_count or (last is not None and stored.last_accessed is None):
                self.db.execute(
                    "UPDATE memories SET access_count = ?, last_accessed = ? "
                    "WHERE scope = ? AND serial = ?",
                    [max(count, stored.access_count), last, self.key, stored.serial],
                )
        self.execute(_NOTE_ACCESSES)
        times = ((name, one.superseded_at) for name, one in histories.items())
        self._restate((), [(name, since) for name, since in times if since is not None])

    def mend(self, damaged: Sequence[Stored]) -> None:
        """Work out again all that follows from these memories' fields."""
        self._rewrite(damaged, always=True)

    def renew(self) -> None:
        """Make every process build its index of the scope again, from the memories alone."""
        self.instance = secrets.randbits(63)
        self._save_state()
        for table in ("deletions", "snapshots"):
            self.execute(f"DELETE FROM {table} WHERE scope = ?")

    def delete(self, ids: Collection[str]) -> int:
        doomed = self.by_id({*ids, *links.derived_from(self, ids, spared=())}, damaged=True)
        self._remove(doomed)
        return len(doomed)

    def erase(self) -> int:
        count = self.count()
        # In steps, because SQLite keeps in RAM every page that one statement changes.
        ends = range(_ERASED_AT_ONCE, self.next_serial, _ERASED_AT_ONCE)
        for name in ("memories", "items", *DERIVED):
            sql = f"DELETE FROM {name} WHERE scope = ? AND serial >= ? AND serial < ?"
            self.execute(sql, ((end - _ERASED_AT_ONCE, end) for end in ends))
        for name, table in TABLES.items():
            if table.is_scoped:
                self.execute(f"DELETE FROM {name} WHERE scope = ?")
        self.erased_something = self.key != 0
        return count

    def take_serials(self, count: int) -> range:
        taken = range(self.next_serial, self.next_serial + count)
        self.next_serial += count
        self.new_serials = range(self.next_serial - count - len(self.new_serials), self.next_serial)
        self._save_state()
        return taken

    def _save_state(self) -> None:
        state = self.instance, self.revision, self.next_serial
        changes = "instance = ?, revision = ?, next_serial = ?, checksum = ?"
        row = *state, checksum_of(self.key, *state), self.key
        self.db.executemany(f"UPDATE scopes SET {changes} WHERE scope = ?", [row])

    def _remove(self, doomed: dict[str, Stored]) -> None:
        """Chains stay whole, and what the doomed memories superseded stays hidden."""
        self.erased_something |= bool(doomed)
        survivors = [s for s in self.successors(doomed, damaged=True) if s.record.id not in doomed]
        self._delete_rows(doomed.values(), [*_OWN_TABLES, "given", *DERIVED])
        self._rewrite([_relinked(one, doomed) for one in survivors], always=True)
        older = ((one.record.supersedes, one.record.time) for one in doomed.values())
        self._restate((), [(name, since) for name, since in older if name])
        items.raise_state(self, (one.serial for one in doomed.values()), items.State.DELETED)
        gone = ((self.revision, stored.serial) for stored in doomed.values())
        self.insert_rows("deletions", ["revision", "serial"], gone)

    def _delete_rows(self, memories: Iterable[Stored], tables: Sequence[str]) -> None:
        if serials := [(stored.serial,) for stored in memories]:
            self.dropped += saved_blocks.drop(self, (serial for (serial,) in serials))
            for table in tables:
                self.execute(f"DELETE FROM {table} WHERE scope = ? AND serial = ?", serials)

    def _restate(self, ids: Iterable[str], retiring: Sequence[tuple[str, int]] = ()) -> None:
        """Work out again since when each of these memories has been superseded.

        retiring: more ids, each with the time since which a deleted memory had superseded it.
        """
        earliest = dict(sorted(retiring, reverse=True))
        if memories := self.by_id({*ids, *earliest}, damaged=True):
            self._rewrite([*memories.values()], earliest)

    def _rewrite(
        self, memories: Sequence[Stored], retiring: Mapping[str, int] = {}, *, always: bool = False
    ) -> None:
        retired, times, changed = self._retired_among(memories), defaultdict(list), []
        for one in self.successors((one.record.id for one in memories), damaged=True):
            # An undated memory is visible as of any time, so what it replaces never is.
            times[one.record.supersedes].append(one.record.time)
        for one in memories:
            at = _earliest(retired[one.serial], retiring.get(one.record.id))
            damage = tuple(part for part in one.damage if part != "bookkeeping")
            new = one._replace(superseded_at=_earliest(at, *times[one.record.id]), damage=damage)
            if always or (new, at) != (one, retired[one.serial]):
                retired[one.serial] = at
                changed.append(new)
        self._delete_rows(changed, _OWN_TABLES)
        self.insert(changed, retired)

    def _retired_among(self, memories: Iterable[Stored]) -> dict[int, int | None]:
        sql = "SELECT serial, retired_at FROM memories WHERE scope = ? AND serial IN (...)"
        return dict(self.rows_in(sql, (one.serial for one in memories)))


def count_access(scope: ScopeReader, ids: Iterable[str], now: int) -> None:
    """No ranking reads these columns, so the scope's revision stays as it is."""
    scope.execute(_NOTE_ACCESSES)
    scope.db.executemany(
        "UPDATE memories SET access_count = access_count + 1, last_accessed = ? "
        f"WHERE scope = ? AND serial = (SELECT serial FROM {scope.db.whole('memories')} "
        "WHERE scope = ? AND id_key = ? AND id = ? LIMIT 1)",
        ((now, scope.key, scope.key, rows.name_key(name), name) for name in ids),
    )


def _written(draft: Draft) -> dict[str, Any]:
    """The fields of a Stored that a draft decides."""
    return {name: getattr(draft, name) for name in Draft._fields[:-1]} | {"damage": ()}


def _relinked(successor: Stored, doomed: Mapping[str, Stored]) -> Stored:
    """It supersedes the nearest memory of its chain that stays."""
    older = successor.record.supersedes
    # The count bounds the walk even if damage has closed a cycle.
    for _ in doomed:
        if older is None or older not in doomed:
            break
        older = doomed[older].record.supersedes
    return successor._replace(record=successor.record._replace(supersedes=older))


def _earliest(*times: int | None) -> int | None:
    return min((one for one in times if isinstance(one, int)), default=None)
