"""A write: embed outside the lock, then change the store in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from retrieval.core.instants import current_instant
from retrieval.core.memory import Stored
from retrieval.engine.embedder import Bound
from retrieval.engine.open_store import OpenStore
from retrieval.errors import EmbedderError, StoreError, UnknownMemoryError
from retrieval.index import saved
from retrieval.store import catalog
from retrieval.store.base import Connection
from retrieval.store.reader import ScopeReader
from retrieval.store.retries import InDoubt, Interrupted, interruptible, retried
from retrieval.store.scope_writer import ScopeWriter, count_access
from retrieval.write.drafts import Drafts, is_reusable
from retrieval.write.entries import Entry

T = TypeVar("T")

_ATTEMPTS = 3
_CHECK_SNAPSHOTS_EVERY = 16


class Plan(NamedTuple):
    """What to write to one scope."""

    entries: Sequence[Entry] = ()
    finish: Callable[[ScopeWriter, Mapping[str, int]], object] | None = None
    """The rest of the transaction. It is given the serial of each entry, by id."""


Planner = Callable[[ScopeReader], Plan]
"""It is asked before embedding, and again under the lock if the scope has changed since."""


class _EmbedderChanged(Exception):
    """The store was moved to another embedder while this write was embedding."""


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
            self.write(by_scope, lambda scope: Plan([*by_scope[scope.name].values()]))

    def write(self, scopes: Iterable[str], planner: Planner) -> list[Entry]:
        """Carry out a plan for each scope, all or none. Returns the entries that changed."""
        # All writers lock their scopes in the same order.
        names, drafts = sorted(scopes), Drafts()
        for attempt in range(_ATTEMPTS):
            with suppress(_EmbedderChanged):
                return self._attempt(names, planner, drafts, is_repeat=attempt > 0)
        raise EmbedderError("The store keeps changing its embedder, so nothing was written.")

    def update(
        self, scope: str, memory_id: str, changes: Mapping[str, Any], *, inherits_pin: bool = False
    ) -> Stored:
        updated: dict[str, Stored] = {}

        def plan(reader: ScopeReader) -> Plan:
            old = reader.by_id([memory_id], damaged=True).get(memory_id)
            if old is None:
                raise UnknownMemoryError(memory_id, scope)
            if lost := [part for part in old.damage if part not in changes]:
                raise StoreError(
                    f"Memory {memory_id!r} of scope {scope!r} has damage in its {lost[0]}. "
                    "Delete it, or add it again under the same id."
                )
            entry = Entry(scope, old.record._replace(**changes), repr(memory_id), inherits_pin)
            # It is read in the write's own transaction, so that nothing can fail after the commit.
            return Plan([entry], lambda writer, _: updated.update(writer.by_id([memory_id])))

        self.write([scope], plan)
        return updated[memory_id]

    @retried
    def remove(self, scope: str, delete: Callable[[ScopeWriter], T]) -> T:
        """Run a change that embeds nothing, and leave no trace of what it erases."""
        with self._database.writing([scope]) as db:
            result = delete(writer := ScopeWriter(db, scope, create=False))
            due = self._due(writer)
        # Finding nothing may mean that an earlier call was killed after its commit.
        writer.erased_something = True
        self._tidy({writer: due})
        return result

    def erase(self, scope: str) -> int:
        count = self.remove(scope, ScopeWriter.erase)
        self._indexes.forget(scope)
        return count

    @interruptible
    def count_access(self, scope: str, ids: Iterable[str]) -> None:
        # A count that is lost in an outage matters less than a failed recall.
        with suppress(Interrupted, InDoubt), self._database.writing([scope]) as db:
            count_access(ScopeReader(db, scope), ids, current_instant())

    @retried
    def save_snapshots(self, name: str) -> None:
        """Save the snapshots that are missing, as after an upgrade or a crash."""
        with self._database.reading() as db:
            scope = ScopeReader(db, name)
            due = saved.due(scope, self._zone, saved.blocks_of(range(scope.next_serial)))
        saved.save(self._database, name, self._zone, due)

    @retried
    def save_weights(self, weights: str) -> None:
        with self._database.writing() as db:
            catalog.write_setting(db, "weights", weights)

    @retried
    def _attempt(
        self, names: Sequence[str], planner: Planner, drafts: Drafts, *, is_repeat: bool
    ) -> list[Entry]:
        with self._database.reading(names) as db:
            plans = {(scope := ScopeReader(db, name)): planner(scope) for name in names}
            expected = [_changes(scope, plan.entries) for scope, plan in plans.items()]
        if not any(one for one, _ in expected) and not any(one.finish for one in plans.values()):
            self._database.confirm()
            return []
        new = [one for changed, held in expected for one in changed if not is_reusable(one, held)]
        if new or is_repeat:
            # The commit checks the embedder, so the first attempt trusts the one that is known.
            known = self._embedder.get(self._database)
            is_stale = any(s.key and s.generation != known.record.generation for s in plans)
            drafts.bind(self._embedder.refresh(self._database) if is_repeat or is_stale else known)
            drafts.prepare(new)

        due, written = {}, list[Entry]()
        try:
            with self._database.writing(names) as db:
                _claim(db, drafts.bound)
                for (seen, plan), (changed, held) in zip(plans.items(), expected, strict=True):
                    writer = ScopeWriter(db, seen.name, create=True)
                    plan = plan if (is_next := writer.follows(seen)) else planner(writer)
                    # Access counts change without a revision, so what is replaced is read again.
                    if held or not is_next:
                        changed, held = _changes(writer, plan.entries)
                    if not (drafts.bound or all(is_reusable(one, held) for one in changed)):
                        raise _EmbedderChanged
                    grown = [one.record.id for one in changed if one.has_grown]
                    serials = writer.put(drafts.of(changed, held), held, grown)
                    if plan.finish:
                        plan.finish(writer, {n: one.serial for n, one in held.items()} | serials)
                    written += changed
                    due[writer] = self._due(writer)
        except InDoubt as error:
            raise InDoubt(f"{error} {_how_to_tell(written)}".strip()) from None
        self._tidy(due)
        return written

    def _due(self, writer: ScopeWriter) -> list[int]:
        blocks, new = {one.block for one in writer.dropped}, writer.new_serials
        # Asking costs more than a short memory does to write, so most small writes do not ask.
        is_round = new.start % _CHECK_SNAPSHOTS_EVERY + len(new) >= _CHECK_SNAPSHOTS_EVERY
        if writer.has_long_text or is_round:
            blocks.update(saved.blocks_of(new))
        return saved.due(writer, self._zone, sorted(blocks))

    def _tidy(self, due: Mapping[ScopeWriter, list[int]]) -> None:
        """After a commit: leave nothing of what it erased, and save the snapshots that are due.

        The write has been made, so neither step raises if the store fails.
        """
        if erased := [writer.name for writer in due if writer.erased_something]:
            for name in erased:
                self._indexes.forget_texts(name)
            self._database.scrub()
            self._embedder.forget_queries()
        for writer, blocks in due.items():
            saved.save(self._database, writer.name, self._zone, blocks, writer.dropped)


def _changes(scope: ScopeReader, entries: Sequence[Entry]) -> tuple[list[Entry], dict[str, Stored]]:
    """The entries that differ from what is stored, and what is stored under any of the ids."""
    held = scope.by_id((one.record.id for one in entries), damaged=True)
    # Writing a memory again, even unchanged, mends its vectors and token data.
    reused = [held[one.record.id] for one in entries if is_reusable(one, held)]
    held |= {one.record.id: one for one in scope.with_derived_damage(reused)}
    older = scope.by_id(filter(None, (e.record.supersedes for e in entries if e.inherits_pin)))
    pinned, changed = {name for name, one in older.items() if one.record.pinned}, []
    for entry in entries:
        record, old = entry.record, held.get(entry.record.id)
        if entry.inherits_pin and record.supersedes in pinned:
            record = record._replace(pinned=True)
        if record.pinned:
            pinned.add(record.id)
        if not old or old.damage or old.record != record:
            changed.append(entry._replace(record=record))
    return changed, held


def _claim(db: Connection, bound: Bound | None) -> None:
    """Record the embedder of a new store, or make sure that `bound` is still the store's."""
    if bound is None:
        return
    if (active := catalog.active_embedder(db)) is None:
        catalog.record_embedder(db, bound.record, active=True)
        active = catalog.active_embedder(db)
    if active != bound.record:
        raise _EmbedderChanged


def _how_to_tell(entries: Sequence[Entry]) -> str:
    if not entries:
        return ""
    return (
        f"It was if the scope {entries[0].scope!r} now holds what was given for the id "
        f"{entries[0].record.id!r}. Repeating it with the same ids is safe."
    )
