"""A write: embed outside the lock, then change the store in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from retrieval.errors import UnknownMemoryError
from retrieval.index import snapshots
from retrieval.instants import current_instant
from retrieval.memory import History, Record, Stored
from retrieval.open_store import OpenStore
from retrieval.store import catalog
from retrieval.store.base import Connection
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import Interrupted, retried, retrying
from retrieval.store.writer import Draft, ScopeWriter, count_access
from retrieval.store_embedder import Bound
from retrieval.write.drafts import Wording, prepare_drafts
from retrieval.write.entries import Entry


class _OutOfDate(Exception):
    """Another writer got in between embedding and writing."""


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

        def plan(scope: str, existing: Mapping[str, Stored]) -> list[Entry]:
            wanted = by_scope[scope].items()
            return [one for name, one in wanted if not (one.only_if_new and name in existing)]

        def advice() -> str:
            return (
                f"It was if the scope {entries[0].scope!r} now holds what was given for the id "
                f"{entries[0].record.id!r}. Repeating it with the same ids is safe."
            )

        if entries:
            retrying(lambda: self._write(by_scope, plan), advice)

    def put_planned(self, scope: str, plan: Callable[[ScopeReader], list[Entry]]) -> list[Entry]:
        """Write the entries that `plan` gives for the scope as it is under its lock.

        `plan` runs before embedding, and again under the lock, so it must have no side effects.
        Returns the entries of its last run.
        """
        planned: list[Entry] = []

        def changes(reader: ScopeReader) -> tuple[list[Entry], dict[str, Stored]]:
            planned[:] = plan(reader)
            return planned, reader.by_id(one.record.id for one in planned)

        retrying(lambda: self._apply([scope], changes))
        return planned

    @retried
    def update(self, scope: str, memory_id: str, changes: Mapping[str, Any]) -> Stored:
        def plan(scope: str, existing: Mapping[str, Stored]) -> list[Entry]:
            if memory_id not in existing:
                raise UnknownMemoryError(memory_id, scope)
            return [Entry(scope, existing[memory_id].record._replace(**changes), repr(memory_id))]

        self._write({scope: [memory_id]}, plan)
        with self._database.reading() as db:
            updated = ScopeReader(db, scope).by_id([memory_id])
        if not updated:
            raise UnknownMemoryError(memory_id, scope)
        return updated[memory_id]

    def remove(self, scope: str, ids: Sequence[str] | None) -> int:
        """Erase these memories, or with None the whole scope."""
        return self._remove(scope, None if ids is None else lambda _: ids)

    def remove_where(self, scope: str, select: Callable[[ScopeReader], Sequence[str]]) -> int:
        """Erase the memories whose ids `select` gives. It runs inside the write's transaction."""
        return self._remove(scope, select)

    def _remove(self, scope: str, select: Callable[[ScopeReader], Sequence[str]] | None) -> int:
        count = 0

        def attempt() -> None:
            nonlocal count
            with self._database.writing() as db:
                ids = select(ScopeReader(db, scope)) if select else ()
                writer = ScopeWriter(db, scope, create=False)
                # If an attempt that was in doubt did commit, this one finds nothing.
                count = (writer.erase() if select is None else writer.delete(ids)) or count
                due = self._due(writer)
            self._tidy({writer: due})

        retrying(attempt)
        if select is None:
            self._indexes.forget(scope)
        return count

    def count_access(self, scope: str, ids: Iterable[str]) -> None:
        # A count that is lost in an outage matters less than one made twice, or a failed recall.
        with suppress(Interrupted), self._database.writing() as db:
            count_access(ScopeReader(db, scope), ids, current_instant())

    @retried
    def restore(self, scope: str, histories: Mapping[str, History]) -> None:
        with self._database.writing() as db:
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

    def save_weights(self, weights: str) -> None:
        with self._database.writing() as db:
            catalog.write_setting(db, "weights", weights)

    def _write(
        self,
        ids: Mapping[str, Iterable[str]],
        plan: Callable[[str, Mapping[str, Stored]], list[Entry]],
    ) -> None:
        """Embed what has changed, then commit it. Start again if another writer got in between.

        `ids` are the memories concerned, by scope. `plan` is given those that are stored, and
        returns the entries to write. It runs once before embedding, and again under the lock.
        """

        def changes(scope: ScopeReader) -> tuple[list[Entry], dict[str, Stored]]:
            existing = scope.by_id(ids[scope.name])
            stored = {one.record for one in existing.values()}
            return [one for one in plan(scope.name, existing) if one.record not in stored], existing

        self._apply(sorted(ids), changes)

    def _apply(
        self,
        ids: Sequence[str],
        changes: Callable[[ScopeReader], tuple[list[Entry], dict[str, Stored]]],
    ) -> None:
        prepared: dict[Wording, Draft] = {}
        bound: Bound | None = None
        while True:
            with self._database.reading() as db:
                pending = [changes(ScopeReader(db, name)) for name in ids]
            if not any(entries for entries, _ in pending):
                return self._database.confirm()
            if reworded := [one for found in pending for one in _reworded(*found)]:
                latest = self._embedder.refresh(self._database)
                if bound is None or bound.record != latest.record:
                    bound, prepared = latest, {}
                prepared |= prepare_drafts(
                    [e for e in reworded if e.record.wording not in prepared], bound
                )
            try:
                return self._commit(sorted(ids), changes, prepared, bound)
            except _OutOfDate:
                continue

    def _commit(
        self,
        scopes: Sequence[str],
        changes: Callable[[ScopeReader], tuple[list[Entry], dict[str, Stored]]],
        prepared: Mapping[Wording, Draft],
        bound: Bound | None,
    ) -> None:
        due = {}
        with self._database.writing() as db:
            if bound is not None:
                _claim(db, bound)
            for name in scopes:
                writer = ScopeWriter(db, name, create=True)
                entries, existing = changes(writer)
                writer.put([_draft(one.record, existing, prepared) for one in entries], existing)
                due[writer] = self._due(writer)
        self._tidy(due)

    def _due(self, writer: ScopeWriter) -> list[int]:
        blocks = {*snapshots.blocks_of(writer.new_serials), *(one.block for one in writer.dropped)}
        return snapshots.due(writer, self._zone, sorted(blocks))

    def _tidy(self, due: Mapping[ScopeWriter, list[int]]) -> None:
        """After a commit: leave nothing of what it erased, and save the snapshots that are due."""
        if any(writer.erased_something for writer in due):
            self._database.scrub()
            self._embedder.forget_queries()
        for writer, blocks in due.items():
            snapshots.save(self._database, writer.name, self._zone, blocks, writer.dropped)


def _claim(db: Connection, bound: Bound) -> None:
    """Record the embedder of a new store, or make sure that it is still the store's."""
    if (active := catalog.active_embedder(db)) is None:
        catalog.record_embedder(db, bound.record, active=True)
        active = catalog.active_embedder(db)
    if active != bound.record:
        raise _OutOfDate


def _reworded(entries: Sequence[Entry], existing: Mapping[str, Stored]) -> list[Entry]:
    stored = {name: one.record.wording for name, one in existing.items()}
    return [one for one in entries if stored.get(one.record.id) != one.record.wording]


def _draft(
    record: Record, existing: Mapping[str, Stored], prepared: Mapping[Wording, Draft]
) -> Draft:
    old = existing.get(record.id)
    if old and old.record.wording == record.wording:
        return Draft(record, old.passage_ends, old.estimated_type, old.estimated_importance, None)
    if record.wording not in prepared:
        raise _OutOfDate
    return prepared[record.wording]._replace(record=record)
