"""A write: embed outside the lock, then change the store in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from retrieval.errors import EmbedderError, StoreError, UnknownMemoryError
from retrieval.index import snapshots
from retrieval.instants import current_instant
from retrieval.memory import History, Stored
from retrieval.open_store import OpenStore
from retrieval.store import catalog
from retrieval.store.base import Connection
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import InDoubt, Interrupted, retried, retrying
from retrieval.store.writer import ScopeWriter, count_access
from retrieval.write.changes import Changes, Drafts
from retrieval.write.entries import Entry

Plan = Callable[[ScopeReader], Sequence[Entry]]
"""What to write to a scope, given what it holds. It may be asked several times."""

_ATTEMPTS = 4
_CHECK_SNAPSHOTS_EVERY = 16


class _OutOfDate(Exception):
    """Another writer got in between embedding and writing."""


@dataclass
class _Write:
    """What lasts from one attempt at a write to the next."""

    scopes: Sequence[str]
    """Sorted, so that all writers lock them in the same order."""
    plan: Plan
    read_back: Callable[[ScopeReader], None] = lambda _: None
    """Is shown each scope as the write leaves it."""
    drafts: Drafts = field(default_factory=Drafts)
    entries: list[Entry] = field(default_factory=list)
    """What the latest attempt found to change."""


class Writer:
    def __init__(self, store: OpenStore) -> None:
        store.require_writable()
        self._zone = store.zone
        self._database = store.database
        self._embedder = store.embedder
        self._indexes = store.indexes

    def put(self, entries: Sequence[Entry]) -> None:
        """Write all or nothing."""
        by_scope: dict[str, dict[str, Entry]] = defaultdict(dict)
        for entry in entries:
            by_scope[entry.scope][entry.record.id] = entry
        if entries:
            self._write(_Write(sorted(by_scope), lambda scope: [*by_scope[scope.name].values()]))

    def put_planned(self, scope: str, plan: Plan) -> list[Entry]:
        """Write what `plan` gives for the scope as it is under its lock, and return what changed.

        `plan` runs before embedding, and again under the lock, so it must have no side effects.
        """
        return self._write(_Write([scope], plan))

    def update(self, scope: str, memory_id: str, changes: Mapping[str, Any]) -> Stored:
        def plan(reader: ScopeReader) -> list[Entry]:
            old = reader.by_id([memory_id], damaged=True).get(memory_id)
            if old is None:
                raise UnknownMemoryError(memory_id, scope)
            if lost := [part for part in old.damage if part not in changes]:
                raise StoreError(
                    f"Memory {memory_id!r} of scope {scope!r} has damage in its {lost[0]}. "
                    "Delete it, or add it again under the same id."
                )
            return [Entry(scope, old.record._replace(**changes), repr(memory_id))]

        # It is read in the write's own transaction, so that nothing can fail after the commit.
        updated: dict[str, Stored] = {}
        self._write(_Write([scope], plan, lambda reader: updated.update(reader.by_id([memory_id]))))
        return updated[memory_id]

    def remove(self, scope: str, ids: Sequence[str] | None) -> int:
        """Erase these memories, or with None the whole scope."""
        if ids is not None:
            return self.remove_where(scope, lambda _: ids)
        count = self._remove(scope, None)
        self._indexes.forget(scope)
        return count

    def remove_where(self, scope: str, select: Callable[[ScopeReader], Sequence[str]]) -> int:
        """Erase the memories whose ids `select` gives. It runs inside the write's transaction."""
        return self._remove(scope, select)

    def count_access(self, scope: str, ids: Iterable[str]) -> None:
        # A count that is lost in an outage matters less than a failed recall.
        with suppress(Interrupted, InDoubt), self._database.writing([scope]) as db:
            count_access(ScopeReader(db, scope), ids, current_instant())

    @retried
    def restore(self, scope: str, histories: Mapping[str, History]) -> None:
        with self._database.writing([scope]) as db:
            writer = ScopeWriter(db, scope, create=False)
            writer.restore(histories)
            due = self._due(writer)
        self._tidy({writer: due})

    @retried
    def save_snapshots(self, name: str, damaged: Iterable[int] = ()) -> None:
        """Save the snapshots that are missing, as after an upgrade or a crash, or `damaged`."""
        with self._database.reading() as db:
            scope = ScopeReader(db, name)
            due = snapshots.due(scope, self._zone, snapshots.blocks_of(range(scope.next_serial)))
        snapshots.save(self._database, name, self._zone, sorted({*due, *damaged}))

    @retried
    def save_weights(self, weights: str) -> None:
        with self._database.writing() as db:
            catalog.write_setting(db, "weights", weights)

    @retried
    def _remove(self, scope: str, select: Callable[[ScopeReader], Sequence[str]] | None) -> int:
        with self._database.writing([scope]) as db:
            ids = None if select is None else select(ScopeReader(db, scope))
            writer = ScopeWriter(db, scope, create=False)
            count = writer.erase() if ids is None else writer.delete(ids)
            due = self._due(writer)
        # Finding nothing may mean that an earlier call was killed after its commit.
        writer.erased_something = True
        self._tidy({writer: due})
        return count

    def _write(self, write: _Write) -> list[Entry]:
        """Returns what changed. It starts again if another writer gets in while it embeds."""
        for number in range(1, _ATTEMPTS + 1):
            try:
                retrying(partial(self._attempt, write, number))
                return write.entries
            except _OutOfDate:
                continue
            except InDoubt as error:
                raise InDoubt(f"{error} {_how_to_tell(write.entries)}".strip()) from None
        raise EmbedderError("The store keeps changing its embedder, so nothing was written.")

    def _attempt(self, write: _Write, number: int) -> None:
        is_last = number == _ATTEMPTS
        with self._database.reading(write.scopes) as db:
            pending = [Changes.of(ScopeReader(db, name), write.plan) for name in write.scopes]
            write.entries = [entry for changes in pending for entry in changes.entries]
            if not write.entries:
                for changes in pending:
                    write.read_back(changes.scope)
        if not write.entries:
            self._database.confirm()
            return
        reworded = [entry for changes in pending for entry in changes.reworded]
        if reworded or is_last:
            # The commit checks the embedder, so the first attempt trusts the one that is known.
            known = self._embedder.get(self._database)
            generations = {changes.scope.generation for changes in pending if changes.scope.key}
            is_stale = number > 1 or generations - {known.record.generation}
            write.drafts.bind(self._embedder.refresh(self._database) if is_stale else known)
            write.drafts.prepare(reworded)
        self._commit(write, pending, may_embed=is_last)

    def _commit(self, write: _Write, pending: Sequence[Changes], *, may_embed: bool) -> None:
        """With `may_embed`, what is lacking is embedded under the lock, where nobody can get in."""
        due, drafts = {}, write.drafts
        with self._database.writing(write.scopes) as db:
            _claim(db, drafts)
            write.entries = []
            for seen in pending:
                writer = ScopeWriter(db, seen.scope.name, create=True)
                absent = seen.new_ids if writer.follows(seen.scope) else set()
                changes = Changes.of(writer, write.plan, absent)
                if may_embed:
                    drafts.prepare(changes.reworded)
                if not drafts.cover(changes):
                    raise _OutOfDate
                writer.put(drafts.of(changes), changes.existing)
                write.entries += changes.entries
                write.read_back(writer)
                due[writer] = self._due(writer)
        self._tidy(due)

    def _due(self, writer: ScopeWriter) -> list[int]:
        blocks, new = {one.block for one in writer.dropped}, writer.new_serials
        # Asking costs more than a short memory does to write, so most small writes do not ask.
        if (
            writer.has_long_text
            or new.start % _CHECK_SNAPSHOTS_EVERY + len(new) >= _CHECK_SNAPSHOTS_EVERY
        ):
            blocks.update(snapshots.blocks_of(new))
        return snapshots.due(writer, self._zone, sorted(blocks))

    def _tidy(self, due: Mapping[ScopeWriter, list[int]]) -> None:
        """After a commit: leave nothing of what it erased, and save the snapshots that are due.

        The write has been made, so neither step raises if the store fails.
        """
        if any(writer.erased_something for writer in due):
            self._database.scrub()
            self._embedder.forget_queries()
        for writer, blocks in due.items():
            snapshots.save(self._database, writer.name, self._zone, blocks, writer.dropped)


def _claim(db: Connection, drafts: Drafts) -> None:
    """Record the embedder of a new store, or make sure that the drafts' is still the store's."""
    if drafts.bound is None:
        return
    if (active := catalog.active_embedder(db)) is None:
        catalog.record_embedder(db, drafts.bound.record, active=True)
        active = catalog.active_embedder(db)
    if active != drafts.bound.record:
        raise _OutOfDate


def _how_to_tell(entries: Sequence[Entry]) -> str:
    if not entries:
        return ""
    return (
        f"It was if the scope {entries[0].scope!r} now holds what was given for the id "
        f"{entries[0].record.id!r}. Repeating it with the same ids is safe."
    )
